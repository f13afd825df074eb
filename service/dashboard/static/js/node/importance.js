// Global importance: what answers from one class to another change most often.

import { get } from "../api.js";
import { count, nounOf, rounded } from "../format.js";
import { read } from "../state.js";
import { bar, section } from "../ui/content.js";
import { field, select } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { blank, live } from "../ui/live.js";
import { chip } from "./changes.js";

const SHOWN = 20;

export function importance(card, scope) {
  const from = () => read("from") ?? card.metrics.majority_class;
  const to = () => (read("to") && read("to") !== from() ? read("to") : card.classes.find((name) => name !== from()));
  const options = card.classes.map((name) => [name, name]);
  const targets = live(scope, from, (source, signal) =>
    select(signal, "to", "To class", options.filter(([name]) => name !== source), to),
  );
  const ranking = live(scope, () => ({ from_class: from(), to_class: to() }), async (pair, signal) =>
    ranked(card, await get("importance", { model: card.model, limit: SHOWN, ...pair }, signal)),
  );
  const pair = h("div.class-pair", field("From", select(scope, "from", "From class", options, from)), field("to", targets));
  return section("What separates two classes", pair, ranking);
}

function ranked(card, { features, sampled, found, from_class }) {
  const sample = `${count(sampled, nounOf(card))} predicted as “${from_class}”`;
  if (!features.length) return blank("Nothing to rank", `No answer was found for a sample of ${sample}.`);
  const words = new Set(card.features.filter(({ word }) => word).map(({ name }) => name));
  const row = ({ feature, share, mean_delta, after }) => {
    const amount = after === null ? `${mean_delta > 0 ? "+" : ""}${rounded(mean_delta)} on average` : `to ${after}`;
    const typical = { feature, before: Math.max(-mean_delta, 0), after: Math.max(mean_delta, 0), delta: mean_delta };
    const name = words.has(feature) ? chip(card, typical) : [h("bdi", feature), " ", h("span.muted", amount)];
    return h("li", h("span", name), bar(0, share), h("span.number", `${Math.round(100 * share)}%`));
  };
  return h(
    "div.stack",
    h("p.muted", `How often each change is made, in the sparse method's ${count(found, "answer")} for a sample of ${sample}.`),
    h("ol.bars.ranking", features.map(row)),
  );
}
