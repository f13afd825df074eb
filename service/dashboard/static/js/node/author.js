// The page for an author's token: their own nodes, and nothing of any other.

import { chosenItem, itemList } from "../browser.js";
import { h } from "../ui/dom.js";
import { blank } from "../ui/live.js";
import { openFirst, searchNodes, showNode } from "./page.js";

/** The most nodes that a token names. */
const MOST = 1000;

export async function authorPage(card, scope) {
  const own = await searchNodes(card, { model: card.model, limit: MOST }, scope);
  if (!own.total) return h("main.single", blank(`You have no ${card.noun} here yet`, "One that was just submitted may take a few seconds to appear."));
  const first = () => openFirst(card, "node", () => own);
  const list = own.total > 1 && h("nav.own", { "aria-label": `Your ${card.plural}` }, itemList(card, "node", own.items, scope));
  return h("main.stack", list, chosenItem(scope, { key: "node", first, show: (id, signal) => showNode(card, id, signal) }));
}
