// The controls of the question.

import { choiceOf, read, visit, watch } from "../state.js";
import { className } from "../ui/classes.js";
import { fold, name, section } from "../ui/content.js";
import { field, segments, select, slider, toggle } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { term } from "../ui/glossary.js";
import { live } from "../ui/live.js";
import { valueFeatures } from "./features.js";
import { allCosts, chosenMethod, COST, costs, levels, methods, range, reach, target, VALUE, W } from "./question.js";

/** The card's classifiers and methods as the `[name, label, hint]` that controls take. */
export const choices = (entries) => entries.map(({ name, label, description }) => [name, label, description]);

export function questionForm(card, prediction, scope) {
  const targets = card.classes.map((each) => [each, className(card, each) + (each === prediction.predicted_class ? " (as now)" : "")]);
  const purpose = h("span.purpose");
  watch(scope, () => chosenMethod(card), ({ description }) => (purpose.textContent = description));
  const aim = (value) => choiceOf("target", card.classes, value);
  const byMargin = () => reach(card).level === undefined;
  return section(
    "Question",
    null,
    h(
      "div.question",
      card.task === "value"
        ? h("div.fields.wide", endField("min", "Least value", scope), endField("max", "Greatest value", scope))
        : field("What would make it", select(scope, "target", "Target class", targets, () => target(card, prediction), aim)),
      live(scope, () => [levels(card, chosenMethod(card)), byMargin()], ([offered, margin], signal) => [
        offered.length > 0 && sturdiness(card, offered, signal),
        margin && marginSlider(card, signal),
      ]),
      h(
        "div.field.wide",
        h("span", "Method", purpose),
        segments(scope, "method", "Method", choices(methods(card)), () => chosenMethod(card).name),
      ),
      card.on_topic && toggle(scope, "topic", "any", "Prefer words that suit the text", () => read("topic") !== "any"),
    ),
    costFields(card, scope),
  );
}

function endField(end, label, scope) {
  const input = h("input", { type: "number", ...VALUE, step: "any", placeholder: "Any", "data-key": end });
  input.onchange = () => input.reportValidity() && visit({ [end]: input.value || null });
  watch(scope, () => range()[`${end}_value`] ?? "", (value) => (input.value = value));
  return field(label, input);
}

function sturdiness(card, offered, scope) {
  const options = offered.map((level) => [level, level ? `${100 * level}% likely or more` : "No matter: just enough"]);
  const patch = (value) => (value === "w" ? { w: chosenMethod(card).default_w ?? 1 } : { sturdy: value, w: null });
  const label = "Should still hold after a retraining";
  return field(label, select(scope, "sturdy", label, [...options, ["w", "Set a margin instead"]], () => reach(card).level ?? "w", patch));
}

function marginSlider(card, scope) {
  const w = () => chosenMethod(card).default_w && reach(card).w;
  return slider(scope, "w", "Safety margin (w)", W, w, `1 only just ${card.task === "value" ? "reaches the range" : "changes the class"}, and 2 goes as far again.`);
}

function costFields(card, scope) {
  function costField(feature) {
    const input = h("input", { type: "number", ...COST, step: "any", placeholder: feature.cost ?? 1, "aria-label": `Cost of ${feature.label}` });
    input.onchange = () => {
      const others = allCosts().filter(([other]) => other !== feature.name);
      const all = input.value ? [...others, [feature.name, input.value]] : others;
      if (input.reportValidity()) visit({ costs: all.map(([each, cost]) => `${cost} ${each}`) });
    };
    watch(scope, () => new Map(Object.entries(costs(card) ?? {})).get(feature.name) ?? "", (cost) => (input.value = cost));
    return field(name(feature.label), input);
  }
  const features = valueFeatures(card).filter(({ fixed }) => !fixed);
  const hint = h("p.muted", "How hard each feature is to change. Costs weigh the ", term("Effort", "effort"), ", which Nearest keeps low.");
  return features.length > 0 && fold("costs", "Costs", hint, h("div.fields.costs", features.map(costField)));
}
