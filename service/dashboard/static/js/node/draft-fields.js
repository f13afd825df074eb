// The fields of a draft's form. Each has an `element`, its `input`, and a `note` for what the service says of it.

import { get } from "../api.js";
import { rounded, titleOf } from "../format.js";
import { name } from "../ui/content.js";
import { throttled } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { isFlag } from "./features.js";
import { plainLinks } from "./links.js";

const MATCHES = 5;

let fieldsMade = 0;

export function noted(label, input, control = input) {
  input.id = `field-${++fieldsMade}`;
  const note = h(`p#${input.id}-note.note`);
  input.setAttribute("aria-describedby", note.id);
  return { input, note, element: h("div.field", h("label", { for: input.id }, label), control, note) };
}

/** Its `read()` is undefined while it is blank. */
export function valueField(feature, value) {
  const remarks = [feature.unit, feature.fixed && "never changed"].filter(Boolean).join(", ");
  const label = [name(feature.label), remarks && ` (${remarks})`];
  if (isFlag(feature)) return flagField(label, feature, value);
  const input = feature.categories ? categoryInput(feature, value) : numberInput(feature, value);
  return { ...noted(label, input), read: () => (input.value === "" ? undefined : feature.categories ? input.value : Number(input.value)) };
}

const categoryInput = ({ categories }, chosen) =>
  h("select", h("option", { value: "" }, "Not given"), categories.map((value) => h("option", { value, selected: value === chosen }, value)));

function numberInput({ kind, low, high, bounds }, value) {
  const [min, max] = bounds ?? [];
  return h("input", { type: "number", value, min, max, step: ["count", "integer"].includes(kind) ? 1 : "any", placeholder: `${rounded(low)} to ${rounded(high)}` });
}

/** The switch stands in the middle while it is not given. */
function flagField(label, feature, value) {
  const input = h("input", { type: "checkbox", role: "switch", checked: Boolean(value), oninput: show });
  const [state, clear] = [h("span"), h("button.quiet", { type: "button", "aria-label": `Clear ${feature.label}`, onclick }, "Clear")];
  function show() {
    state.textContent = input.indeterminate ? "Not given" : input.checked ? "Yes" : "No";
    clear.hidden = input.indeterminate;
  }
  function onclick() {
    Object.assign(input, { checked: false, indeterminate: true }).focus();
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }
  input.indeterminate = value === undefined;
  show();
  return { ...noted(label, input, h("div.flag", input, state, clear)), read: () => (input.indeterminate ? undefined : Number(input.checked)) };
}

/** For a link that needs a direction or a type: a list of the sorts that it can be. */
function sortField(card, link, title) {
  const sorts = (card.link_types.length ? card.link_types : [undefined]).flatMap((type) => [false, true].slice(0, 1 + card.directed).map((incoming) => ({ type, incoming })));
  const text = ({ type, incoming }) => [type, card.directed && (incoming ? "From it to the draft" : "From the draft to it")].filter(Boolean).join(": ");
  const chosen = sorts.find(({ type, incoming }) => type === (link.type ?? undefined) && incoming === link.incoming) ?? sorts[0];
  const oninput = ({ target }) => Object.assign(link, sorts[target.selectedIndex]);
  Object.assign(link, chosen);
  return h("select", { "aria-label": `The link with ${title}`, oninput }, sorts.map((sort) => h("option", { selected: sort === chosen }, text(sort))));
}

/** Linked nodes stay listed whatever the search, and by their ids until the server gives their titles. */
export function linkField(card, given, scope) {
  const links = new Map(given.map((link) => [link.node_id, { ...link }]));
  const input = h("input", { type: "search", placeholder: "Search by title or id", maxlength: 1000 });
  const list = h("ul.picks");
  const lookUp = (route, parameters) => get(route, { model: card.model, ...parameters }, scope);

  function row(link) {
    const [id, title] = [link.node_id, titleOf(card, link)];
    const oninput = ({ target }) => (target.checked ? links.set(id, link) : links.delete(id));
    const box = h("input", { type: "checkbox", checked: links.has(id), "data-key": `pick:${id}`, oninput });
    return h("li", h("label", box, h("span.title", title)), !plainLinks(card) && sortField(card, link, title));
  }
  const show = (matches, note) =>
    fill(list, [...links.values(), ...matches.filter((node) => !links.has(node.node_id))].map(row), note && h("li.muted", note));

  /** Resolves to the matches, unless the search has changed meanwhile. */
  async function search() {
    const q = input.value;
    const { nodes = [], total, message } = await lookUp("nodes", { q, limit: q ? MATCHES : 0 }).catch((error) => error);
    if (q !== input.value) return [];
    show(nodes.map(({ node_id, title }) => ({ node_id, title, incoming: false })), message ?? (total === 0 && "Nothing matches."));
    return nodes;
  }
  async function tickLoneMatch() {
    const matches = await search();
    if (matches.length === 1 && !links.has(matches[0].node_id)) list.querySelector("input:not(:checked)").click();
  }
  input.oninput = throttled(search);
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // It would submit the form.
    tickLoneMatch();
  };
  show([]);
  const titled = [...links.values()].map(async (link) => (link.title = (await lookUp("node", { node_id: link.node_id, limit: 0 })).title));
  Promise.allSettled(titled).then(() => input.value || show([]));
  return { ...noted(`Link to ${card.plural}`, input, [h("div.search", icon("search"), input), list]), read: () => [...links.values()] };
}
