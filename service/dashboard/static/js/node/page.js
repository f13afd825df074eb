// The page of a node in the graph.

import { get, Problem } from "../api.js";
import { withBrowser } from "../browser.js";
import { capital, nounOf, titleOf } from "../format.js";
import { classOf, classTag } from "../ui/classes.js";
import { degreeOf } from "./links.js";
import { classifier } from "./question.js";
import { workspace } from "./workspace.js";

export function nodePage(card, scope) {
  return withBrowser(card, scope, {
    key: "node",
    hint: "Search by title or id",
    parameters: () => ({ classifier: classifier(card).name }),
    search: (parameters, signal) => searchNodes(card, parameters, signal),
    first: (signal) => firstNode(card, signal),
    show: (id, signal) => showNode(card, id, signal),
  });
}

/** One that has something to gain, where the profile says what people want. */
async function firstNode(card, signal) {
  const { nodes } = await get("nodes", { model: card.model, classifier: classifier(card).name }, signal);
  if (!nodes.length) throw new Problem(404, `You have no ${nounOf(card)} here.`);
  return (nodes.find((node) => classOf(card, node) !== card.profile?.desired) ?? nodes[0]).node_id;
}

async function searchNodes(card, parameters, signal) {
  const { total, nodes } = await get("nodes", parameters, signal);
  const items = nodes.map((node) => ({
    ...node,
    id: node.node_id,
    title: titleOf(card, node),
    note: degreeOf(card, node.degree),
  }));
  return { total, items };
}

async function showNode(card, node_id, scope) {
  const lookUp = (parameters, signal) => get("node", { model: card.model, node_id, ...parameters }, signal);
  const node = await lookUp({ limit: 0 }, scope);
  const subject = {
    request: { node_id },
    title: titleOf(card, node),
    text: node.text,
    spans: new Map(Object.entries(node.spans)),
    values: new Map([...Object.entries(node.features), ...node.missing.map((name) => [name, null])]),
    notes: [
      node.title && `${capital(nounOf(card))} ${node_id}`,
      card.task === "classes" && (node.label === null ? "No label in the data" : ["Labelled ", classTag(card, node.label)]),
      degreeOf(card, node.degree),
    ],
    degree: node.degree,
    neighbours: async (parameters, signal) => (await lookUp(parameters, signal)).neighbours,
  };
  return workspace(card, subject, scope);
}
