// The page of a draft: a node that is not in the graph.

import { get, post } from "../api.js";
import { count, nounOf } from "../format.js";
import { choiceOf, read, settle, visit } from "../state.js";
import { h } from "../ui/dom.js";
import { blank, live } from "../ui/live.js";
import { draftForm } from "./draft-form.js";
import { keepUnsent, parse, readable, revised, unsent } from "./draft-store.js";
import { asking, target } from "./question.js";
import { workspace } from "./workspace.js";

const UNKNOWN_SHOWN = 20;

export function draftPage(card, scope) {
  document.title = "Draft · Counterflow";
  let submissions = 0; // The same draft is asked about again, in case the server failed.

  return live(scope, () => [read("draft"), submissions], ([sent], signal) => {
    const written = parse(unsent(sent));
    const json = (part) => JSON.stringify(revised(card, written, part));
    const stale = h("p.notice.warn", { hidden: !sent || unsent(sent) === sent }, "The form has changed since this answer. Explain the draft again.");
    function onEdit(part) {
      keepUnsent(sent, json(part));
      stale.hidden = !sent || json(part) === sent;
    }
    function onSubmit(part) {
      keepUnsent(sent, sent ?? json(part)); // Back then leads to the earlier draft, or to this one unsent.
      submissions++;
      visit({ draft: json(part) });
    }
    const form = draftForm(card, readable(card, written), { onEdit, onSubmit }, signal);
    const draft = readable(card, parse(sent));
    const asked = sent && (!card.reads_text || draft.abstract);
    const invitation = `Describe a ${nounOf(card)} that the model has never seen, and see what would change its ${card.task === "value" ? "value" : "class"}.`;
    const result = asked
      ? [stale, live(signal, () => null, (_, signal) => explain(card, draft, form, signal))]
      : blank("Try your own draft", `${invitation} The server does not keep it.`);
    const main = h("main.stack", { tabindex: -1 }, result);
    if (asked) requestAnimationFrame(() => reveal(main));
    return h("div.split.drafting", h("aside.side", { "aria-label": "Draft" }, form.element), main);
  });
}

/** On a phone, the answer stands below the form. */
function reveal(main) {
  main.focus({ preventScroll: true });
  main.scrollIntoView();
}

async function explain(card, { title, abstract, features, links }, form, scope) {
  const text = [title.trim(), abstract.trim()].filter(Boolean).join("\n") || undefined;
  const request = { draft: { text, features, links } };
  let reading;
  try {
    reading = await post("classify", { ...asking(card), ...request }, scope);
  } catch (error) {
    if (![404, 413, 422].includes(error.status) || error.code === "unknown_model") throw error;
    const input = form.refuse(error);
    const back = h("button", { onclick: () => input.focus() }, "Go to the field");
    return Object.assign(blank("The draft was refused", error.message, back), { role: "alert" });
  }
  form.annotate(reading);
  // A draft that follows the advice has another runner-up, so the target is written down.
  if (card.task !== "value") settle(choiceOf("target", card.classes, target(card, reading)));
  const assumed = new Map(Object.entries(reading.assumed_features));
  const workedOut = Object.entries(card.profile?.features ?? {}).filter(([, { formula }]) => formula).map(([name, { formula }]) => [name, `= ${formula}`]);
  const lookUp = (node_id, classifier, signal) => get("node", { model: card.model, node_id, classifier, limit: 0 }, signal);
  const subject = {
    request,
    title: title.trim() || "Untitled draft",
    text,
    spans: spansOf(card, text ?? ""),
    values: new Map([...workedOut, ...assumed, ...Object.entries(features)]),
    assumed,
    footnote: reading.unknown_words.length > 0 && unknownNote(reading.unknown_words),
    notes: ["A draft, not in the graph", count(links.length, "link")],
    degree: links.length,
    links,
    neighbours: ({ classifier, limit, offset }, signal) => Promise.all(links.slice(offset, offset + limit).map((id) => lookUp(id, classifier, signal))),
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
