// Global importance: what answers from one class to another change most often.

import { get } from "../api.js";
import { count, rounded, several } from "../format.js";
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
  const to = () => readOne("to", card.classes) ?? card.profile?.desired ?? "";
  const others = () => card.classes.filter((each) => each !== to());
  const from = () => readOne("from", others()) ?? others()[0];
  const options = card.classes.map((each) => [each, className(card, each)]);
  const unchosen = card.profile?.desired ? [] : [["", "Choose a class"]];
  const sources = live(scope, to, (target, signal) =>
    target && field("from", select(signal, "from", "From class", options.filter(([each]) => each !== target), from)),
  );
  const ranking = live(scope, () => ({ from_class: from(), to_class: to() }), async (pair, signal) => {
    if (!pair.to_class) return blank("Choose the class to reach", "This model does not say which one people want.");
    return ranked(card, await get("importance", { model: card.model, label: card.label, limit: SHOWN, ...pair }, signal));
  });
  const pair = h("div.class-pair", field("To", select(scope, "to", "To class", [...unchosen, ...options], to)), sources);
  return section("What separates two classes", pair, ranking);
}

function ranked(card, { features, sampled, found, from_class, to_class }) {
  const sample = `${several(card, sampled)} predicted as “${className(card, from_class)}”`;
  if (!features.length) return blank("Nothing to rank", `No answer was found for a sample of ${sample}.`);
  const row = (entry) => h("li", h("span", usualChange(card, entry)), bar(0, entry.share), h("span.number", `${Math.round(100 * entry.share)}%`));
  // Green would read as advice, which a change towards an unwanted class is not.
  const tone = to_class === card.profile?.desired ? "" : ".neutral";
  return h(
    "div.stack",
    h("p.muted", `The changes that most often make the model say “${className(card, to_class)}”, in ${count(found, "answer")} for a sample of ${sample}.`),
    h(`ol.bars.ranking${tone}`, features.map(row)),
  );
}

function usualChange(card, { feature, mean_delta, after }) {
  const own = featureOf(card, feature);
  if (own.word) return chip(card, { kind: mean_delta > 0 ? "add" : "drop", label: own.label });
  const mean = () => `${mean_delta > 0 ? "+" : ""}${rounded(mean_delta)} ${own.unit ?? ""} on average`;
  const amount = after !== null ? `to ${after}` : isFlag(own) ? `to ${mean_delta > 0 ? "Yes" : "No"}` : mean();
  return [name(own.label), " ", h("span.muted", amount)];
}
