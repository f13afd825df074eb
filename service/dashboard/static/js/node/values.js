// The table of a node's features other than words, each with its padlock.

import { foldable, name, section } from "../ui/content.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { padlock } from "./changes.js";
import { valueFeatures, valueOf } from "./features.js";

const UNFOLDED = 24;

export function valueTable(card, { values, assumed }, scope) {
  const remark = (tone, text, title) => [" ", h(`span.badge.${tone}`, { title }, text)];
  const rows = valueFeatures(card).map((feature) =>
    h(
      "div",
      h("dt", name(feature.label), feature.fixed && remark("plain", "fixed", "No answer changes this")),
      h(
        "dd",
        h("span", valueOf(feature, values.has(feature.name) ? values.get(feature.name) : 0), assumed?.has(feature.name) && remark("warn", "assumed", "It was left blank")),
        feature.fixed ? h("span.padlock.always", { title: "Always locked" }, icon("lock")) : padlock(feature, scope),
      ),
    ),
  );
  return rows.length > 0 && section("Features", null, foldable("dl.values", rows, UNFOLDED, "values"));
}
