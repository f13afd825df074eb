// A draft as it was sent, which the address holds, and as it is being written, which the tab holds.

import { Problem } from "../api.js";
import { featureOf } from "./features.js";
import { editsLinks } from "./question.js";

const keyOf = (sent = "") => `counterflow-unsent:${sent}`;

/** What the form holds: the edits made to the draft `sent`, or else that. Either may be undefined. */
export const unsent = (sent) => sessionStorage.getItem(keyOf(sent)) ?? sent;

export function keepUnsent(sent, json) {
  if (json === sent) sessionStorage.removeItem(keyOf(sent));
  else sessionStorage.setItem(keyOf(sent), json);
}

/** `of` is the model whose nodes the links name. */
export function parse(json = "{}") {
  try {
    const { title = "", abstract = "", features = {}, links = [], of } = JSON.parse(json);
    return { title: String(title), abstract: String(abstract), features: { ...features }, links: [...new Set(links)].map(String), of };
  } catch {
    throw new Problem(422, "The draft in this address is incomplete. It may have been cut short when it was copied.", { draft: null });
  }
}

/** The part of a draft that this model can read. The rest is kept for the model that it was written for. */
export function readable(card, { title, abstract, features, links, of = card.name }) {
  return {
    title: card.reads_text ? title : "",
    abstract: card.reads_text ? abstract : "",
    features: Object.fromEntries(Object.entries(features).filter(([name]) => featureOf(card, name))),
    links: of === card.name && editsLinks(card) ? links : [],
  };
}

/** `draft`, with `part` in place of what is `readable`. */
export function revised(card, draft, part) {
  const foreign = Object.entries(draft.features).filter(([name]) => !featureOf(card, name));
  const linksStay = !part.links.length && (draft.of ?? card.name) !== card.name;
  return {
    ...draft,
    ...(card.reads_text && { title: part.title, abstract: part.abstract }),
    features: { ...Object.fromEntries(foreign), ...part.features },
    ...(!linksStay && { links: part.links, of: card.name }),
  };
}
