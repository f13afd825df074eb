// The page of a stored graph: which edits would give it the other class.

import { get, post } from "../api.js";
import { withBrowser } from "../browser.js";
import { count } from "../format.js";
import { read, readNumber, settle } from "../state.js";
import { heading } from "../ui/content.js";
import { select, slider, toggle } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { graphAnswer } from "./answer.js";

const K = { min: 1, max: 100, step: 1 };
const PULL = { min: 0, max: 1, step: 0.05 };
const LEGIBLE_EDGES = 12;

const k = () => Math.round(readNumber("k", K.min, K.max) ?? 10);
const pull = () => readNumber("pull", PULL.min, PULL.max) ?? 0.5;
const size = ({ nodes, edges }) => `${count(nodes, "node")}, ${count(edges, "edge")}`;

export function graphPage(card, scope) {
  const snapshots = [["", "All snapshots"], ...card.snapshots.map(({ name }) => [name, name])];
  return withBrowser(card, scope, {
    key: "graph",
    hint: "Search by id",
    filters: select(scope, "snapshot", "Snapshot", snapshots),
    parameters: () => ({ snapshot: read("snapshot") }),
    search: searchGraphs,
    first: async (signal) => settle({ graph: await firstGraph(card, signal) }),
    show: (id, signal) => showGraph(card, id, signal),
  });
}

/** Of the latest graphs, the one whose size is nearest to what a drawing shows well. */
async function firstGraph(card, signal) {
  const { graphs } = await get("dynamic/graphs", { model: card.model, limit: 200 }, signal);
  const misfit = ({ edges }) => Math.abs(edges - LEGIBLE_EDGES);
  return graphs.reduce((best, graph) => (misfit(graph) < misfit(best) ? graph : best)).graph_id;
}

async function searchGraphs(parameters, signal) {
  const { total, graphs } = await get("dynamic/graphs", parameters, signal);
  const items = graphs.map((graph) => ({
    id: graph.graph_id,
    title: `Graph ${graph.graph_id}`,
    note: size(graph),
    predicted_class: graph.predicted_class,
  }));
  return { total, items };
}

async function showGraph(card, id, scope) {
  const { graph_id, graph } = await post("dynamic/classify", { model: card.model, graph_id: id }, scope);
  const verify = () => card.can_verify && read("verify") !== "no";
  const wanted = () => ({ model: card.model, graph_id, k: k(), pulling_factor: pull(), verify: verify() });
  const title = `Graph ${graph_id}`;
  const hint = card.can_verify ? "Ask the classifier being explained, and shrink the answer" : "This model's oracle is not stored";
  return h(
    "div.stack",
    heading(title, title, size({ nodes: graph.n, edges: graph.edges.length })),
    h(
      "div.card.question.later",
      toggle(scope, "verify", "no", ["Verify with the oracle", h("span.muted", hint)], verify, !card.can_verify),
      slider(scope, "k", "Candidates (k)", K, k, "How many stored graphs to consider as examples."),
      slider(scope, "pull", "Pulling factor", PULL, pull, "0 looks among the other class's most typical graphs, and 1 near this one."),
    ),
    live(scope, wanted, async (query, signal) => graphAnswer(card, query, await post("dynamic/counterfactual", query, signal))),
  );
}
