// The answer on show, in words. Whether it holds is the reply's `valid`, and is never worked out here.

import { beside, capital, count, exact, nounOf } from "../format.js";
import { className, classTag } from "../ui/classes.js";
import { badge } from "../ui/content.js";

/** By an edit's kind: its list's heading, and its verb and noun. */
export const KINDS = {
  add: ["Words to add", "add", "word"],
  drop: ["Words to drop", "drop", "word"],
  change: ["Values to change", "change", "value"],
  link: ["Links to add", "add", "link"],
  unlink: ["Links to remove", "remove", "link"],
  relink: ["Links to alter", "alter", "link"],
};

/** `[kind, edits]` for each kind. The edits keep their order, which is that of influence. */
export const grouped = (edits) => Object.keys(KINDS).map((kind) => [kind, edits.filter((edit) => edit.kind === kind)]);

/** Such as "Add 2 words and drop 1 word". */
function inWords(edits) {
  const parts = grouped(edits)
    .filter(([, members]) => members.length)
    .map(([kind, members]) => `${KINDS[kind][1]} ${count(members.length, KINDS[kind][2])}`);
  return parts.length ? capital(new Intl.ListFormat("en-GB").format(parts)) : "Change nothing";
}

export function verdict(card, { answer: { valid, status, target_class }, partial }) {
  if (!valid) return badge("bad", partial ? "Not enough" : status === "deadline" ? "Out of time" : "No answer found");
  const tone = (card.profile?.desired ?? target_class) === target_class ? "good" : "plain";
  return badge(tone, status === "already_target" ? "Target reached" : "Checked on the model");
}

/** A value of an answer's, which rounding never moves into or out of the range that was asked for. */
export const valueIn = ({ min_value, max_value }, { value }) => beside(value, [min_value, max_value].filter((end) => end !== null));

/** The target class, or the range of values. */
export function goal(card, { target_class, min_value, max_value }) {
  if (target_class !== null) return classTag(card, target_class);
  if (max_value === null) return `at least ${exact(min_value)}`;
  return min_value === null ? `at most ${exact(max_value)}` : `between ${exact(min_value)} and ${exact(max_value)}`;
}

export function headline(card, { answer, request, edits, partial }) {
  const target = goal(card, answer);
  if (answer.status === "already_target") return ["The model already says ", target];
  const surely = (request.min_survival ?? card.profile?.min_survival) > 0 && (!partial || answer.counterfactual.predicted_class === answer.target_class) && " surely enough";
  if (!answer.valid) return [partial ? `${inWords(edits)}, and the model does not say ` : "Nothing was found that makes the model say ", target, surely];
  const unmoved = card.task !== "value" && answer.original.predicted_class === answer.counterfactual.predicted_class;
  return unmoved ? ["The model already says ", target, `. ${inWords(edits)} to make that sturdier`] : [`${inWords(edits)}, and the model says `, target];
}

export function survival({ answer }) {
  const chance = answer.summary.survival;
  if (!answer.valid) return "";
  if (chance === null) return "How well this survives a retraining was not measured.";
  const word = chance >= 0.9 ? "Sturdy" : chance >= 0.7 ? "Fairly sturdy" : "Fragile";
  return `${word}: if the model were trained again, this would still hold about ${Math.floor(100 * chance + 1e-9)} times in 100.`;
}

export function plausibility(card, { answer }) {
  if (answer.summary.plausibility === null) return "";
  const share = Math.round(100 * answer.summary.plausibility);
  const rank = { 0: "less typical than nearly all", 100: "more typical than nearly all" }[share] ?? `more typical than ${share}% of`;
  return `The result looks ${rank} “${className(card, answer.target_class)}” ${nounOf(card)}s.`;
}

export const limits = (subject) =>
  subject.text
    ? "This describes the model, not the reviewers. Other words would change its prediction, not the work."
    : "This describes the model, not the real world. The changes need not cause a different outcome.";
