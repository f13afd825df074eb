// The form in which a draft is written and linked. It needs nothing of the server.

import { foldable } from "../ui/content.js";
import { fill, h } from "../ui/dom.js";
import { linkField, noted, valueField } from "./draft-fields.js";
import { isEmpty, takesLinks } from "./draft-store.js";
import { featureOf, valueFeatures } from "./features.js";

const UNFOLDED = 12;

/**
 * `onEdit` and `onSubmit` are given what the form holds. It gives its `element`, `annotate(warnings)`, which puts
 * them at their fields, and `refuse(problem)`, which does so for an error and gives the field's input.
 */
export function draftForm(card, draft, { onEdit, onSubmit, onClear }, scope) {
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
    if (isEmpty(card, read())) refuse({ message: "Fill in at least one field." }).focus();
    else onSubmit(read());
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
  function annotate(warnings) {
    clear();
    for (const { code, feature, detail } of warnings.filter(({ code }) => code !== "weak_model" && code !== "rescaled")) {
      say(code === "no_links" ? links : (values.get(feature) ?? general), code === "assumed" ? "assumed" : "warn", detail);
    }
  }
  function refuse({ message, technical, code }) {
    clear();
    const named = [...values.keys()].find((name) => technical?.includes(`'${name}'`));
    const field = values.get(named) ?? (code === "unknown_node" || /'(draft.links|link_changes)/.test(technical ?? "") ? links : general);
    say(field, "bad", message);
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
    takesLinks(card) ? links.element : h("p.muted", "This page cannot link a draft of this model, so it is judged with no links."),
    takesLinks(card) && card.link_attributes.length > 0 && h("p.muted", "Its links get the median of each attribute."),
    h("div.actions.submit", h("button.primary", "Explain this draft"), h("button", { type: "button", "data-key": "clear", onclick: onClear }, "Clear the form")),
  );
  // A value that counts is never out of sight.
  for (const field of values.values()) if (field.read() !== undefined) unfold(field.input);
  present.input.oninput = checkWords;
  // A browser cannot point at an invalid field that is folded away.
  element.addEventListener("invalid", ({ target }) => unfold(target), { capture: true });
  return { element, annotate, refuse };
}

const unfold = (input) => input.closest("details")?.setAttribute("open", "");
