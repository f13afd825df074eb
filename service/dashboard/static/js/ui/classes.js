// How a class looks: a colour, and a shape for those who cannot tell the colours apart.

import { exact, percent, rounded } from "../format.js";
import { bar, foldable, name as breakable } from "./content.js";
import { h, svg } from "./dom.js";

const COLOURS = 8;
// Seven shapes and eight colours give 56 different pairs.
const SHAPES = [
  "M0-5a5 5 0 100 10A5 5 0 000-5z",
  "M-4.5-4.5h9v9h-9z",
  "M0-5.5L5.8 4.6H-5.8z",
  "M0-6l6 6-6 6-6-6z",
  "M-2-5.5h4V-2h3.5v4H2v3.5h-4V2h-3.5v-4H-2z",
  "M0 5.5L5.8-4.6H-5.8z",
  "M0-6l1.8 3.8 4.2.5-3.1 2.9.8 4.2L0 3.3l-3.7 2.1.8-4.2L-6-1.7l4.2-.5z",
];
const RING = `${SHAPES[0]}M0-3a3 3 0 110 6A3 3 0 010-3z`;

export const colour = (card, name) => (name === null ? "var(--muted)" : `var(--class-${card.classes.indexOf(name) % COLOURS})`);

/** The class's mark, 12 units wide around the origin. What has no class gets a grey ring. */
export const shape = (card, name) =>
  svg("path.shape", { d: name === null ? RING : SHAPES[card.classes.indexOf(name) % SHAPES.length], "--colour": colour(card, name) });

export const glyph = (card, name) =>
  svg("svg.glyph", { viewBox: "-6 -6 12 12", "aria-hidden": "true" }, shape(card, name));

/** One output of a model of labels or values. Those that the user did not name are numbered. */
export function labelName(card, label) {
  const noun = card.task === "value" ? "value" : "label";
  return !/^\d+$/.test(label) ? label : card.labels.length > 1 ? `${noun} ${label}` : noun;
}

/** A listed node's class, or null. For a model of labels, that is whether the chosen one is on. */
export const classOf = (card, node) => (node.labels_on ? (node.labels_on.includes(card.label) ? "on" : "off") : (node.predicted_class ?? null));

/** What the model says of a listed node. Nothing for one of a type that it does not score. */
export function predictionOf(card, node) {
  if (node.values) return `${labelName(card, card.label)} ${rounded(node.values[card.label])}`;
  return classOf(card, node) === null ? "" : className(card, classOf(card, node));
}

const gatedClass = (card) => card.profile?.desired ?? card.classes[1];

/** The rule by which a model with a threshold decides. It is only shown: the decision is always the server's. */
export function thresholdRule(card) {
  if (!card.threshold) return null;
  return `The model says “${className(card, gatedClass(card))}” from a probability of ${exact(100 * card.threshold)}%, and never below.`;
}

/** What people call a class. For a model of labels, it follows the chosen label's name. */
export function className(card, name) {
  const own = card.class_names?.[name] ?? name;
  return card.task === "labels" ? `${labelName(card, card.label)}: ${own}` : own;
}

export const classTag = (card, name) => h("span.tag", glyph(card, name), breakable(className(card, name)));

/** Every class's probability: the predicted one, and then the likeliest first. */
export function probabilities(card, prediction) {
  const rank = ([name, share]) => (name === prediction.predicted_class ? 2 : share);
  const ranked = Object.entries(prediction.probabilities).sort((one, other) => rank(other) - rank(one));
  const mark = (name) => card.threshold && name === gatedClass(card) && { at: card.threshold, title: "The threshold" };
  const rows = ranked.map(([name, share]) =>
    h("li", { "--colour": colour(card, name) }, classTag(card, name), bar(0, share, null, mark(name)), h("span.number", percent(share))),
  );
  const longest = Math.max(...card.classes.map((name) => className(card, name).length));
  return h("div", { "--names": `min(60%, ${longest + 4}ch)` }, foldable("ol.bars.probabilities", rows, 3));
}
