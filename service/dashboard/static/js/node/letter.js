// The answer on show as a letter, to be printed for the person whom it concerns.

import { date, percent } from "../format.js";
import { classTag } from "../ui/classes.js";
import { h } from "../ui/dom.js";
import { amounts } from "./changes.js";
import { featureOf, reworded, valueOf } from "./features.js";
import { locks } from "./question.js";
import { grouped, headline, KINDS, limits, survival } from "./wording.js";

export function openLetter(card, subject, shown) {
  const buttons = h("form.actions", { method: "dialog" }, h("button", "Close"), h("button.primary", { type: "button", onclick: () => print() }, "Print"));
  const dialog = h("dialog.card.letter", { "aria-label": "Letter", onclose: () => dialog.remove() }, buttons, letter(card, subject, shown));
  document.body.append(dialog);
  dialog.showModal();
}

function letter(card, subject, shown) {
  const { answer, edits, holds, partial } = shown;
  const { original, counterfactual, target_class: target } = answer;
  const item = (edit) => h("li", h("bdi", edit.label), edit.kind === "change" && [": ", amounts(card, edit)]);
  const lists = grouped(edits).map(([kind, members]) => members.length > 0 && h("div", h("h3", KINDS[kind][0]), h("ul", members.map(item))));
  const [before, after] = [original, counterfactual].map(({ probabilities }) => percent(probabilities[target]));
  const assumed = Object.entries(answer.assumed_features ?? {}).map(([name, value]) => `${featureOf(card, name).label}: ${valueOf(featureOf(card, name), value)}`);
  const locked = locks(card).map((name) => featureOf(card, name).label);
  return h(
    "article.stack",
    h("p.muted", date(Date.now())),
    h("h2", "About the decision on ", h("bdi", subject.title)),
    h("p", "An automatic model gives this case the class ", classTag(card, original.predicted_class), ` (${percent(original.probabilities[original.predicted_class])}).`),
    h("p", h("b", headline(card, shown), ".")),
    (holds || partial) && [
      lists,
      edits.length > 0 && h("p", "Made together, these changes take the probability of ", classTag(card, target), ` from ${before} to ${after}.`),
      holds && h("p", survival(shown)),
    ],
    locked.length > 0 && h("p", `Left as they are, on request: ${locked.join(", ")}.`),
    assumed.length > 0 && h("p", `Not given, and so assumed: ${assumed.join("; ")}.`),
    answer.warnings.filter(({ code }) => code !== "assumed").map((each) => h("p", h("b", "Read with care. "), reworded(card, each.detail))),
    h("p", `${limits(subject)} It is no promise of a future decision.`),
    h("p.muted", `Model ${answer.model}, classifier ${answer.classifier}, method ${answer.method}.`, card.synthetic && " The data is synthetic."),
  );
}
