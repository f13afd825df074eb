// What is being asked, as the state says and the card allows.

import { read, readAll, readNumber, readOne } from "../state.js";
import { featureOf } from "./features.js";
import { plainLinks } from "./links.js";

export const W = { min: 1, max: 10, step: 0.1 };
export const COST = { min: 0.001, max: 1e6 };
export const VALUE = { min: -1e18, max: 1e18 };
const LEVELS = [0, 0.6, 0.8, 0.9, 0.95];
const usualLevel = (card) => card.profile?.min_survival ?? 0.9;

const named = (entries, name) => entries.find((entry) => entry.name === name);

export const classifier = (card) => named(card.classifiers, read("classifier")) ?? card.classifiers[0];

/** The methods that the chosen classifier allows, the default first. */
export const methods = (card) => classifier(card).methods.map((name) => named(card.methods, name));

/** Whether the page can cut a node's links, and give a draft some. */
export const editsLinks = (card) => plainLinks(card) && classifier(card).link_edits;

export const chosenMethod = (card) => named(methods(card), read("method")) ?? methods(card)[0];

/** Which output of a model of labels or values was chosen, else its first. */
export const label = (card) => readOne("label", card.labels ?? []) ?? card.labels?.[0];

/** The fields of every request that say who is to answer. */
export const asking = (card) => ({ model: card.model, classifier: classifier(card).name, label: card.labels.length > 1 ? card.label : undefined });

/** The class that was chosen, else the one that people want, else the likeliest of those that the model did not decide on. */
export function target(card, { predicted_class, probabilities }) {
  const others = card.classes.filter((name) => name !== predicted_class).sort((one, other) => probabilities[other] - probabilities[one]);
  return readOne("target", card.classes) ?? card.profile?.desired ?? others[0];
}

/** The goal for a model of values. Either end may be undefined. */
export const range = () => ({ min_value: readNumber("min", VALUE.min, VALUE.max), max_value: readNumber("max", VALUE.min, VALUE.max) });

/** What must be given before anything can be asked, if anything. */
export function missing(card) {
  if (card.task !== "value") return null;
  const { min_value, max_value } = range();
  if (min_value === undefined && max_value === undefined) return "Give the least value that you want, the greatest, or both.";
  return min_value >= max_value ? "The least value must be below the greatest." : null;
}

/** The chances of survival that can be asked of a method. None if that was not measured. */
export const levels = (card, method) =>
  [...new Set([...LEVELS, usualLevel(card)])].sort((one, other) => one - other).filter((level) => level <= (classifier(card).best_survival[method.name] ?? -1));

/** How far to go, which is the same for every method: to a chance of survival if possible, else to a margin. */
export function reach(card) {
  const [method, w] = [chosenMethod(card), readNumber("w", W.min, W.max)];
  const level = levels(card, method).findLast((each) => each <= (readNumber("sturdy", 0, 1) ?? usualLevel(card)));
  return level === undefined || w !== undefined ? { w: w ?? method.default_w ?? 1 } : { w: 1, level };
}

export const locks = (card) => readAll("lock").filter((name) => featureOf(card, name));

/** `[feature, cost]` for each that was set, those of other models too. Each is kept as "COST FEATURE". */
export const allCosts = () => readAll("costs").map((text) => [text.slice(text.indexOf(" ") + 1), Number.parseFloat(text)]);

export function costs(card) {
  const given = allCosts().filter(([name, cost]) => featureOf(card, name) && cost >= COST.min && cost <= COST.max);
  return given.length ? Object.fromEntries(given) : undefined;
}

/** The body for /counterfactual, given the one for /classify and its reply. What is undefined is left to the server. */
export function question(card, base, prediction, method = chosenMethod(card)) {
  const { w, level } = reach(card);
  const survival = levels(card, method).includes(level) ? level : 0;
  const immutable = locks(card);
  const keep = method.edits_links && base.node_id !== undefined ? readAll("keep") : [];
  const constraints = { ...(immutable.length && { immutable }), ...(keep.length && { links: { keep } }) };
  return {
    ...base,
    ...(card.task === "value" ? range() : { target_class: target(card, prediction) }),
    method: method.name,
    w: method.default_w === null ? undefined : w,
    // The profile's own level is left to the server, which then gives no advice where none is needed.
    min_survival: survival === (card.profile?.min_survival ?? 0) ? undefined : survival,
    costs: costs(card),
    on_topic: card.on_topic && read("topic") === "any" ? false : undefined,
    constraints: Object.keys(constraints).length ? constraints : undefined,
  };
}
