// One node or draft, beside the answer to what would change its class.

import { post } from "../api.js";
import { rounded } from "../format.js";
import { token } from "../key.js";
import { classTag, labelName, probabilities, thresholdRule } from "../ui/classes.js";
import { heading, name, section } from "../ui/content.js";
import { segments } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { answerCard } from "./answer.js";
import { comparison } from "./compare.js";
import { contents } from "./contents.js";
import { neighbourhood } from "./neighbours.js";
import { choices, questionForm } from "./question-form.js";
import { asking, classifier } from "./question.js";

/**
 * `subject` has the `request` fields that name it, a `title`, `notes`, its `text` with each word's `spans`, its
 * features' `values`, its `degree`, and `neighbours(parameters, signal)`, which resolves to a page of them.
 */
export function workspace(card, subject, scope) {
  const held = contents(card, subject);
  const base = () => ({ ...asking(card), ...subject.request });
  const body = live(scope, base, async (query, signal) => {
    held.mark(null);
    const prediction = await post("classify", query, signal);
    const around = !token() && neighbourhood(card, subject, query, prediction, signal);
    const onShow = (shown) => [held, around].forEach((panel) => panel.mark?.(shown));
    return h(
      "div.stack",
      h(
        "div.columns",
        answerCard(card, subject, query, prediction, onShow, signal),
        h("div.stack", questionForm(card, prediction, signal), predictionCard(card, prediction, signal), held.text, held.values),
        around.element,
      ),
      comparison(card, query, prediction, signal),
    );
  });
  return h("div.stack", heading(subject.title, held.title, ...subject.notes), body);
}

function predictionCard(card, prediction, scope) {
  const chooser = segments(scope, "classifier", "Classifier", choices(card.classifiers), () => prediction.classifier);
  const of = !/^(label|class|target|y|)$/i.test(card.label_column ?? "") && ["Predicts “", h("bdi", card.label_column), "”. "];
  const output = card.task === "value" ? h("p.output", name(labelName(card, card.label)), " ", h("b", rounded(prediction.value))) : probabilities(card, prediction);
  const decision = card.threshold && h("p.footnote.decision", thresholdRule(card), " Here it says ", classTag(card, prediction.predicted_class), ".");
  return section("Prediction", chooser, output, decision, h("p.footnote", of, `${classifier(card).description}.`));
}
