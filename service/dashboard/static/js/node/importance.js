// Global importance: what answers from one class to another change most often.

import { get } from "../api.js";
import { count, nounOf, rounded } from "../format.js";
import { readOne } from "../state.js";
import { className } from "../ui/classes.js";
import { bar, name, section } from "../ui/content.js";
import { field, select } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { blank, live } from "../ui/live.js";
import { chip } from "./changes.js";
import { featureOf, isFlag } from "./features.js";

const SHOWN = 20;

export function importance(card, scope) {
  const from = () => readOne("from", card.classes) ?? card.classes.find((each) => each !== (card.profile?.desired ?? card.metrics.majority_class));
  const others = () => card.classes.filter((each) => each !== from());
  const to = () => readOne("to", others()) ?? others().find((each) => each === card.profile?.desired) ?? others()[0];
  const options = card.classes.map((each) => [each, className(card, each)]);
  const targets = live(scope, from, (source, signal) =>
    select(signal, "to", "To class", options.filter(([each]) => each !== source), to),
  );
  const ranking = live(scope, () => ({ from_class: from(), to_class: to() }), async (pair, signal) =>
    ranked(card, await get("importance", { model: card.model, ...(card.label !== undefined && { label: card.label }), limit: SHOWN, ...pair }, signal)),
  );
  const pair = h("div.class-pair", field("From", select(scope, "from", "From class", options, from)), field("to", targets));
  return section("What separates two classes", pair, ranking);
}

function ranked(card, { features, sampled, found, from_class }) {
  const sample = `${count(sampled, nounOf(card))} predicted as “${className(card, from_class)}”`;
  if (!features.length) return blank("Nothing to rank", `No answer was found for a sample of ${sample}.`);
  const row = (entry) => h("li", h("span", usualChange(card, entry)), bar(0, entry.share), h("span.number", `${Math.round(100 * entry.share)}%`));
  return h(
    "div.stack",
    h("p.muted", `How often each change is made, in the sparse method's ${count(found, "answer")} for a sample of ${sample}.`),
    h("ol.bars.ranking", features.map(row)),
  );
}

function usualChange(card, { feature, mean_delta, after }) {
  const own = featureOf(card, feature);
  if (own.word) return chip(card, { kind: mean_delta > 0 ? "add" : "drop", label: own.label });
  const mean = () => `${mean_delta > 0 ? "+" : ""}${rounded(mean_delta)} ${own.unit ?? ""} on average`;
  const amount = after !== null ? `to ${after}` : isFlag(own) ? `to ${mean_delta > 0 ? "Yes" : "No"}` : mean();
  return [name(own.label), " ", h("span.muted", amount)];
}
