// What is being asked: the controls, and the request that they stand for.

import { read, readAll, readNumber } from "../state.js";
import { field, segments, select, slider } from "../ui/controls.js";
import { h } from "../ui/dom.js";

const W = { min: 1, max: 10, step: 0.1 };

const named = (entries, name) => entries.find((entry) => entry.name === name);

/** The card's classifiers and methods as the `[name, label, hint]` that controls take. */
export const choices = (entries) => entries.map(({ name, label, description }) => [name, label, description]);

export const classifier = (card) => named(card.classifiers, read("classifier")) ?? card.classifiers[0];

/** The methods that the chosen classifier allows, the default first. */
export const methods = (card) => classifier(card).methods.map((name) => named(card.methods, name));

export const chosenMethod = (card) => named(methods(card), read("method")) ?? methods(card)[0];

/** The body for /counterfactual, given the one for /classify. What is undefined is left to the server. */
export function question(base, method) {
  const immutable = readAll("lock");
  return {
    ...base,
    target_class: read("target"),
    method: method.name,
    w: method.default_w === null ? undefined : readNumber("w", W.min, W.max),
    constraints: immutable.length ? { immutable } : undefined,
  };
}

export function questionBar(card, { predicted_class, probabilities }, scope) {
  const others = card.classes.filter((name) => name !== predicted_class);
  const runnerUp = others.reduce((best, name) => (probabilities[name] > probabilities[best] ? name : best));
  const targets = card.classes.map((name) => [name, name === predicted_class ? `${name} (as now)` : name]);
  const w = () => {
    const { default_w: usual } = chosenMethod(card);
    return usual && (readNumber("w", W.min, W.max) ?? usual);
  };
  return h(
    "div.card.question",
    field("What would make it", select(scope, "target", "Target class", targets, () => read("target") ?? runnerUp)),
    h("div.field", h("span", "Method"), segments(scope, "method", "Method", choices(methods(card)), () => chosenMethod(card).name)),
    slider(scope, "w", "How far past the boundary (w)", W, w),
  );
}
