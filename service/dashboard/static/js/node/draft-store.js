// A draft as it was sent, and as it is being written. The tab holds both, so that the browser's history holds neither.
// The address has a sent draft's random id. Only a link that was made for sharing has the draft itself.

import { Problem } from "../api.js";
import { keep, recall } from "../tab.js";
import { featureOf } from "./features.js";
import { plainLinks } from "./links.js";
import { classifier } from "./question.js";

const ID = /^tab-\d+$/;

/** Keep a draft in the tab, and return its id for the address. */
export function keepSent(json) {
  const id = recall(["id", json]) ?? `tab-${crypto.getRandomValues(new BigUint64Array(1))[0]}`;
  keep(["id", json], id);
  keep(["sent", id], json);
  return id;
}

/** The draft that the address names or holds, if any. */
export function sentDraft(named) {
  if (!ID.test(named)) return named;
  const json = recall(["sent", named]);
  if (json !== undefined) return json;
  throw new Problem(422, "This draft was kept only in the tab where it was written. To pass one on, press “Share this draft” there.", { remedy: { draft: null } });
}

const keyOf = (card, sent) => ["unsent", card.name, sent];

/** What the form holds: the edits made to the draft `sent`, or else that. Either may be undefined. */
export const unsent = (card, sent) => recall(keyOf(card, sent)) ?? sent;

export const keepUnsent = (card, sent, json) => keep(keyOf(card, sent), json === sent ? undefined : json);

/** Whether the form can link a draft. Its search finds only nodes of the type that the model scores. */
export const takesLinks = (card) => classifier(card).link_edits && card.node_type === null;

/** The part of a draft that the model can read. Each link is a `node_id`, whether it is `incoming`, and any `type`. */
export function parse(card, json = "{}") {
  try {
    const { title = "", abstract = "", features = {}, links = [] } = JSON.parse(json);
    const listed = links.map((link) => (Array.isArray(link) ? link : [link])).map(([id, incoming = false, type]) => ({ node_id: String(id), incoming, type }));
    return {
      title: card.reads_text ? String(title) : "",
      abstract: card.reads_text ? String(abstract) : "",
      features: Object.fromEntries(Object.entries(features).filter(([name]) => featureOf(card, name))),
      links: takesLinks(card) ? [...new Map(listed.map((link) => [link.node_id, link])).values()] : [],
    };
  } catch {
    throw new Problem(422, "The draft in this address is incomplete. It may have been cut short when it was copied.", { remedy: { draft: null } });
  }
}

export function written(card, draft) {
  const brief = ({ node_id, incoming, type }) => (plainLinks(card) ? node_id : [node_id, incoming, type]);
  return JSON.stringify({ ...draft, links: draft.links.map(brief) });
}

/** Whether there is nothing in it for the model to judge. */
export const isEmpty = (card, { abstract, features }) => (card.reads_text ? !abstract.trim() : !Object.keys(features).length);
