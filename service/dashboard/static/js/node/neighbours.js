// A node among its neighbours: a drawing with the answer's link edits, the same as a list, and what links are worth.

import { post } from "../api.js";
import { count, percent, rounded, titleOf } from "../format.js";
import { include, readAll, readIndex, visit, watch } from "../state.js";
import { classOf, classTag, glyph, predictionOf, shape } from "../ui/classes.js";
import { section } from "../ui/content.js";
import { linkTo, pager } from "../ui/controls.js";
import { announce, fill, h, svg } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { cuts, degreeOf, linkKey, plainLinks, removal } from "./links.js";
import { classifier } from "./question.js";

const PAGE = 30;
const ONE_RING = 14;
/** The most link changes that a request takes. */
const MOST_CUTS = 1000;
/** By an edit's action: its tone and its word. */
const MARKS = { add: ["add", "add"], remove: ["drop", "remove"], set: ["change", "alter"] };

/** `base(removals)` is the body for /classify: with those links cut, or by default the state's. `onShow` holds the answer on show. */
export function neighbourhood(card, subject, base, onShow, scope) {
  const edits = () => onShow.get()?.edits.filter(({ action }) => action) ?? [];
  const centre = () => onShow.get()?.answer.original.predicted_class ?? null;
  const pages = live(scope, () => [readIndex("links"), classifier(card).name], async ([number, classifier], signal) => {
    const [picture, page] = [h("div.neighbours"), await subject.around({ classifier, limit: PAGE, offset: number * PAGE }, signal)];
    watch(signal, () => [readAll("without"), centre(), edits()], () => fill(picture, star(card, centre(), page, edits())));
    return [picture, subject.degree > PAGE && pager("links", PAGE, subject.degree, degreeOf(card, subject.degree))];
  });
  const effects = live(scope, () => base([]), async (whole, signal) => {
    if (!subject.degree) return h("p.muted", `This ${card.noun} has no links${classifier(card).hops === null ? "" : ", so the model judges it alone"}.`);
    if (!classifier(card).link_edits) return null;
    const prediction = await post("classify", whole, signal);
    const without = (removals, signal) => post("classify", base(removals), signal);
    return [share(card, subject, prediction, without, signal), live(signal, cuts, (removals, signal) => cutOff(card, prediction, removals, without, signal))];
  });
  effects.classList.add("effects");
  return section("Neighbours", card.task !== "value" && h("span.muted", "by predicted class"), pages, effects);
}

/** Such as "reject: 98.6% → 80.1%", and the class if that changes. */
function outcome(card, before, after) {
  if (card.task === "value") return [`the value goes from ${rounded(before.value)} to `, h("b", rounded(after.value)), "."];
  const [was, is] = [before.predicted_class, after.predicted_class];
  const figures = [classTag(card, was), ` goes from ${percent(before.probabilities[was])} to `, h("b", percent(after.probabilities[was]))];
  return [figures, is === was ? "." : [", and the model says ", classTag(card, is), "."]];
}

function share(card, subject, prediction, without, scope) {
  return live(scope, () => null, async (_, signal) => {
    const links = subject.degree <= MOST_CUTS && (await subject.around({ limit: MOST_CUTS }, signal)).links;
    if (!links || links.length > MOST_CUTS) return h("p.muted", "It has too many links to try it without them all.");
    const alone = await without(links.map(removal), signal);
    if (card.task === "value") return h("p.share", "With no links, ", outcome(card, prediction, alone));
    const points = 100 * (prediction.probabilities[prediction.predicted_class] - alone.probabilities[prediction.predicted_class]);
    const worth = `The neighbours ${points < 0 ? "take off" : "add"} ${Math.abs(points).toFixed(1)} points. `;
    return h("p.share", h("b", worth), "With no links, ", outcome(card, prediction, alone));
  });
}

async function cutOff(card, prediction, removals, without, signal) {
  if (!removals.length) return h("p.muted.cut-off", "Click a link, or its scissors, to see the prediction and the answer without it.");
  const result = h("span", `Without ${count(removals.length, "link")}, `, outcome(card, prediction, await without(removals, signal)));
  announce(result.textContent);
  return h("p.cut-off", result, " ", h("button.quiet", { onclick: () => visit({ without: null }) }, "Restore the links"));
}

function star(card, centreClass, { neighbours, links }, edits) {
  const ends = new Map(edits.map(({ other }) => [other.node_id, other]));
  for (const { node_id } of neighbours) ends.delete(node_id);
  const nodes = [...neighbours, ...ends.values()];
  if (!nodes.length) return [];
  const rank = (node) => card.classes.indexOf(classOf(card, node));
  const spokes = nodes.toSorted((one, other) => rank(one) - rank(other)).map((node, place) => {
    const angle = 2 * Math.PI * (place / nodes.length - 0.25);
    const radius = nodes.length > ONE_RING && place % 2 ? 50 : 70;
    const own = edits.filter(({ other }) => other.node_id === node.node_id);
    const joining = links.filter(({ source, target }) => source === node.node_id || target === node.node_id);
    return spoke(card, node, joining, own, radius * Math.cos(angle), radius * Math.sin(angle));
  });
  // The list offers all that the drawing does to keyboards and screen readers.
  const drawing = svg(
    "svg.star",
    { viewBox: "-80 -80 160 160", "aria-hidden": "true" },
    spokes.map(({ line }) => line),
    spokes.map(({ mark }) => mark),
    svg("circle.halo", { r: 15 }),
    svg("g", { transform: "scale(1.5)" }, shape(card, centreClass)),
  );
  return [drawing, h("ul", spokes.map(({ row }) => row))];
}

/** A link's type and direction, if it has either. */
const sortOf = ({ source, type, directed }, neighbour) => [type, directed && (source === neighbour ? "incoming" : "outgoing")].filter(Boolean).join(", ");

/** An arrowhead on the way from the centre to (x, y), or back. */
function arrow(x, y, incoming) {
  const [along, turn] = [incoming ? 0.4 : 0.75, (180 / Math.PI) * Math.atan2(y, x) + (incoming ? 180 : 0)];
  return svg("path.arrow", { d: "M-4-5L2 0l-6 5", transform: `translate(${along * x} ${along * y}) rotate(${turn})` });
}

/** One line stands for all `links` with `node`. Where its `edits` differ in kind, it is drawn as altered. */
function spoke(card, node, links, edits, x, y) {
  const [id, title, name] = [node.node_id, titleOf(card, node), classOf(card, node)];
  const action = edits.every((edit) => edit.action === edits[0].action) ? edits[0]?.action : "set";
  const keys = classifier(card).link_edits ? links.map(linkKey) : [];
  const cut = keys.some((key) => readAll("without").includes(key));
  // Each one-way link or edit gets an arrow, which points inwards if it leads from the neighbour.
  const ways = new Set([...links, ...edits].filter(({ directed }) => directed).map(({ source }) => source === id));
  // A node of another type has no page.
  const opens = card.node_type === null || id.startsWith(`${card.node_type}/`);
  const leading = (anchor) => (opens ? linkTo({ view: null, node: id }, anchor) : anchor);
  const predicted = predictionOf(card, node);
  const light = (lit) => () => [line, mark, row].forEach((element) => element.classList.toggle("lit", lit));
  const lighting = { onpointerenter: light(true), onpointerleave: light(false), onfocusin: light(true), onfocusout: light(false) };
  const onclick = keys.length ? () => include("without", keys, !cut) : null;
  const line = svg(
    "g.spoke",
    { ...lighting, "data-action": action, "data-cut": cut, "data-fixed": !onclick, onclick },
    svg("title", `${plainLinks(card) ? "The link to" : "Links with"} ${title}`),
    svg("line.reach", { x2: x, y2: y }),
    svg("line", { x2: x, y2: y }),
    [...ways].map((incoming) => arrow(x, y, incoming)),
  );
  const place = { transform: `translate(${x} ${y}) scale(1.1)`, tabindex: -1, ...lighting };
  const mark = leading(svg(opens ? "a" : "g", place, svg("title", predicted ? `${title} (${predicted})` : title), svg("circle.reach", { r: 9 }), shape(card, name)));
  const scissors = { "aria-label": `Without the link to ${title}`, "aria-pressed": String(cut), "data-key": `without:${id}`, "data-steady": true, onclick };
  const row = h(
    "li",
    lighting,
    leading(h(opens ? "a.node" : "span.node", { title }, glyph(card, name), h("span.title", title), h("span.muted", [predicted, ...links.map((link) => sortOf(link, id))].filter(Boolean).join(" · ")))),
    edits.map(({ action, directed, incoming }) => h(`span.chip.${MARKS[action][0]}`, MARKS[action][1], directed && (incoming ? " incoming" : " outgoing"))),
    onclick && h("button.quiet.square", scissors, icon("scissors")),
  );
  return { line, mark, row };
}
