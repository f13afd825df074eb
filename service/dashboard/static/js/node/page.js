// The page of a node in the graph.

import { get, Problem } from "../api.js";
import { withBrowser } from "../browser.js";
import { capital, titleOf } from "../format.js";
import { token } from "../key.js";
import { read, settle } from "../state.js";
import { classOf, classTag } from "../ui/classes.js";
import { link } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { blank } from "../ui/live.js";
import { degreeOf } from "./links.js";
import { classifier, target } from "./question.js";
import { workspace } from "./workspace.js";

export function nodePage(card, scope) {
  const search = (parameters, signal) => searchNodes(card, parameters, signal);
  const parameters = () => ({ classifier: classifier(card).name });
  return withBrowser(card, scope, {
    key: "node",
    hint: "Search by title or id",
    parameters,
    search,
    first: (signal) => openFirst(card, "node", () => search({ model: card.model, ...parameters() }, signal)),
    show: (id, signal) => showNode(card, id, signal),
  });
}

/** Settle on an item that has something to gain. Where nobody has said what a gain is, ask that first. */
export async function openFirst(card, key, search) {
  if (card.task !== "value" && target(card) === undefined && read("target") !== "") return askForOutcome(card);
  const { items } = await search();
  if (!items.length) throw new Problem(404, `There is no ${card.noun} to show.`);
  settle({ [key]: (items.find((item) => classOf(card, item) !== target(card)) ?? items[0]).id });
}

function askForOutcome(card) {
  const choice = (name, content) => Object.assign(link({ target: name }, content), { className: "button" });
  const choices = h("div.actions.choices", card.classes.map((name) => choice(name, classTag(card, name))), choice("", "None in particular"));
  return blank("Which outcome do people want?", "This model does not say. Answers will show what would lead to it.", choices);
}

export async function searchNodes(card, parameters, signal) {
  const { total, nodes } = await get("nodes", parameters, signal);
  const items = nodes.map((node) => ({ ...node, id: node.node_id, title: titleOf(card, node), note: token() ? "as the model predicts" : degreeOf(card, node.degree) }));
  return { total, items };
}

export async function showNode(card, node_id, scope) {
  const lookUp = (parameters, signal) => get("node", { model: card.model, node_id, ...parameters }, signal);
  const node = await lookUp({ limit: 0 }, scope);
  const labelled = card.task === "classes" && (node.label === null ? "No label in the data" : ["Labelled ", classTag(card, node.label)]);
  const subject = {
    request: { node_id },
    title: titleOf(card, node),
    text: node.text,
    spans: new Map(Object.entries(node.spans)),
    values: new Map([...Object.entries(node.features), ...node.missing.map((name) => [name, null])]),
    notes: [node.title && `${capital(card.noun)} ${node_id}`, ...(token() ? [] : [labelled, degreeOf(card, node.degree)])],
    degree: node.degree,
    around: lookUp,
  };
  return workspace(card, subject, scope);
}
