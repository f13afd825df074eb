// The same question put to every method, side by side.

import { post } from "../api.js";
import { whole } from "../format.js";
import { read } from "../state.js";
import { section } from "../ui/content.js";
import { opener } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { gauge, measures, verdict } from "./answer.js";
import { chip } from "./changes.js";
import { methods } from "./question.js";
import { shownOf } from "./shown.js";

const SHOWN = 12;

/**
 * Each method gets the question of the answer that is `onShow`, with nothing changed but its name.
 * Wachter's descent can take seconds, so nothing is asked until the section is opened.
 */
export function comparison(card, onShow, scope) {
  const asked = () => onShow.get() && { ...onShow.get().question, method: undefined };
  return live(scope, () => [read("compare") !== undefined, asked()], ([open, question], signal) => {
    if (!question || methods(card).length < 2) return null;
    const column = (method) =>
      h(
        "article.stack",
        { "aria-label": method.label },
        h("div", h("h3", method.label), h("p.muted", method.description)),
        live(signal, () => ({ ...question, method: method.name }), async (query, signal) =>
          summary(card, await shownOf(card, query, await post("counterfactual", query, signal))),
        ),
      );
    const columns = open && [h("p.muted.asked", `Each is asked ${demand(card, question)}.`), h("div.comparison", methods(card).map(column))];
    return section("Methods side by side", opener("compare", "Compare methods"), columns);
  });
}

function demand(card, { min_survival = card.profile?.min_survival, w }) {
  if (min_survival) return `for a ${Math.round(1e4 * min_survival) / 100}% chance of surviving a retraining`;
  return w === 1 ? "for just enough" : `for a safety margin of ${w}`;
}

function summary(card, shown) {
  const { answer, request, edits } = shown;
  const { name, figure } = gauge(card, answer);
  const more = edits.length > SHOWN && h("span.muted", `and ${whole(edits.length - SHOWN)} more`);
  return h(
    "div.stack",
    h("p", verdict(card, shown)),
    h("p", h("bdi", name), ": ", h("b", figure(answer.counterfactual))),
    h("p.muted", answer.wording.outlook),
    measures(shown),
    h("p.chips", edits.slice(0, SHOWN).map((edit) => chip(card, edit)), more),
    [...answer.wording.notes, answer.w === null && request.w > 1 && "This method takes no safety margin."].map((text) => text && h("p.muted", text)),
  );
}
