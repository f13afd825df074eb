// The form in which a draft is written and linked. It needs nothing of the server.

import { foldable } from "../ui/content.js";
import { fill, h } from "../ui/dom.js";
import { linkField, noted, valueField } from "./draft-fields.js";
import { featureOf, namedIn, reworded, valueFeatures, valueOf } from "./features.js";
import { editsLinks } from "./question.js";

const UNFOLDED = 12;

/**
 * `onEdit` and `onSubmit` are given what the form holds. It gives its `element`, `annotate(prediction)`, which puts
 * the warnings at their fields, and `refuse(problem)`, which does so for an error and gives the field's input.
 */
export function draftForm(card, draft, { onEdit, onSubmit }, scope) {
  const given = new Map(Object.entries(draft.features));
  const title = noted("Title", h("input", { type: "text", value: draft.title, maxlength: 1000 }));
  const abstract = noted("Abstract", h("textarea", { rows: 11, required: true }, draft.abstract));
  const values = new Map(valueFeatures(card).map((feature) => [feature.name, { feature, ...valueField(feature, given.get(feature.name)) }]));
  // Words without a vocabulary are listed by name.
  const unnamed = card.features.filter(({ word }) => word && !card.reads_text).map(({ name }) => name);
  const listed = { type: "text", value: unnamed.filter((name) => given.has(name)).join(" "), placeholder: unnamed.slice(0, 3).join(" ") };
  const present = noted("Features that are present", h("input", listed));
  const links = linkField(card, draft.links, scope);
  const general = card.reads_text ? abstract : unnamed.length ? present : values.values().next().value;

  const words = () => present.input.value.match(/[^\s,]+/g) ?? [];

  function read() {
    const ones = words().filter((name) => featureOf(card, name)).map((name) => [name, 1]);
    const filled = [...values].map(([name, field]) => [name, field.read()]).filter(([, value]) => value !== undefined);
    return { title: title.input.value, abstract: abstract.input.value, features: Object.fromEntries([...ones, ...filled]), links: links.read() };
  }
  function checkWords() {
    const unknown = words().find((name) => !featureOf(card, name));
    present.input.setCustomValidity(unknown ? `The model has no feature “${unknown}”.` : "");
  }
  function onsubmit(event) {
    event.preventDefault();
    onSubmit(read());
  }
  function say({ note, input }, tone, text) {
    note.append(h(`span.${tone}`, text));
    if (tone !== "assumed") unfold(input);
  }
  function clear() {
    for (const { note, input } of [abstract, present, links, ...values.values()]) {
      fill(note);
      input.ariaInvalid = null;
    }
  }
  function annotate({ warnings, assumed_features }) {
    clear();
    for (const [name, value] of Object.entries(assumed_features)) {
      say(values.get(name), "assumed", `Left blank, so assumed: ${valueOf(values.get(name).feature, value)}`);
    }
    for (const { code, feature, detail } of warnings.filter(({ code }) => !["assumed", "weak_model", "rescaled"].includes(code))) {
      const named = [...new Set([feature, ...namedIn(card, detail)])].filter((name) => values.has(name)).map((name) => values.get(name));
      for (const field of code === "no_links" ? [links] : named.length ? named : [general]) say(field, "warn", reworded(card, detail));
    }
  }
  function refuse({ message }) {
    clear();
    const field = values.get(namedIn(card, message)[0]) ?? (/\blinks\b|no node/.test(message) ? links : general);
    say(field, "bad", reworded(card, message));
    field.input.ariaInvalid = true;
    return field.input;
  }
  const element = h(
    "form.stack",
    { onsubmit, oninput: () => onEdit(read()) },
    card.reads_text && [title.element, abstract.element],
    unnamed.length > 0 && present.element,
    values.size > 0 && [
      h("p.muted", "A field left blank takes a typical value, and is marked."),
      foldable("div.stack", [...values.values()].map((field) => field.element), UNFOLDED, "draft"),
    ],
    editsLinks(card) ? links.element : h("p.muted", "This page cannot link a draft of this model, so it is judged with no links."),
    editsLinks(card) && card.link_attributes.length > 0 && h("p.muted", "Its links get the median of each attribute."),
    h("button.primary", "Explain this draft"),
  );
  present.input.oninput = checkWords;
  // A browser cannot point at an invalid field that is folded away.
  element.addEventListener("invalid", ({ target }) => unfold(target), { capture: true });
  return { element, annotate, refuse };
}

const unfold = (input) => input.closest("details")?.setAttribute("open", "");
