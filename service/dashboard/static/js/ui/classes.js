// How a class looks: a colour, and a shape for those who cannot tell the colours apart.

import { percent } from "../format.js";
import { bar, foldable, name as breakable } from "./content.js";
import { h, svg } from "./dom.js";

const COLOURS = 8;
// Seven shapes and eight colours give 56 different pairs.
const SHAPES = [
  "M0-5a5 5 0 100 10A5 5 0 000-5z",
  "M-4.5-4.5h9v9h-9z",
  "M0-5.5L5.8 4.6H-5.8z",
  "M0-6l6 6-6 6-6-6z",
  "M-2-5.5h4V-2h3.5v4H2v3.5h-4V2h-3.5v-4H-2z",
  "M0 5.5L5.8-4.6H-5.8z",
  "M0-6l1.8 3.8 4.2.5-3.1 2.9.8 4.2L0 3.3l-3.7 2.1.8-4.2L-6-1.7l4.2-.5z",
];
const RING = `${SHAPES[0]}M0-3a3 3 0 110 6A3 3 0 010-3z`;

export const colour = (card, name) => (name === null ? "var(--muted)" : `var(--class-${card.classes.indexOf(name) % COLOURS})`);

/** The class's mark, 12 units wide around the origin. What has no class gets a grey ring. */
export const shape = (card, name) =>
  svg("path.shape", { d: name === null ? RING : SHAPES[card.classes.indexOf(name) % SHAPES.length], "--colour": colour(card, name) });

export const glyph = (card, name) =>
  svg("svg.glyph", { viewBox: "-6 -6 12 12", "aria-hidden": "true" }, shape(card, name));

/** The profile's name for a class. One such as "-1" or "true" means nothing without its column. */
export function className(card, name) {
  const named = card.profile?.classes ?? {};
  if (Object.hasOwn(named, name)) return named[name];
  if (!/^([-+]?[\d.]+|true|false|yes|no)$/i.test(name)) return name;
  return card.label_column ? `${card.label_column} = ${name}` : `class ${name}`;
}

export const classTag = (card, name) => h("span.tag", glyph(card, name), breakable(className(card, name)));

/** Every class's probability, the likeliest first. */
export function probabilities(card, prediction) {
  const ranked = Object.entries(prediction.probabilities).sort(([, one], [, other]) => other - one);
  const rows = ranked.map(([name, share]) =>
    h("li", { "--colour": colour(card, name) }, classTag(card, name), bar(0, share), h("span.number", percent(share))),
  );
  const longest = Math.max(...card.classes.map((name) => className(card, name).length));
  return h("div", { "--names": `min(60%, ${longest + 4}ch)` }, foldable("ol.bars.probabilities", rows, 3));
}
