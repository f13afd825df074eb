// Terms of art, each explained where it stands.

import { h } from "./dom.js";

const MEANINGS = {
  Accuracy: "The share of held-out cases that get the right class.",
  "Approval ratio": "A group's share of the wanted outcome, divided by that of the reference group. 1 is parity, and under 0.8 is often taken as a warning.",
  AUC: "The chance that a member of a class scores higher for it than a non-member does. Guessing gives 0.5.",
  Candidates: "Stored graphs of the other class that resemble this one. The edits lead towards one of them.",
  Distance: "How unlike this graph the model finds the candidate. Only the order matters.",
  Drift: "The share of a snapshot's graphs that the model, before learning them, found stranger than 95% of the previous snapshot's. It is about 5% where nothing drifts.",
  Effort: "The sum of each change's cost times its size. A number's size is how far it moves through the training data, from 0 to 1. Any other change counts 1.",
  Flipped: "Decisions that change when a member is put into another group, and nothing else about them changes.",
  Flow: "An invertible network that classifies and also knows what is typical. A conditional one takes the neighbours as given, and a graph flow transforms them too.",
  "Held-out": "Kept out of training, so that the scores are those of unseen cases.",
  Interval: "The range in which the true figure lies, 95 times in 100. It is wider for small groups, and for those whose members are linked.",
  "Macro F1": "Precision and recall combined, and averaged over the classes, so that a rare class counts as much as a common one.",
  Mode: "Faithful is the method as published. Improved also learns to set the classes apart.",
  "Median effort of that recourse": "How much the typical way out asks. Each changed number counts how far it moves through the data, from 0 to 1, and any other change counts 1.",
  Oracle: "The classifier being explained. The model learnt from it once, and can disagree with it.",
  "Oracle calls": "How many graphs were put to the classifier being explained.",
  p: "How often chance alone would give a gap this large, if the model treated all groups alike.",
  Plausibility: "The share of the target class's real members that look less typical than the result.",
  Reclassified: "The share of the snapshot's graphs whose class changed when the model learnt it.",
  Recourse: "A way out for someone who is refused: changes within the rules that make the model give the wanted outcome.",
  Refused: "Those to whom the model does not give the wanted outcome.",
  "Shared actions": "One piece of advice that would work for many of the refused at once.",
  Snapshots: "The data of one period each. The model learns them in order.",
  "Stand-ins": "Features from which the group can be told, so that the model could treat groups differently without reading the group.",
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
