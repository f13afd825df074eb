// What the model says of the subject, before any answer.

import { post } from "../api.js";
import { rounded, whole } from "../format.js";
import { token } from "../key.js";
import { classTag, labelName, probabilities, thresholdRule } from "../ui/classes.js";
import { name, section } from "../ui/content.js";
import { segments } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { supposed } from "./answer.js";
import { choices } from "./question-form.js";
import { classifier } from "./question.js";

/** `base()` is the body for /classify. */
export function predictionCard(card, base, scope) {
  const several = card.classifiers.length > 1 && !token();
  const chooser = several && segments(scope, "classifier", "Classifier", choices(card.classifiers), () => classifier(card).name);
  const of = !/^(label|class|target|y|)$/i.test(card.label_column ?? "") && ["Predicts “", h("bdi", card.label_column), "”. "];
  const figures = live(scope, base, async (query, signal) => {
    const prediction = await post("classify", query, signal);
    return [
      prediction.rank !== null && h("p.output", "Rank ", h("b", whole(prediction.rank))),
      card.task === "value" ? h("p.output", name(labelName(card, card.label)), " ", h("b", rounded(prediction.value))) : probabilities(card, prediction),
      card.threshold && h("p.footnote.decision", thresholdRule(card), " Here it says ", classTag(card, prediction.predicted_class), "."),
      h("p.footnote", of, `${classifier(card).description}. `, supposed(query)),
    ];
  });
  return section("Prediction", chooser, figures);
}
