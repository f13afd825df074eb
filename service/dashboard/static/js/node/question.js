// What is being asked: the controls, and the request that they stand for.

import { read, readAll, readNumber } from "../state.js";
import { field, segments, select, slider } from "../ui/controls.js";
import { h } from "../ui/dom.js";

const METHODS = [
  ["ecinn", "ECINN", "Moves through the flow's latent space"],
  ["sparse", "Sparse", "Looks for the fewest changes"],
  ["wachter", "Wachter", "Descends the gradient, step by step"],
];
const W = { min: 1, max: 10, step: 0.1 };

export const classifier = () => (read("classifier") === "gcn" ? "gcn" : "flow");

/** The methods that the chosen classifier allows, as `[name, label, hint]`, the default first. */
export const methods = () => METHODS.filter(([name]) => name !== "ecinn" || classifier() === "flow");

export const chosenMethod = () => (methods().find(([name]) => name === read("method")) ?? methods()[0])[0];

/** The body for /counterfactual, given the one for /classify. What is undefined is left to the server. */
export function question(base, method) {
  const immutable = readAll("lock");
  return {
    ...base,
    target_class: read("target"),
    method,
    w: method === "wachter" ? undefined : readNumber("w", W.min, W.max),
    constraints: immutable.length ? { immutable } : undefined,
  };
}

export function questionBar(card, { predicted_class, probabilities }, scope) {
  const others = card.classes.filter((name) => name !== predicted_class);
  const runnerUp = others.reduce((best, name) => (probabilities[name] > probabilities[best] ? name : best));
  const targets = card.classes.map((name) => [name, name === predicted_class ? `${name} (as now)` : name]);
  const w = () => {
    if (chosenMethod() === "wachter") return null;
    return readNumber("w", W.min, W.max) ?? (chosenMethod() === "ecinn" ? card.default_w : 1);
  };
  return h(
    "div.card.question",
    field("What would make it", select(scope, "target", "Target class", targets, () => read("target") ?? runnerUp)),
    h("div.field", h("span", "Method"), segments(scope, "method", "Method", methods(), chosenMethod)),
    slider(scope, "w", "How far past the boundary (w)", W, w),
  );
}
