// The page of a stored graph: which edits would give it the other class.

import { get, post } from "../api.js";
import { withBrowser } from "../browser.js";
import { count } from "../format.js";
import { read, readNumber, update, watch } from "../state.js";
import { heading } from "../ui/content.js";
import { select, slider } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { graphAnswer } from "./answer.js";

const K = { min: 1, max: 100, step: 1 };
const PULL = { min: 0, max: 1, step: 0.05 };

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
    show: (id, signal) => showGraph(card, id, signal),
  });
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
  return h(
    "div.stack",
    heading(title, title, size({ nodes: graph.n, edges: graph.edges.length })),
    h(
      "div.card.question",
      verifySwitch(card, verify, scope),
      slider(scope, "k", "Candidates (k)", K, k),
      slider(scope, "pull", "Pulling factor", PULL, pull),
    ),
    live(scope, wanted, async (query, signal) => graphAnswer(card, query, await post("dynamic/counterfactual", query, signal))),
  );
}

function verifySwitch(card, verify, scope) {
  const onchange = () => update({ verify: box.checked ? null : "no" });
  const box = h("input", { type: "checkbox", disabled: !card.can_verify, onchange });
  watch(scope, verify, (on) => (box.checked = on));
  const hint = card.can_verify ? "and shrink the answer to a few edits" : "This model's oracle is not stored";
  return h("label.switch", box, h("span", "Verify with the oracle", h("span.muted", hint)));
}
