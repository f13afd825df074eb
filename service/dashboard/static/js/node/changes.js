// An answer's changes, each to be ticked or locked, and the list of what is locked.

import { exact, rounded } from "../format.js";
import { include, readAll, watch } from "../state.js";
import { glyph } from "../ui/classes.js";
import { bar, foldable, name } from "../ui/content.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { featureOf, isFlag, valueOf } from "./features.js";
import { linkDetails, plainLinks } from "./links.js";
import { chosenMethod, locks } from "./question.js";

const SHOWN = 8;
const HEADINGS = {
  add: "Words to add",
  drop: "Words to drop",
  change: "Values to change",
  link: "Links to add",
  unlink: "Links to remove",
  relink: "Links to alter",
};
const SIGNS = { add: "+", drop: "−", link: "+ link", unlink: "− link", relink: "link" };
const TONES = { link: "add", unlink: "drop" };

/** Such as "12 months → 18 months". */
function amounts(card, { feature, before, after }) {
  const own = featureOf(card, feature);
  return [`${valueOf(own, before)} → `, h("b", { title: exact(after) }, valueOf(own, after, before))];
}

/** One edit in a few words. */
export function chip(card, edit) {
  const tagged = (...content) => h(`span.chip.${TONES[edit.kind] ?? edit.kind}`, content);
  if (edit.kind === "change") return tagged(name(edit.label), ": ", amounts(card, edit));
  if (!edit.action) return tagged(`${SIGNS[edit.kind]} `, name(edit.label));
  const way = !edit.other ? "" : edit.incoming ? "from " : "to ";
  const [link, details] = [tagged(`${SIGNS[edit.kind]} ${way}`, name(edit.label)), linkDetails(edit)];
  return details ? h("span.detailed", link, " ", details) : link;
}

/** The `[list, value]` of the state that rules an edit out. A new link has none, nor has a whole graph's edit. */
function lockOf({ kind, feature, node_id, own, other }) {
  if (feature !== undefined) return !node_id && ["lock", feature];
  return kind !== "link" && own !== null && other !== undefined && ["keep", other.node_id];
}

const isLocked = (edit) => lockOf(edit) && readAll(lockOf(edit)[0]).includes(lockOf(edit)[1]);

/**
 * A function from the answer on show to its `rows` and the list of what else is `locked`.
 * A row that was locked here keeps its place, so that the pointer and the focus stay on it.
 */
export function changeLists(card) {
  const pinned = new Map();

  function group(kind, offered, ticked) {
    const members = offered.filter((edit) => !isLocked(edit));
    const pins = [...pinned.values()].filter(({ edit }) => edit.kind === kind && isLocked(edit));
    for (const { edit, place } of pins.sort((one, other) => one.place - other.place)) members.splice(place, 0, edit);
    const rows = members.map((edit, place) => row(card, edit, ticked.includes(edit), () => pinned.set(edit.key, { edit, place })));
    const header = h("header", h("h3", HEADINGS[kind]), offered.length > 1 && h("span", "by influence"));
    return rows.length > 0 && h(`div.changes.${kind}`, header, foldable("ol", rows, SHOWN, kind));
  }
  return ({ offered, edits }) => {
    const kept = chosenMethod(card).edits_links ? readAll("keep") : [];
    const inPlace = new Set([...pinned.values()].map(({ edit }) => String(lockOf(edit))));
    const others = [
      ...locks(card).map((feature) => ({ key: feature, feature, label: featureOf(card, feature).label })),
      ...kept.map((node_id) => ({ key: `↔${node_id}`, other: { node_id }, label: `${plainLinks(card) ? "link to" : "links with"} ${node_id}` })),
    ].filter((edit) => !inPlace.has(String(lockOf(edit))));
    const chips = others.map((edit) => h("button.chip", lockButton(edit), name(edit.label), icon("close")));
    return {
      rows: Object.keys(HEADINGS).map((kind) => group(kind, offered.filter((edit) => edit.kind === kind), edits)),
      locked: chips.length > 0 && h("div.locks", h("span.muted", icon("lock"), "Locked"), chips),
    };
  };
}

/** A padlock for a feature outside any answer. */
export function padlock({ name: feature, label }, scope) {
  const box = h("span.padlock");
  const edit = { key: `feature:${feature}`, feature, label };
  watch(scope, () => isLocked(edit), (locked) => fill(box, h(`button.quiet.square.lock${locked ? ".shut" : ""}`, lockButton(edit), icon("lock"))));
  return box;
}

/** A double click counts once. */
function lockButton(edit, pin) {
  const locked = isLocked(edit);
  function onclick({ detail }) {
    if (detail > 1) return;
    pin?.();
    include(...lockOf(edit), !locked);
  }
  const title = locked ? "Unlock" : "Lock: I can't change this";
  return { "aria-label": `${locked ? "Unlock" : "Lock"} ${edit.label}`, title, "data-key": `lock:${edit.key}`, "data-steady": true, onclick };
}

function row(card, edit, ticked, pin) {
  const lock = lockOf(edit) && h("button.quiet.square.lock", lockButton(edit, pin), icon("lock"));
  if (isLocked(edit)) return h("li.held", h("span", h("span.locked", edit.label), " is locked"), lock);
  const onchange = () => include("off", edit.key, !box.checked);
  // Not `disabled`, which would lose the keyboard's focus.
  const stuck = (edit.needed || edit.formula) && { "aria-disabled": "true", onclick: (event) => event.preventDefault() };
  const box = h("input", { type: "checkbox", checked: ticked, "data-key": `off:${edit.key}`, "data-steady": true, onchange, ...stuck });
  const why = stuck && h("small.muted", edit.formula ? "Follows from the other values" : "Needed by a rule");
  if (edit.kind !== "change") return h("li", h("label", box, chip(card, edit), edit.other?.predicted_class && glyph(card, edit.other.predicted_class), why), lock);
  const feature = featureOf(card, edit.feature);
  const bars = edit.delta !== null && !isFlag(feature) && beforeAndAfter(feature, edit);
  return h("li", h("label", box, h("span.value", name(edit.label), h("span.number", amounts(card, edit)), bars, why)), lock);
}

/** Two bars on the range seen in training. They start from zero, or from the range's end that is nearest to it. */
function beforeAndAfter(feature, { before, after }) {
  const [low, high] = [Math.min(feature.low, before, after), Math.max(feature.high, before, after)];
  const place = (value) => (value - low) / (high - low);
  const zero = place(Math.min(Math.max(0, low), high));
  const title = `Before and after, on a scale from ${rounded(low)} to ${rounded(high)}`;
  return h("span.pair", { title }, bar(zero, place(before), "plain"), bar(zero, place(after)));
}
