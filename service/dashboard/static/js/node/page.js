// The page of a node in the graph.

import { get } from "../api.js";
import { withBrowser } from "../browser.js";
import { capital, count, nounOf, titleOf } from "../format.js";
import { readIndex } from "../state.js";
import { classTag } from "../ui/classes.js";
import { pager } from "../ui/controls.js";
import { live } from "../ui/live.js";
import { neighbourhood } from "./neighbours.js";
import { workspace } from "./workspace.js";

const NEIGHBOURS = 30;

export function nodePage(card, scope) {
  return withBrowser(card, scope, {
    key: "node",
    hint: "Search by title or id",
    search: (parameters, signal) => searchNodes(card, parameters, signal),
    show: (id, signal) => showNode(card, id, signal),
  });
}

async function searchNodes(card, parameters, signal) {
  const { total, nodes } = await get("nodes", parameters, signal);
  const items = nodes.map((node) => ({
    id: node.node_id,
    title: titleOf(card, node),
    note: count(node.degree, "link"),
    predicted_class: node.predicted_class,
  }));
  return { total, items };
}

async function showNode(card, node_id, scope) {
  const lookUp = (offset, signal) => get("node", { model: card.model, node_id, limit: NEIGHBOURS, offset }, signal);
  const node = await lookUp(0, scope);
  const neighbours = live(scope, () => readIndex("links"), async (page, signal) => {
    const { neighbours } = page ? await lookUp(page * NEIGHBOURS, signal) : node;
    return [
      neighbourhood(card, node.predicted_class, neighbours),
      node.degree > NEIGHBOURS && pager("links", NEIGHBOURS, node.degree, count(node.degree, "link")),
    ];
  });
  const subject = {
    request: { node_id },
    title: titleOf(card, node),
    text: node.text,
    spans: new Map(Object.entries(node.spans)),
    values: new Map(Object.entries(node.features)),
    notes: [
      node.title && `${capital(nounOf(card))} ${node_id}`,
      node.label === null ? "No label in the data" : ["Labelled ", classTag(card, node.label)],
      count(node.degree, "link"),
    ],
    neighbours,
  };
  return workspace(card, subject, scope);
}
