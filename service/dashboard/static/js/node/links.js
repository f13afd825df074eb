// Link edits: which end is the other one, and how they are named and sent back.

import { count, difference, exact, rounded, titleOf, towards } from "../format.js";
import { readAll } from "../state.js";
import { name } from "../ui/content.js";
import { h } from "../ui/dom.js";

const KINDS = { add: "link", remove: "unlink", set: "relink" };

/** Whether two nodes are enough to name a link. */
export const plainLinks = (card) => !card.directed && !card.link_types.length;

/** A node's `degree` counts its neighbours, and several links may join it to one of them. */
export const degreeOf = (card, degree) => count(degree, plainLinks(card) ? "link" : "neighbour");

/** A link as the state's `without` lists it. A draft's own end is null. */
export const linkKey = ({ source, target, type }) => JSON.stringify([source, target, type ?? null]);

export const removal = ({ source, target, type }) => ({ source, target, action: "remove", type: type ?? undefined });

/** The removals of the links that were cut. */
export function cuts() {
  return readAll("without").flatMap((key) => {
    try {
      const [source, target, type] = JSON.parse(key);
      return removal({ source, target, type });
    } catch {
      return []; // The address was cut short, and the page says how many links it does leave out.
    }
  });
}

/**
 * A reply's link edit as the node `own` sees it, which is null for a draft. `other` is the node at its far end.
 * A whole graph has no `own`, so its edits are named by both ends.
 */
export function linkEdit(card, link, own) {
  const edit = { ...link, key: `↔${linkKey(link)}`, kind: KINDS[link.action], own };
  if (own === undefined) return { ...edit, label: `${link.source} ${link.directed ? "→" : "–"} ${link.target}` };
  const incoming = link.target === own;
  const side = incoming ? "source" : "target";
  const other = { node_id: link[side], title: link[`${side}_title`], predicted_class: link[`${side}_class`] };
  return { ...edit, label: titleOf(card, other), other, incoming };
}

/** The edit as a request takes it. */
export const linkChange = ({ source, target, action, type, attributes }) => ({
  source,
  target,
  action,
  type: type ?? undefined,
  attributes: attributes ?? undefined,
});

/** Such as "one-way, type trusts, rating: 2 → 5". Nothing for a plain link. */
export function linkDetails({ directed, type, attributes, attributes_before }) {
  const befores = new Map(Object.entries(attributes_before ?? {}));
  const values = Object.entries(attributes ?? {}).map(([attribute, after]) => {
    const before = befores.get(attribute);
    const [from, to] = before === undefined ? ["", rounded(after)] : [`${rounded(before)} → `, towards(before, after)];
    return [name(attribute), `: ${from}`, h("b", { title: exact(after) }, to)];
  });
  const parts = [directed && "one-way", type !== null && ["type ", name(type)], ...values].filter(Boolean);
  return parts.length > 0 && h("small.muted.details", parts.map((part, place) => [place > 0 && ", ", part]));
}

/** For a table of changes. A link is a feature that is 0 or 1, and each attribute that is set has its own row. */
export function linkRows({ source, target, action, directed, type, attributes, attributes_before }) {
  const link = `link ${source ?? "draft"} ${directed ? "→" : "–"} ${target ?? "draft"}${type === null ? "" : ` (${type})`}`;
  const row = (feature, before, after) => ({ feature, before, after, delta: before === undefined ? null : difference(before, after) });
  const values = Object.entries(attributes ?? {});
  if (action === "set") return values.map(([attribute, after]) => row(`${attribute} of ${link}`, attributes_before?.[attribute], after));
  const after = Number(action === "add");
  return [row([link, ...values.map((pair) => pair.join(" "))].join(", "), 1 - after, after)];
}
