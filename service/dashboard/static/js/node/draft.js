// The page of a draft: a node that is not in the graph.

import { get, post } from "../api.js";
import { copyInto } from "../export.js";
import { count } from "../format.js";
import { token } from "../key.js";
import { read, shareable, visit } from "../state.js";
import { h } from "../ui/dom.js";
import { blank, live, technicalNote } from "../ui/live.js";
import { draftForm } from "./draft-form.js";
import { isEmpty, keepSent, keepUnsent, parse, sentDraft, unsent, written } from "./draft-store.js";
import { plainLinks } from "./links.js";
import { asking } from "./question.js";
import { spansOf } from "./text.js";
import { workspace } from "./workspace.js";

export function draftPage(card, scope) {
  document.title = "Draft · Counterflow";
  let submissions = 0; // The same draft is asked about again, in case the server failed.

  return live(scope, () => [read("draft"), submissions], ([named], signal) => {
    const sent = sentDraft(named);
    const draft = parse(card, sent);
    const stale = h("p.notice.warn", { hidden: unsent(card, sent) === sent }, "The form has changed since this answer. Explain the draft again.");
    function onEdit(edited) {
      const same = sent && written(card, edited) === written(card, draft);
      keepUnsent(card, sent, same ? sent : written(card, edited));
      stale.hidden = same;
    }
    function onSubmit(edited) {
      keepUnsent(card, sent, sent ?? written(card, edited)); // Back then leads to the earlier draft, or to this one unsent.
      submissions++;
      visit({ draft: keepSent(written(card, edited)) });
    }
    function onClear() {
      keepUnsent(card, undefined, undefined);
      submissions++;
      visit({ draft: null });
    }
    const form = draftForm(card, parse(card, unsent(card, sent)), { onEdit, onSubmit, onClear }, signal);
    const asked = !isEmpty(card, draft);
    const invitation = `Describe a new ${card.noun}, and see what would change the model's ${card.task === "value" ? "value" : "decision"}.`;
    const result = asked
      ? [stale, live(signal, () => null, (_, signal) => explain(card, draft, form, signal)), !token() && sharing(sent)]
      : blank("Try your own draft", `${invitation} The server does not keep it.`);
    const main = h("main.stack", { tabindex: -1 }, result);
    if (asked) requestAnimationFrame(() => reveal(main));
    return h("div.split.drafting", h("aside.side", { "aria-label": "Draft" }, form.element), main);
  });
}

function sharing(sent) {
  const shown = h("div.command");
  const share = h("button.quiet", { onclick: () => copyInto(shown, shareable({ draft: sent }), "link") }, "Share this draft");
  return h("div.export", share, h("span.muted", "The link holds the whole draft, so anyone who has it can read it."), shown);
}

/** On a phone, the answer stands below the form. */
function reveal(main) {
  main.focus({ preventScroll: true });
  main.scrollIntoView();
}

/** A draft's link as a request names it, with null for the draft's own end. */
const linkOf = (card, { node_id, incoming, type }) => ({
  source: incoming ? node_id : null,
  target: incoming ? null : node_id,
  type: type ?? undefined,
  directed: card.directed,
});

function requestOf(card, text, { features, links }) {
  if (plainLinks(card)) return { draft: { text, features, links: links.map(({ node_id }) => node_id) } };
  return { draft: { text, features }, link_changes: links.map((link) => ({ ...linkOf(card, link), action: "add" })) };
}

async function explain(card, draft, form, scope) {
  const { title, abstract, features, links } = draft;
  const text = [title.trim(), abstract.trim()].filter(Boolean).join("\n") || undefined;
  const request = requestOf(card, text, draft);
  let reading;
  try {
    reading = await post("classify", { ...asking(card), ...request, wording: true }, scope);
  } catch (error) {
    if (![404, 413, 422].includes(error.status) || error.code === "unknown_model") throw error;
    const input = form.refuse(error);
    const back = h("button", { onclick: () => input.focus() }, "Go to the field");
    return Object.assign(blank("The draft was refused", error.message, back, technicalNote(error)), { role: "alert" });
  }
  form.annotate(reading.wording.warnings);
  const assumed = new Map(Object.entries(reading.assumed_features));
  const workedOut = Object.entries(card.profile?.features ?? {}).filter(([, { formula }]) => formula).map(([name, { formula }]) => [name, `= ${formula}`]);

  async function around({ classifier, limit, offset = 0 }, signal) {
    const page = links.slice(offset, offset + limit);
    const neighbours = await Promise.all(page.map(({ node_id }) => get("node", { model: card.model, node_id, classifier, limit: 0 }, signal)));
    return { neighbours, links: page.map((link) => linkOf(card, link)) };
  }
  const subject = {
    request,
    title: title.trim() || "Untitled draft",
    text,
    spans: spansOf(card, text ?? ""),
    values: new Map([...workedOut, ...assumed, ...Object.entries(features)]),
    assumed,
    unknown: reading.unknown_words,
    notes: ["A draft, not in the graph", count(links.length, "link")],
    degree: links.length,
    around,
  };
  return workspace(card, subject, scope);
}
