// An answer's changes, each to be ticked or locked, and the list of what is locked.

import { capital, count, exact, rounded, wordOf } from "../format.js";
import { include, readAll, watch } from "../state.js";
import { bar, foldable } from "../ui/content.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

const GROUPS = { add: "Words to add", drop: "Words to drop", change: "Values to change" };
const SHOWN = 8;

const indexes = new WeakMap();

function featureOf(card, name) {
  if (!indexes.has(card)) indexes.set(card, new Map(card.features.map((feature) => [feature.name, feature])));
  return indexes.get(card).get(name);
}

const labelOf = (card, name) => (featureOf(card, name)?.word ? wordOf(name) : name);

/** "add", "drop" or "change". */
function kindOf(card, { feature, before, after }) {
  if (!featureOf(card, feature).word || (before !== 0 && after !== 0)) return "change";
  return before === 0 ? "add" : "drop";
}

/** `[kind, changes]` for each kind that occurs. The changes keep their order, which is that of influence. */
const grouped = (card, changes) =>
  Object.keys(GROUPS)
    .map((kind) => [kind, changes.filter((change) => kindOf(card, change) === kind)])
    .filter(([, members]) => members.length);

/** Such as "Add 2 words and drop 1 word". */
export function inWords(card, changes) {
  const parts = grouped(card, changes).map(
    ([kind, members]) => `${kind} ${count(members.length, kind === "change" ? "value" : "word")}`,
  );
  return capital(new Intl.ListFormat("en-GB").format(parts));
}

/** One change in a few characters. */
export function chip(card, change) {
  const kind = kindOf(card, change);
  const sign = { add: "+", drop: "−", change: change.delta === null ? "→" : change.delta > 0 ? "↑" : "↓" }[kind];
  return h(`span.chip.${kind}`, `${sign} `, h("bdi", labelOf(card, change.feature)));
}

export function changeList(card, changes, scope) {
  const boxes = new Map();
  const row = (change) => {
    const box = h("input", { type: "checkbox", onchange: () => include("off", change.feature, !box.checked) });
    boxes.set(change.feature, box);
    return changeRow(card, change, box);
  };
  const groups = grouped(card, changes).map(([kind, members]) =>
    h(
      `div.changes.${kind}`,
      h("header", h("h3", GROUPS[kind]), members.length > 1 && h("span", "by influence"), kind === "change" && barKey()),
      foldable("ol", members.map(row), SHOWN),
    ),
  );
  watch(scope, () => readAll("off"), (off) => boxes.forEach((box, feature) => (box.checked = !off.includes(feature))));
  return groups;
}

const barKey = () => h("span.key", { "aria-hidden": "true" }, bar(0, 1, "plain"), "before", bar(0, 1), "after");

function changeRow(card, change, box) {
  const { feature, before, after } = change;
  const name = labelOf(card, feature);
  const lock = h(
    "button.quiet.square.lock",
    {
      "aria-label": `Lock ${name}`,
      title: "Lock: I can't change this",
      "data-key": `lock:${feature}`,
      onclick: () => include("lock", feature, true),
    },
    icon("lock"),
  );
  if (kindOf(card, change) !== "change") return h("li", h("label", box, chip(card, change)), lock);
  const values = h("span.number", `${rounded(before, after)} → `, h("b", exact(after)));
  const bars = change.delta !== null && beforeAndAfter(featureOf(card, feature), change);
  return h("li", h("label", box, h("span.value", h("bdi", name), values, bars)), lock);
}

/** Two bars on the range seen in training. They start from zero, or from the range's end that is nearest to it. */
function beforeAndAfter(feature, { before, after }) {
  const [low, high] = [Math.min(feature.low, before, after), Math.max(feature.high, before, after)];
  const place = (value) => (value - low) / (high - low);
  const zero = place(Math.min(Math.max(0, low), high));
  const title = `Before and after, on a scale from ${rounded(low)} to ${rounded(high)}`;
  return h("span.pair", { title }, bar(zero, place(before), "plain"), bar(zero, place(after)));
}

export function lockedList(card, scope) {
  const list = h("div.locks");
  const unlock = (feature) =>
    h(
      "button.chip",
      {
        "aria-label": `Unlock ${labelOf(card, feature)}`,
        "data-key": `lock:${feature}`,
        onclick: () => include("lock", feature, false),
      },
      h("bdi", labelOf(card, feature)),
      icon("close"),
    );
  watch(scope, () => readAll("lock"), (locked) =>
    fill(list, locked.length > 0 && [h("span.muted", icon("lock"), "Locked"), locked.map(unlock)]),
  );
  return list;
}
