// A node's text or bag of words, with an answer's words marked, and an editor for a stored text.

import { post } from "../api.js";
import { count, percent, rounded, wordOf } from "../format.js";
import { token } from "../key.js";
import { cell, read, readAll, settle, visit, watch } from "../state.js";
import { keep, recall } from "../tab.js";
import { className, colour, labelName } from "../ui/classes.js";
import { bar, section } from "../ui/content.js";
import { debounced } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { target } from "./question.js";

const UNKNOWN_SHOWN = 20;

/** A cell with the text that stands in for a stored node's, or undefined. The tab keeps it while the stored text stays. */
export function revisionOf(card, { request: { node_id }, text }) {
  const key = ["revision", card.name, node_id, text];
  const revision = cell(node_id === undefined ? undefined : recall(key));
  function set(revised) {
    const differing = revised === text ? undefined : revised;
    if (differing === revision.get()) return;
    keep(key, differing);
    revision.set(differing);
    settle({ answer: null, off: null }); // They were of another text's answer.
  }
  return { get: revision.get, set };
}

/** Where each word feature stands, in code points. The service gives spans for stored texts only. */
export function spansOf(card, text) {
  const plain = new Set(card.features.filter(({ word }) => !word).map(({ name }) => name));
  const spans = new Map();
  let start = 0;
  for (const piece of text.split(/([\p{L}\p{N}\p{M}_]+)/u)) {
    const end = start + [...piece].length;
    const word = piece.normalize("NFKC").toLowerCase();
    const feature = plain.has(word) ? `word:${word}` : word;
    if (!spans.has(feature)) spans.set(feature, []);
    spans.get(feature).push([start, end]);
    start = end;
  }
  return spans;
}

/** `[feature, tag]` for each word that is locked, or that the answer on show drops. */
export function marks(onShow) {
  const dropped = (onShow.get()?.edits ?? []).filter(({ after }) => after === 0);
  return [...readAll("lock").map((feature) => [feature, "span.locked"]), ...dropped.map(({ feature }) => [feature, "del"])];
}

/** The stretch `from` one code point `to` another of a text, with its `marks`. */
export function marked(text, spans, tags, from = 0, to = Infinity) {
  // Spans count code points, where a JavaScript string counts UTF-16 units.
  const letters = [...text];
  const cut = (start, end) => letters.slice(start, end).join("");
  const places = [...new Map(tags)]
    .flatMap(([feature, tag]) => (spans.get(feature) ?? []).map(([start, end]) => ({ start, end, tag })))
    .filter(({ start, end }) => start >= from && end <= to)
    .sort((one, other) => one.start - other.start);
  const pieces = places.flatMap(({ start, end, tag }, place) => [cut(places[place - 1]?.end ?? from, start), h(tag, cut(start, end))]);
  return [...pieces, cut(places.at(-1)?.end ?? from, to)];
}

/** The page's `title`, and the `panel` of the text or words, if there are any. */
export function textPanel(card, subject, { base, revision, onShow }, scope) {
  const title = h("span", subject.title);
  if (!subject.text) return { title, panel: bagOfWords(card, subject, onShow, scope) };
  const body = h("p.prose", { dir: "auto" });

  watch(scope, () => [revision.get(), marks(onShow)], ([revised, tags]) => {
    const [text, spans] = revised === undefined ? [subject.text, subject.spans] : [revised, spansOf(card, revised)];
    // A text that begins with the title has that part shown, and marked, as the heading.
    const length = text.startsWith(`${subject.title}\n`) ? [...subject.title].length : -1;
    fill(title, length < 0 ? subject.title : marked(text, spans, tags, 0, length));
    fill(body, marked(text, spans, tags, length + 1));
  });
  const editable = card.reads_text && subject.request.node_id !== undefined;
  const editing = () => editable && Boolean(token() || read("edit"));
  const panel = live(scope, editing, (open, signal) => {
    const toggle = h("button.quiet", { "data-key": "edit", onclick: () => visit({ edit: open ? null : 1 }) }, icon(open ? "check" : "edit"), open ? "Done" : "Edit");
    const aside = h("span.tools", !open && key(), editable && undo(revision, signal), editable && !token() && toggle);
    return section("Abstract", aside, open ? editor(card, subject, base, revision, signal) : [body, unknownNote(subject.unknown)]);
  });
  return { title, panel };
}

export const key = () => h("span.key", { "aria-hidden": "true" }, h("span.dropped", "to drop"), h("span.locked", "locked"));

function undo(revision, scope) {
  const button = h("button.quiet", { onclick: () => revision.set(undefined) }, "Undo my changes");
  watch(scope, () => revision.get() === undefined, (unchanged) => (button.hidden = unchanged));
  return button;
}

function editor(card, subject, base, revision, scope) {
  const input = h("textarea.editor", { "aria-label": "Text", rows: 12, maxlength: 100_000, dir: "auto" });
  const send = () => revision.set(input.value);
  input.oninput = debounced(send);
  input.onchange = send; // So that a button pressed straight after typing finds the text as typed.
  watch(scope, () => revision.get() ?? subject.text, (text) => input.value === text || (input.value = text));
  let stored = {};
  const reading = live(scope, () => [base(), target(card)], async ([query, wanted], signal) => {
    const unrevised = { ...query, text: undefined };
    if (stored.key !== JSON.stringify(unrevised)) stored = { key: JSON.stringify(unrevised), reply: await post("classify", unrevised, signal) };
    const now = query.text === undefined ? stored.reply : await post("classify", query, signal);
    return chance(card, stored.reply, now, wanted ?? stored.reply.predicted_class);
  });
  reading.role = "status";
  return h("div.stack", reading, input, h("p.muted", "Type to try a revision. It stays in this tab, and does not change what was submitted."));
}

/** The probability of the class `name`, or the value, of the text `now`, beside that of the `stored` one. */
function chance(card, stored, now, name) {
  const figure = ({ value, probabilities }) => (name === null ? rounded(value) : percent(probabilities[name]));
  const what = name === null ? `Predicted ${labelName(card, card.label)}` : `The model's chance of ${className(card, name)}`;
  return h(
    "div.meter",
    { "--colour": colour(card, name) },
    h("p.reading", h("bdi", what), h("span.number", now !== stored && `${figure(stored)} → `, h("b", figure(now)))),
    name !== null && bar(0, now.probabilities[name], null, { at: stored.probabilities[name], title: "As submitted" }),
  );
}

function bagOfWords(card, subject, onShow, scope) {
  const words = card.features.filter(({ name, word }) => word && subject.values.has(name)).map(({ name }) => name);
  if (!words.length) return null;
  const body = h("p.bag");
  watch(scope, () => marks(onShow), (tags) => {
    const tagOf = new Map(tags);
    fill(body, words.map((name) => [h(tagOf.get(name) ?? "span", wordOf(name)), " "]));
  });
  return section("Words", h("span.muted", count(words.length, "word")), body);
}

function unknownNote(words) {
  if (!words?.length) return null;
  const listed = words.slice(0, UNKNOWN_SHOWN).join(", ") + (words.length > UNKNOWN_SHOWN ? ", …" : ".");
  return h("p.footnote", `The model ignores ${count(words.length, "word")} that it does not know: ${listed}`);
}
