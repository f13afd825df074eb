// The controls of the question.

import { token } from "../key.js";
import { include, read, visit, watch } from "../state.js";
import { className } from "../ui/classes.js";
import { fold, name, section } from "../ui/content.js";
import { field, segments, select, slider, toggle } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { term } from "../ui/glossary.js";
import { live } from "../ui/live.js";
import { featureOf, valueFeatures } from "./features.js";
import * as asked from "./question.js";

const GOALS = { out: "Leave the top", in: "Enter the top", class: "Get a class", value: "Reach a value" };

/** The card's classifiers and methods as the `[name, label, hint]` that controls take. */
export const choices = (entries) => entries.map(({ name, label, description }) => [name, label, description]);

/** An author is not asked about methods, margins or costs. */
export function questionForm(card, scope) {
  const byMargin = () => !token() && asked.reach(card).level === undefined;
  const kinds = asked.goalKinds(card).map((kind) => [kind, GOALS[kind]]);
  return section(
    "Question",
    null,
    h(
      "div.question",
      kinds.length > 1 && field("What would make it", select(scope, "goal", "Goal", kinds, () => asked.goalKind(card))),
      live(scope, () => asked.goalKind(card), (kind, signal) => goalFields(card, kind, signal)),
      live(scope, () => [asked.levels(card), byMargin()], ([offered, margin], signal) => [
        offered.length > 0 && sturdiness(card, offered, signal),
        margin && marginSlider(card, signal),
      ]),
      !token() && methodField(card, scope),
      lockField(card),
      live(scope, () => asked.chosenMethod(card).edits_links, (edits, signal) => edits && toggle(signal, "add", "no", "Links may be added", () => read("add") !== "no")),
      card.on_topic && toggle(scope, "topic", "any", "Prefer words that suit the text", () => read("topic") !== "any"),
      card.subject === "graph" && toggle(scope, "shape", "any", "Keep the graph in one piece, with usual numbers of links", () => read("shape") !== "any"),
    ),
    !token() && costFields(card, scope),
  );
}

function goalFields(card, kind, scope) {
  if (kind === "value") {
    const end = (key, label) => numberField(scope, key, label, { ...asked.VALUE, step: "any", placeholder: "Any" }, () => asked.range()[`${key}_value`]);
    return h("div.fields", end("min", "Least value"), end("max", "Greatest value"));
  }
  if (kind !== "class") return numberField(scope, "top", "Size of the top", asked.TOP, asked.top);
  const unchosen = card.profile?.desired ? [] : [["", token() ? "Choose an outcome" : "The likeliest other class"]];
  const targets = [...unchosen, ...card.classes.map((each) => [each, className(card, each)])];
  return field("What would make the model say", select(scope, "target", "Target class", targets, () => asked.target(card) ?? ""));
}

function numberField(scope, key, label, attributes, chosen) {
  const input = h("input", { type: "number", ...attributes, "data-key": key });
  input.onchange = () => input.reportValidity() && visit({ [key]: input.value || null });
  watch(scope, () => chosen() ?? "", (value) => (input.value = value));
  return field(label, input);
}

function sturdiness(card, offered, scope) {
  const options = [
    ...(asked.choosesLevel(card) ? [["short", `Highest within ${asked.FEW_EDITS} changes`]] : []),
    ...offered.map((level) => [level, level ? `${Math.round(1e4 * level) / 100}% likely or more` : "No matter: just enough"]),
    ...(token() ? [] : [["w", "Set a margin instead"]]),
  ];
  const patch = (value) => (value === "w" ? { w: asked.chosenMethod(card).default_w ?? 1 } : { sturdy: value === "short" ? null : value, w: null });
  const label = "Should still hold after a retraining";
  return field(label, select(scope, "sturdy", label, options, () => asked.reach(card).level ?? "w", patch));
}

function marginSlider(card, scope) {
  const w = () => asked.chosenMethod(card).default_w && asked.reach(card).w;
  return slider(scope, "w", "Safety margin (w)", asked.W, w, "1 only just reaches the target, and 2 goes as far again.");
}

function methodField(card, scope) {
  const purpose = h("span.purpose");
  watch(scope, () => asked.chosenMethod(card), ({ description }) => fill(purpose, description));
  const radios = (offered, signal) => segments(signal, "method", "Method", choices(offered), () => asked.chosenMethod(card).name);
  return h("div.field.wide", h("span", "Method", purpose), live(scope, () => asked.methods(card), radios));
}

/** Locks a feature by its name, for those that the page does not list with a padlock. */
function lockField(card) {
  const unlisted = card.features.filter(({ word }) => word || card.subject !== "node").map(({ name }) => featureOf(card, name));
  if (!unlisted.length) return null;
  const noun = unlisted.every(({ word }) => word) ? "word" : "feature";
  const [list, byLabel] = [h("datalist#lockable"), new Map(unlisted.map((feature) => [feature.label.toLowerCase(), feature]))];
  const input = h("input", { type: "text", list: list.id, autocomplete: "off", placeholder: `Type a ${noun}, then Enter` });
  input.addEventListener("focus", () => fill(list, unlisted.map(({ label }) => h("option", { value: label }))), { once: true });
  input.oninput = () => input.setCustomValidity("");
  input.onchange = () => {
    const feature = byLabel.get(input.value.trim().toLowerCase());
    input.setCustomValidity(feature || !input.value ? "" : `The model does not know that ${noun}, so no answer changes it.`);
    if (!input.reportValidity() || !feature) return;
    input.value = "";
    include("lock", feature.name, true);
  };
  return [field(`Lock a ${noun}`, input), list];
}

function costFields(card, scope) {
  function costField(feature) {
    const input = h("input", { type: "number", ...asked.COST, step: "any", placeholder: feature.cost ?? 1, "aria-label": `Cost of ${feature.label}` });
    input.onchange = () => {
      const all = [...asked.costs(card).set(feature.name, input.value)].filter(([, cost]) => cost);
      if (input.reportValidity()) visit({ costs: all.map(([each, cost]) => `${cost} ${each}`) });
    };
    watch(scope, () => asked.costs(card).get(feature.name) ?? "", (cost) => (input.value = cost));
    return field(name(feature.label), input);
  }
  const features = valueFeatures(card).filter(({ fixed, formula }) => !fixed && !formula);
  const hint = h("p.muted", "How hard each feature is to change. Costs weigh the ", term("Effort", "effort"), ", which Nearest keeps low.");
  return features.length > 0 && fold("costs", "Costs", hint, h("div.fields.costs", features.map(costField)));
}
