// What is said of the answer on show, on the page and in the letter alike.

import { capital, count, nounOf } from "../format.js";
import { className, classTag } from "../ui/classes.js";
import { badge } from "../ui/content.js";

/** By an edit's kind: its list's heading, and its verb and noun. */
export const KINDS = {
  add: ["Words to add", "add", "word"],
  drop: ["Words to drop", "drop", "word"],
  change: ["Values to change", "change", "value"],
  link: ["Links to add", "add", "link"],
  unlink: ["Links to remove", "remove", "link"],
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

export function verdict(card, { answer, partial, holds, already, asked }) {
  const wanted = (card.profile?.desired ?? answer.target_class) === answer.target_class ? "good" : "plain";
  if (!holds) return badge("bad", partial ? "Not enough" : answer.status === "deadline" ? "Out of time" : "No answer found");
  if (already) return badge(wanted, "Target reached");
  if (answer.summary.survival < asked - 1e-6) return badge("warn", "Less sturdy than asked");
  return answer.valid ? badge(wanted, "Checked on the model") : badge("warn", "Only just enough");
}

export function headline(card, { answer, edits, partial, holds, already }) {
  const [target, outcome] = [answer.target_class, answer.counterfactual.predicted_class].map((name) => classTag(card, name));
  if (already && holds) return ["The model already says ", target, edits.length > 0 && `. ${inWords(edits)} to make that sturdier`];
  if (holds) return [`${inWords(edits)}, and the model says `, target];
  if (!partial) return ["Nothing was found that makes the model say ", target];
  const still = answer.counterfactual.predicted_class === answer.original.predicted_class;
  return [`${inWords(edits)}, and the model ${still ? "still " : ""}says `, outcome];
}

export function survival({ answer, holds }) {
  const chance = answer.summary.survival;
  if (!holds) return "";
  if (chance === null) return "How well this survives a retraining was not measured.";
  const word = chance >= 0.9 ? "Sturdy" : chance >= 0.7 ? "Fairly sturdy" : "Fragile";
  return `${word}: if the model were trained again, this would still hold about ${Math.min(Math.round(100 * chance), 99)} times in 100.`;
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
