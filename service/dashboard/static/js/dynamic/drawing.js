// A graph before and after its edits.

import { exact } from "../format.js";
import { h, svg } from "../ui/dom.js";
import { layout } from "./layout.js";

const [WIDTH, HEIGHT, MARGIN] = [480, 330, 24];
const MOST_NODES = 1000;
/** More edits than this are drawn thin, and their ends go unnamed. */
const FEW_EDITS = 12;
const KINDS = { add: "added", remove: "removed", reweight: "reweighted", negative: "negative weight" };

/** Both drawings. After a few edits every node keeps its place; after many, each graph is laid out alone. */
export function drawings({ original, counterfactual, edits }, nameOf) {
  const [before, after] = [original.graph, counterfactual.graph];
  const n = Math.max(before.n, after.n);
  if (n > MOST_NODES) return [0, 1].map(() => h("p.blank.muted", "This graph is too large to draw."));
  const few = edits.length <= FEW_EDITS;
  const place = (n, edges) => fit(layout(n, edges));
  const shared = few && place(n, [...before.edges, ...after.edges]);
  return [before, after].map((graph) => draw(graph, shared || place(graph.n, graph.edges), edits, few, nameOf));
}

export function legend({ original, counterfactual, edits }) {
  const negative = [original, counterfactual].some(({ graph }) => graph.edges.some(([, , weight]) => weight < 0));
  const kinds = new Set([...edits.map(({ action }) => action), ...(negative ? ["negative"] : [])]);
  const sample = (kind) => svg("svg.graph.few", { viewBox: "0 0 28 8", "aria-hidden": "true" }, svg(`path.${kind}`, { d: "M2 4H26" }));
  return h("p.legend", Object.entries(KINDS).map(([kind, text]) => kinds.has(kind) && h("span", sample(kind), text)));
}

function draw(graph, points, edits, few, nameOf) {
  const actions = new Map(edits.map(({ u, v, action }) => [`${u} ${v}`, action]));
  const touched = new Set(few ? edits.flatMap(({ u, v }) => [u, v]) : []);
  const lines = graph.edges
    .map(([u, v, weight]) => ({ u, v, weight, action: actions.get(`${u} ${v}`) }))
    .sort((one, other) => Boolean(one.action) - Boolean(other.action))
    .map(({ u, v, weight, action }) =>
      svg(
        "path",
        { class: action ?? (weight < 0 && "negative"), d: `M${points[u]}${u === v ? "c-22-26 22-26 0 0" : `L${points[v]}`}` },
        svg("title", `${nameOf(u)} – ${nameOf(v)}, weight ${exact(weight)}`),
      ),
    );
  const radius = graph.n > 60 ? 2.5 : 4.5;
  const dots = points.slice(0, graph.n).map(([cx, cy], node) =>
    svg("circle", { class: touched.has(node) && "touched", cx, cy, r: radius + touched.has(node) }, svg("title", nameOf(node))),
  );
  const names = [...touched]
    .filter((node) => node < graph.n)
    .map((node) => svg("text", { x: points[node][0], y: points[node][1] - 10 }, nameOf(node)));
  const label = `A graph of ${graph.n} nodes and ${graph.edges.length} edges`;
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label };
  return svg(few ? "svg.graph.few" : "svg.graph", attributes, lines, dots, names);
}

/** Stretch points to fill the picture. */
function fit(points) {
  const axes = [WIDTH, HEIGHT].map((extent, axis) => {
    const values = points.map((point) => point[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (value) => extent / 2 + ((value - (low + high) / 2) * (extent - 2 * MARGIN)) / Math.max(high - low, 1);
  });
  return points.map((point) => point.map((value, axis) => axes[axis](value)));
}
