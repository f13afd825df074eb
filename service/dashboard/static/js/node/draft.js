// The page of a draft: a node that is not in the graph.

import { get, post, Problem } from "../api.js";
import { count, nounOf } from "../format.js";
import { read } from "../state.js";
import { h } from "../ui/dom.js";
import { blank, live } from "../ui/live.js";
import { draftForm } from "./draft-form.js";
import { neighbourhood } from "./neighbours.js";
import { workspace } from "./workspace.js";

const UNKNOWN_SHOWN = 20;

export function draftPage(card, scope) {
  document.title = "Draft · Counterflow";
  return live(scope, () => read("draft"), async (json, signal) => {
    const draft = parse(json);
    const lookUp = (node_id) => get("node", { model: card.model, node_id, limit: 0 }, signal);
    const links = await Promise.all(draft.links.map(lookUp));
    const invitation = `Describe a ${nounOf(card)} that the model has never seen, and see what would change its class.`;
    const result = json
      ? live(signal, () => null, (_, signal) => explain(card, draft, links, signal))
      : blank("Try your own draft", `${invitation} The server does not keep it.`);
    const form = draftForm(card, draft, links, signal);
    const main = h("main", { tabindex: -1 }, result);
    if (json) requestAnimationFrame(() => reveal(main));
    return h("div.split.drafting", h("aside.side", { "aria-label": "Draft" }, form), main);
  });
}

/** On a phone, the answer stands below the form. */
function reveal(main) {
  main.focus({ preventScroll: true });
  main.scrollIntoView();
}

function parse(json = "{}") {
  try {
    const { title = "", abstract = "", features = {}, links = [] } = JSON.parse(json);
    return { title: String(title), abstract: String(abstract), features: { ...features }, links: [...new Set(links)] };
  } catch {
    throw new Problem(422, "The draft in this address is incomplete. It may have been cut short when it was copied.");
  }
}

async function explain(card, { title, abstract, features }, links, scope) {
  const text = [title, abstract].filter(Boolean).join("\n") || undefined;
  const request = { draft: { text, features, links: links.map((node) => node.node_id) } };
  const { predicted_class, unknown_words, assumed_features } = await post("classify", { model: card.model, ...request }, scope);
  const assumed = Object.entries(assumed_features);
  const subject = {
    request,
    title: title || "Untitled draft",
    text,
    spans: spansOf(card, text ?? ""),
    values: new Map([...assumed, ...Object.entries(features)]),
    valuesNote: assumed.length > 0 && h("span.muted", `${count(assumed.length, "typical value")} assumed`),
    footnote: unknown_words.length > 0 && unknownNote(unknown_words),
    notes: ["A draft, not in the graph", count(links.length, "link")],
    neighbours: neighbourhood(card, predicted_class, links),
  };
  return workspace(card, subject, scope);
}

function unknownNote(words) {
  const listed = words.slice(0, UNKNOWN_SHOWN).join(", ") + (words.length > UNKNOWN_SHOWN ? ", …" : ".");
  return h("p.footnote", `The model ignores ${count(words.length, "word")} that it does not know: ${listed}`);
}

/** Where each word feature stands, in code points. The service gives spans for stored nodes only. */
function spansOf(card, text) {
  const plain = new Set(card.features.filter(({ word }) => !word).map(({ name }) => name));
  const spans = new Map();
  let start = 0;
  for (const piece of text.split(/([\p{L}\p{N}\p{M}_]+)/u)) {
    const end = start + [...piece].length;
    const word = piece.normalize("NFKC").toLowerCase();
    const feature = plain.has(word) ? `word:${word}` : word;
    if (!spans.has(feature)) spans.set(feature, []);
    spans.get(feature).push([start, end]);
    start = end;
  }
  return spans;
}
