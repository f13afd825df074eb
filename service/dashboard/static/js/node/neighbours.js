// A node among its neighbours: a drawing, and the same links as a list.

import { nounOf, titleOf } from "../format.js";
import { glyph, shape } from "../ui/classes.js";
import { linkTo } from "../ui/controls.js";
import { h, svg } from "../ui/dom.js";

const ONE_RING = 14;

export function neighbourhood(card, centreClass, nodes) {
  if (!nodes.length) return h("p.muted", `This ${nounOf(card)} has no links, so the model judges it alone.`);
  const rank = (node) => card.classes.indexOf(node.predicted_class);
  const spokes = nodes.toSorted((one, other) => rank(one) - rank(other)).map((node, place) => {
    const angle = 2 * Math.PI * (place / nodes.length - 0.25);
    const radius = nodes.length > ONE_RING && place % 2 ? 48 : 68;
    return spoke(card, node, radius * Math.cos(angle), radius * Math.sin(angle));
  });
  // The list offers every link of the drawing to keyboards and screen readers.
  const drawing = svg(
    "svg.star",
    { viewBox: "-80 -80 160 160", "aria-hidden": "true" },
    spokes.map(({ line }) => line),
    spokes.map(({ mark }) => mark),
    svg("circle.halo", { r: 18 }),
    svg("g", { transform: "scale(1.8)" }, shape(card, centreClass)),
  );
  return h("div.neighbours", drawing, h("ul", spokes.map(({ row }) => h("li", row))));
}

function spoke(card, node, x, y) {
  const [title, name] = [titleOf(card, node), node.predicted_class];
  const light = (lit) => () => [line, mark, row].forEach((element) => element.classList.toggle("lit", lit));
  const attributes = {
    ...linkTo({ view: null, node: node.node_id }),
    onpointerenter: light(true),
    onpointerleave: light(false),
    onfocus: light(true),
    onblur: light(false),
  };
  const line = svg("line", { x2: x, y2: y });
  const mark = svg(
    "a",
    { ...attributes, tabindex: -1, transform: `translate(${x} ${y}) scale(1.25)` },
    svg("title", `${title} (${name})`),
    svg("circle.reach", { r: 9 }),
    shape(card, name),
  );
  const row = h("a", { ...attributes, title }, glyph(card, name), h("span.title", title), h("span.muted", name));
  return { line, mark, row };
}
