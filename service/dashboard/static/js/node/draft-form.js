// The form in which a draft is written and linked.

import { get } from "../api.js";
import { nounOf, rounded, titleOf } from "../format.js";
import { visit } from "../state.js";
import { glyph } from "../ui/classes.js";
import { foldable } from "../ui/content.js";
import { field, throttled } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

const MATCHES = 5;

export function draftForm(card, draft, linked, scope) {
  const title = h("input", { type: "text", value: draft.title, maxlength: 1000 });
  const abstract = h("textarea", { rows: 11, required: true }, draft.abstract);
  const features = featureFields(card, new Map(Object.entries(draft.features)));
  const links = new Map(linked.map((node) => [node.node_id, node]));

  function onsubmit(event) {
    event.preventDefault();
    const text = card.reads_text && { title: title.value.trim(), abstract: abstract.value.trim() };
    visit({ draft: JSON.stringify({ ...text, features: features.read(), links: [...links.keys()] }) });
  }
  return h(
    "form.stack",
    { onsubmit },
    card.reads_text && [field("Title", title), field("Abstract", abstract)],
    features.elements,
    linkPicker(card, links, scope),
    h("button.primary", "Explain this draft"),
  );
}

/** A field for each feature that is no word. Words without a vocabulary are listed by name in one more. */
function featureFields(card, values) {
  const inputs = card.features.filter(({ word }) => !word).map((feature) => [feature, valueInput(feature, values)]);
  const unnamed = card.features.filter(({ word }) => word && !card.reads_text).map(({ name }) => name);
  const present = h("input", {
    type: "text",
    value: unnamed.filter((name) => values.has(name)).join(" "),
    placeholder: unnamed.slice(0, 3).join(" "),
  });
  const given = ([{ name, categories }, { value }]) => (value === "" ? [] : [[name, categories ? value : Number(value)]]);
  return {
    elements: [
      unnamed.length > 0 && field("Features that are present", present),
      inputs.length > 0 && [
        h("p.muted", "A feature left blank takes its typical value."),
        foldable("div.fields", inputs.map(([{ name }, input]) => field(name, input)), 8),
      ],
    ],
    read: () => Object.fromEntries([...(present.value.match(/[^\s,]+/g) ?? []).map((name) => [name, 1]), ...inputs.flatMap(given)]),
  };
}

function valueInput({ name, kind, low, high, categories }, values) {
  if (categories) {
    return h("select", h("option"), categories.map((value) => h("option", { value, selected: value === values.get(name) }, value)));
  }
  return h("input", {
    type: "number",
    value: values.get(name),
    step: kind === "binary" || kind === "count" ? 1 : "any",
    placeholder: `${rounded(low)} to ${rounded(high)}`,
  });
}

/** Ticking a match puts it into `links`, a map from id to node. Those in it stay listed whatever the search. */
function linkPicker(card, links, scope) {
  const label = `Link to ${nounOf(card)}s`;
  const input = h("input", { type: "search", placeholder: "Search by title or id", "aria-label": label, maxlength: 1000 });
  const list = h("ul.picks");

  function row(node) {
    const onchange = ({ target }) => (target.checked ? links.set(node.node_id, node) : links.delete(node.node_id));
    const box = h("input", { type: "checkbox", checked: links.has(node.node_id), onchange });
    return h("li", h("label", box, h("span.title", titleOf(card, node)), glyph(card, node.predicted_class)));
  }
  const show = (matches, note) =>
    fill(list, [...links.values(), ...matches.filter((node) => !links.has(node.node_id))].map(row), note && h("li.muted", note));

  input.oninput = throttled(async () => {
    const q = input.value;
    const lookup = { model: card.model, q, limit: q ? MATCHES : 0 };
    const { nodes = [], total, message } = await get("nodes", lookup, scope).catch((error) => error);
    if (q === input.value) show(nodes, message ?? (total === 0 && "Nothing matches."));
  });
  input.onkeydown = ({ key }) => key !== "Enter"; // Enter would submit the form.
  show([]);
  return h("div.field", h("span", label), h("div.search", icon("search"), input), list);
}
