// One node or draft, beside the answer to what would change its class.

import { post } from "../api.js";
import { probabilities } from "../ui/classes.js";
import { heading, section } from "../ui/content.js";
import { segments } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { answerCard } from "./answer.js";
import { comparison } from "./compare.js";
import { contents } from "./contents.js";
import { choices, classifier, questionBar } from "./question.js";

/**
 * `subject` has the `request` fields that name it, a `title`, `notes`, its `text` with each word's `spans`,
 * its features' `values`, and an element that shows its `neighbours`.
 */
export function workspace(card, subject, scope) {
  const shown = contents(card, subject);
  const base = () => ({ model: card.model, ...subject.request, classifier: classifier(card).name });
  const body = live(scope, base, async (query, signal) => {
    const prediction = await post("classify", query, signal);
    const chooser = segments(signal, "classifier", "Classifier", choices(card.classifiers), () => query.classifier);
    return h(
      "div.stack",
      questionBar(card, prediction, signal),
      h(
        "div.columns",
        h("div.stack.first", section("Prediction", chooser, probabilities(card, prediction)), shown.text),
        answerCard(card, subject, query, shown.mark, signal),
        h("div.stack.rest", section("Neighbours", h("span.muted", "by predicted class"), subject.neighbours), shown.values),
      ),
      comparison(card, query, signal),
    );
  });
  return h("div.stack", heading(subject.title, shown.title, ...subject.notes), body);
}
