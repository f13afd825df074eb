// Terms of art, each explained where it stands.

import { h } from "./dom.js";

const MEANINGS = {
  Accuracy: "The share of held-out cases that get the right class.",
  AUC: "The chance that a member of a class scores higher for it than a non-member does. Guessing gives 0.5.",
  Candidates: "Stored graphs of the other class that resemble this one. The edits lead towards one of them.",
  Distance: "How unlike this graph the model finds the candidate. Only the order matters.",
  Drift: "The share of a snapshot's graphs that the model, before learning them, found stranger than 95% of the previous snapshot's. It is about 5% where nothing drifts.",
  Effort: "The sum of each change's cost times its size. A number's size is how far it moves through the training data, from 0 to 1. Any other change counts 1.",
  Flipped: "Decisions that change when nothing but the group's feature does.",
  Flow: "An invertible network that classifies and also knows what is typical. A conditional one takes the neighbours as given, and a graph flow transforms them too.",
  "Held-out": "Kept out of training, so that the scores are those of unseen cases.",
  "Macro F1": "Precision and recall combined, and averaged over the classes, so that a rare class counts as much as a common one.",
  Mode: "Faithful is the method as published. Improved also learns to set the classes apart.",
  Oracle: "The classifier being explained. The model learnt from it once, and can disagree with it.",
  "Oracle calls": "How many graphs were put to the classifier being explained.",
  Plausibility: "The share of the target class's real members that look less typical than the result.",
  Reclassified: "The share of the snapshot's graphs whose class changed when the model learnt it.",
  Recourse: "Changes within the rules that make the model give the target class.",
  Snapshots: "The data of one period each. The model learns them in order.",
  Survival: "The estimated chance that an answer still holds after the model is trained again.",
};

/** `text`, as a button that shows what the term `name` means. A name with no entry stays plain. */
export function term(name, text = name) {
  if (!Object.hasOwn(MEANINGS, name)) return text;
  const meaning = h("span.meaning", { popover: true }, MEANINGS[name]);
  const button = h("button.term", { type: "button", title: MEANINGS[name] }, text);
  button.popoverTargetElement = meaning;
  return h("span", button, meaning);
}
