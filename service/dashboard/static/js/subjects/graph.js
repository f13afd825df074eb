// The page of a model of whole graphs.

import { get } from "../api.js";
import { withBrowser } from "../browser.js";
import { capital, count } from "../format.js";
import { openFirst } from "../node/page.js";
import { heading } from "../ui/content.js";
import { h } from "../ui/dom.js";
import { subjectView } from "./view.js";

export function wholeGraphPage(card, scope) {
  const titleOf = (id) => `${capital(card.noun)} ${id}`;

  async function search(parameters, signal) {
    const { total, graphs } = await get("graphs", parameters, signal);
    return { total, items: graphs.map((graph) => ({ ...graph, id: graph.graph_id, title: titleOf(graph.graph_id), note: count(graph.nodes, "node") })) };
  }
  return withBrowser(card, scope, {
    key: "graph",
    hint: "Search by id",
    search,
    first: (signal) => openFirst(card, "graph", () => search({ model: card.model }, signal)),
    show: (graph_id, signal) => h("div.stack", heading(titleOf(graph_id), titleOf(graph_id)), subjectView(card, { graph_id }, signal)),
  });
}
