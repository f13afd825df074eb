// What is being asked, as the state says and the card allows.

import { token } from "../key.js";
import { read, readAll, readNumber, readOne } from "../state.js";
import { featureOf, mostlyWords } from "./features.js";

export const W = { min: 1, max: 10, step: 0.1 };
export const COST = { min: 0.001, max: 1e6 };
export const VALUE = { min: -1e18, max: 1e18 };
export const TOP = { min: 1, max: 1e8 };
/** About as many words as someone will change in an abstract. */
export const FEW_EDITS = 20;
const LEVELS = [0, 0.6, 0.8, 0.9, 0.95];
const usualLevel = (card) => card.profile?.min_survival ?? 0.9;

const named = (entries, name) => entries.find((entry) => entry.name === name);

export const classifier = (card) => named(card.classifiers, read("classifier")) ?? card.classifiers[0];

/** The methods that the chosen classifier allows, the default first. */
export const methods = (card) => classifier(card).methods.map((name) => named(card.methods, name));

export const chosenMethod = (card) => named(methods(card), read("method")) ?? methods(card)[0];

/** Which output of a model of labels or values was chosen, else its first. */
export const label = (card) => readOne("label", card.labels ?? []) ?? card.labels?.[0];

/** The fields of every request that say who is to answer. */
export const asking = (card) => ({ model: card.model, classifier: classifier(card).name, label: card.labels.length > 1 ? card.label : undefined });

/** The class that was chosen, else the one that people want. Without either, the server aims at the runner-up. */
export const target = (card) => readOne("target", card.classes) ?? card.profile?.desired;

/** The goal for a model of values. Either end may be undefined. */
export const range = () => ({ min_value: readNumber("min", VALUE.min, VALUE.max), max_value: readNumber("max", VALUE.min, VALUE.max) });

/** The kinds of goal that a model takes, the default first: "out" of a ranking's top and "in" it, or its own output. */
export const goalKinds = (card) => [...(card.subject === "pair" && card.classes.length <= 2 ? ["out", "in"] : []), card.task === "value" ? "value" : "class"];

export const goalKind = (card) => readOne("goal", goalKinds(card)) ?? goalKinds(card)[0];

export const top = () => Math.round(readNumber("top", TOP.min, TOP.max) ?? 5);

const goal = (card) => ({ out: { min_rank: top() + 1 }, in: { max_rank: top() }, value: range(), class: { target_class: target(card) } })[goalKind(card)];

/** What must be given before anything can be asked, if anything. */
export function missing(card) {
  // The runner-up may be the very outcome that an author fears.
  if (goalKind(card) === "class" && token() && target(card) === undefined) return "Choose the outcome that you want.";
  if (goalKind(card) !== "value") return null;
  const { min_value, max_value } = range();
  if (min_value === undefined && max_value === undefined) return "Give the least value that you want, the greatest, or both.";
  return min_value >= max_value ? "The least value must be below the greatest." : null;
}

/** The chances of survival that can be asked for. None if that was not measured. */
export function levels(card) {
  const best = classifier(card).best_survival[chosenMethod(card).name] ?? -1;
  return [...new Set([...LEVELS, usualLevel(card)])].sort((one, other) => one - other).filter((level) => level <= best);
}

/** Whether the server may choose the level, so that a text is not told to change most of its words. */
export const choosesLevel = (card) => mostlyWords(card) && card.profile?.min_survival === undefined;

/** How far to go: to a `level` of survival, to the sturdiest that is "short", or else to a margin `w`. */
export function reach(card) {
  const [w, chosen] = [readNumber("w", W.min, W.max), readNumber("sturdy", 0, 1)];
  const level = levels(card).findLast((each) => each <= (chosen ?? usualLevel(card)));
  if (level === undefined || w !== undefined) return { w: w ?? chosenMethod(card).default_w ?? 1 };
  return { w: 1, level: chosen === undefined && choosesLevel(card) ? "short" : level };
}

export const locks = (card) => readAll("lock").filter((name) => featureOf(card, name));

/** The cost of each feature that was given one. Each is kept as "COST FEATURE". */
export function costs(card) {
  const all = readAll("costs").map((text) => [text.slice(text.indexOf(" ") + 1), Number.parseFloat(text)]);
  return new Map(all.filter(([name, cost]) => featureOf(card, name) && cost >= COST.min && cost <= COST.max));
}

/** The body for /counterfactual, given the one for /classify. It suits every method. What is undefined is left to the server. */
export function question(card, base) {
  const { w, level = 0 } = reach(card);
  const [immutable, keep] = [locks(card), base.draft ? [] : readAll("keep")];
  const links = { ...(keep.length && { keep }), ...(read("add") === "no" && { add: false }) };
  const constraints = { ...(immutable.length && { immutable }), ...(Object.keys(links).length && { links }) };
  // The profile's own level is left to the server, which then gives no advice where none is needed.
  const sturdiness = level === "short" ? { sturdy_within: FEW_EDITS } : level !== (card.profile?.min_survival ?? 0) && { min_survival: level };
  return {
    ...base,
    ...goal(card),
    method: chosenMethod(card).name,
    w,
    ...sturdiness,
    costs: costs(card).size ? Object.fromEntries(costs(card)) : undefined,
    on_topic: card.on_topic && read("topic") === "any" ? false : undefined,
    keep_shape: card.subject === "graph" && read("shape") === "any" ? false : undefined,
    constraints: Object.keys(constraints).length ? constraints : undefined,
    wording: true,
  };
}
