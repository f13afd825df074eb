// A graph before and after its edits.

import { exact, rounded } from "../format.js";
import { h, svg } from "../ui/dom.js";
import { layout } from "./layout.js";

const [WIDTH, HEIGHT, MARGIN] = [480, 320, 44];
const [LETTER_WIDTH, LONGEST_NAME] = [9, 24];
const MOST_NODES = 1000;
/** More edits than this are drawn thin, and their ends go unnamed. */
const FEW_EDITS = 12;
/** An added edge is bowed, or it could run along others and through their nodes. */
const BEND = 0.12;
const KINDS = { add: "added", remove: "removed", reweight: "reweighted", negative: "negative weight" };

/**
 * Both drawings. After a few edits every node keeps its place; after many, each graph is laid out alone.
 * `nameOf(node, after)` names the edits' ends, the `marked` nodes and any that are `named`. An edge may have no weight.
 */
export function drawings({ original, counterfactual, edits }, nameOf, { marked = [], named = [], directed = false } = {}) {
  const [before, after] = [original.graph, counterfactual.graph];
  const n = Math.max(before.n, after.n);
  if (n > MOST_NODES) return [0, 1].map(() => h("p.blank.muted", "This graph is too large to draw."));
  const few = edits.length <= FEW_EDITS;
  const place = (n, edges) => fit(layout(n, edges));
  const shared = few && place(n, [...before.edges, ...after.edges]);
  return [before, after].map((graph) =>
    draw(graph, shared || place(graph.n, graph.edges), edits, (node) => nameOf(node, graph === after), { few, marked, named, directed }),
  );
}

export function legend({ original, counterfactual, edits }) {
  const negative = [original, counterfactual].some(({ graph }) => graph.edges.some(([, , weight]) => weight < 0));
  const kinds = new Set([...edits.map(({ action }) => action), ...(negative ? ["negative"] : [])]);
  const sample = (kind) => svg("svg.graph.few", { viewBox: "0 0 28 8", "aria-hidden": "true" }, svg(`path.${kind}`, { d: "M2 4H26" }));
  return h("p.legend", Object.entries(KINDS).map(([kind, text]) => kinds.has(kind) && h("span", sample(kind), text)));
}

function draw(graph, points, edits, nameOf, { few, marked, named, directed }) {
  const actions = new Map(edits.map(({ u, v, action }) => [`${u} ${v}`, action]));
  const touched = new Set([...marked, ...(few ? edits.flatMap(({ u, v }) => [u, v]) : [])]);
  const edges = graph.edges.map(([u, v, weight]) => {
    const action = actions.get(`${u} ${v}`);
    return { u, v, weight, action, ...course(points[u], points[v], few && action === "add" ? BEND : 0) };
  });
  const bands = edges.map(({ d, action }) => few && action && svg("path.band", { "data-action": action, d }));
  const lines = edges
    .sort((one, other) => Boolean(one.action) - Boolean(other.action))
    .map(({ u, v, d, weight, action }) =>
      svg(
        "path",
        { class: [action, weight < 0 && "negative"].filter(Boolean).join(" "), d },
        svg("title", `${nameOf(u)} – ${nameOf(v)}`, weight !== undefined && `, weight ${exact(weight)}`),
      ),
    );
  const arrows = directed && edges.map(({ u, v, middle, action }) => arrow(points[u], points[v], middle, action));
  const radius = graph.n > 60 ? 2.5 : 4.5;
  const dots = points.slice(0, graph.n).map(([cx, cy], node) =>
    svg("circle", { class: touched.has(node) && "touched", cx, cy, r: radius + touched.has(node) }, svg("title", nameOf(node))),
  );
  const names = [...new Set([...touched, ...named])]
    .filter((node) => node < graph.n)
    .map((node) => caption(nameOf(node), clearing(node, points, [...graph.edges, ...edits.map(({ u, v }) => [u, v])])));
  const weights = edges
    .filter(({ weight, action }) => few && action && weight !== undefined && (weight !== 1 || action === "reweight"))
    .map(({ middle, weight }) => caption(rounded(weight), middle, "weight"));
  const label = `A graph of ${graph.n} nodes and ${graph.edges.length} edges`;
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label };
  return svg(few ? "svg.graph.few" : "svg.graph", attributes, bands, lines, arrows, dots, weights, names);
}

/** An arrowhead at an edge's `middle`. */
function arrow(from, to, { x, y }, action) {
  const turn = (180 / Math.PI) * Math.atan2(to[1] - from[1], to[0] - from[0]);
  return svg("path.arrow", { "data-action": action, d: "M-3-4L3 0l-6 4", transform: `translate(${x} ${y}) rotate(${turn})` });
}

/** An edge's path `d`, and its `middle`. That lies aside by `bend` times the edge's length. */
function course(from, to, bend) {
  if (from === to) return { d: `M${from}c-22-26 22-26 0 0`, middle: { x: from[0], y: from[1] - 26 } };
  const aside = (times) => [(from[0] + to[0]) / 2 + times * (to[1] - from[1]), (from[1] + to[1]) / 2 - times * (to[0] - from[0])];
  const [x, y] = aside(bend);
  return { d: `M${from}Q${aside(2 * bend)} ${to}`, middle: { x, y } };
}

/** Text beside a point, on the `side` given (−1 is left), and moved as far as it must be to lie within the picture. */
function caption(text, { x, y, side = 0 }, kind) {
  const shown = text.length > LONGEST_NAME ? `${text.slice(0, LONGEST_NAME - 1)}…` : text;
  const half = (shown.length * LETTER_WIDTH) / 2;
  return svg("text", { class: kind, x: Math.min(Math.max(x + side * half, half + 4), WIDTH - half - 4), y }, shown);
}

/** The place for a node's name: in the widest gap between its edges. */
function clearing(node, points, edges) {
  const [x, y] = points[node];
  const angles = edges
    .filter(([u, v]) => u !== v && (u === node || v === node))
    .map(([u, v]) => points[u + v - node])
    .map((end) => Math.atan2(end[1] - y, end[0] - x))
    .sort((one, other) => one - other);
  const gaps = angles.map((from, place) => ({ from, width: (angles[place + 1] ?? angles[0] + 2 * Math.PI) - from }));
  const { from, width } = gaps.reduce((best, gap) => (gap.width > best.width ? gap : best), { from: Math.PI / 2, width: 0 });
  const [dx, dy] = [Math.cos(from + width / 2), Math.sin(from + width / 2)];
  return { x: x + 11 * dx, y: y + 15 * dy, side: Math.abs(dx) < 0.5 ? 0 : Math.sign(dx) };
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
