// A node among its neighbours: a drawing with the answer's link edits, the same as a list, and what links are worth.

import { post } from "../api.js";
import { count, nounOf, percent, titleOf } from "../format.js";
import { include, readAll, readIndex, watch } from "../state.js";
import { className, classTag, glyph, shape } from "../ui/classes.js";
import { section } from "../ui/content.js";
import { linkTo, pager } from "../ui/controls.js";
import { announce, fill, h, svg } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";

const PAGE = 30;
const ONE_RING = 14;
/** The most link changes that a request takes. */
const MOST_CUTS = 1000;

/** The panel's `element`, and `mark(shown)`, which draws the link edits of the answer on show. */
export function neighbourhood(card, subject, base, prediction, scope) {
  const picture = h("div.neighbours");
  let [page, edits] = [null, []];
  const draw = () => page && fill(picture, star(card, prediction.predicted_class, page, edits));

  const pages = live(scope, () => readIndex("links"), async (number, signal) => {
    page = await subject.neighbours({ classifier: base.classifier, limit: PAGE, offset: number * PAGE }, signal);
    watch(signal, () => readAll("without"), draw);
    return [picture, subject.degree > PAGE && pager("links", PAGE, subject.degree, count(subject.degree, "link"))];
  });
  const without = (ids, signal) => {
    const link_changes = ids.map((target) => ({ source: base.node_id ?? null, target, action: "remove" }));
    return post("classify", { ...base, link_changes }, signal);
  };
  const effects = subject.degree
    ? [share(card, subject, prediction, without, scope), live(scope, () => readAll("without"), (ids, signal) => cutOff(card, prediction, ids, without, signal))]
    : h("p.muted", `This ${nounOf(card)} has no links, so the model judges it alone.`);

  function mark(shown) {
    const links = shown?.edits.filter(({ action }) => action) ?? [];
    if (!links.length && !edits.length) return;
    edits = links;
    draw();
  }
  return { mark, element: section("Neighbours", h("span.muted", "by predicted class"), pages, h("div.effects", effects)) };
}

/** Such as "reject: 98.6% → 80.1%", and the class if that changes. */
function outcome(card, before, after) {
  const [was, is] = [before.predicted_class, after.predicted_class];
  const figures = [classTag(card, was), ` goes from ${percent(before.probabilities[was])} to `, h("b", percent(after.probabilities[was]))];
  return [figures, is === was ? "." : [", and the model says ", classTag(card, is), "."]];
}

function share(card, subject, prediction, without, scope) {
  if (subject.degree > MOST_CUTS) return h("p.muted", "It has too many links to try it without them all.");
  return live(scope, () => null, async (_, signal) => {
    const ids = subject.links ?? (await subject.neighbours({ limit: MOST_CUTS }, signal)).map(({ node_id }) => node_id);
    const alone = await without(ids, signal);
    const points = 100 * (prediction.probabilities[prediction.predicted_class] - alone.probabilities[prediction.predicted_class]);
    const worth = `The neighbours ${points < 0 ? "take off" : "add"} ${Math.abs(points).toFixed(1)} points. `;
    return h("p.share", h("b", worth), "With no links, ", outcome(card, prediction, alone));
  });
}

async function cutOff(card, prediction, ids, without, signal) {
  if (!ids.length) return h("p.muted.cut-off", "Click a link, or its scissors, to see the prediction without it.");
  const result = h("p.cut-off", `Without ${count(ids.length, "link")}, `, outcome(card, prediction, await without(ids, signal)));
  announce(result.textContent);
  return result;
}

function star(card, centreClass, page, edits) {
  const ends = edits.map(({ target, target_title, target_class }) => ({ node_id: target, title: target_title, predicted_class: target_class }));
  const nodes = [...page, ...ends.filter((end) => !page.some(({ node_id }) => node_id === end.node_id))];
  if (!nodes.length) return [];
  const rank = (node) => card.classes.indexOf(node.predicted_class);
  const spokes = nodes.toSorted((one, other) => rank(one) - rank(other)).map((node, place) => {
    const angle = 2 * Math.PI * (place / nodes.length - 0.25);
    const radius = nodes.length > ONE_RING && place % 2 ? 50 : 70;
    const action = edits.find(({ target }) => target === node.node_id)?.action;
    return spoke(card, node, action, radius * Math.cos(angle), radius * Math.sin(angle));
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

function spoke(card, node, action, x, y) {
  const [id, title, name] = [node.node_id, titleOf(card, node), node.predicted_class];
  const cut = readAll("without").includes(id);
  const light = (lit) => () => [line, mark, row].forEach((element) => element.classList.toggle("lit", lit));
  const lighting = { onpointerenter: light(true), onpointerleave: light(false), onfocusin: light(true), onfocusout: light(false) };
  const onclick = action === "add" ? null : () => include("without", id, !cut);
  const line = svg(
    "g.spoke",
    { ...lighting, "data-action": action, "data-cut": cut, onclick },
    svg("title", `The link to ${title}`),
    svg("line.reach", { x2: x, y2: y }),
    svg("line", { x2: x, y2: y }),
  );
  const place = { transform: `translate(${x} ${y}) scale(1.1)`, tabindex: -1, ...lighting };
  const mark = linkTo({ view: null, node: id }, svg("a", place, svg("title", `${title} (${className(card, name)})`), svg("circle.reach", { r: 9 }), shape(card, name)));
  const scissors = { "aria-label": `Without the link to ${title}`, "aria-pressed": String(cut), "data-key": `without:${id}`, onclick };
  const row = h(
    "li",
    lighting,
    linkTo({ view: null, node: id }, h("a", { title }, glyph(card, name), h("span.title", title), h("span.muted", className(card, name)))),
    action && h(`span.chip.${action === "add" ? "add" : "drop"}`, action),
    onclick && h("button.quiet.square", scissors, icon("scissors")),
  );
  return { line, mark, row };
}
