// The same question put to every method, side by side.

import { post } from "../api.js";
import { percent, whole } from "../format.js";
import { read, visit } from "../state.js";
import { section } from "../ui/content.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { measures } from "./answer.js";
import { chip } from "./changes.js";
import { methods, missing, question } from "./question.js";
import { shownOf } from "./shown.js";
import { goal, survival, valueIn, verdict } from "./wording.js";

const SHOWN = 12;

/** Wachter's descent can take seconds, so nothing is asked until the section is opened. */
export function comparison(card, base, prediction, scope) {
  return live(scope, () => [read("compare") !== undefined, missing(card)], ([open, lacking], signal) => {
    if (lacking || methods(card).length < 2) return null;
    const toggle = h(
      "button",
      { "aria-expanded": String(open), "data-key": "compare", onclick: () => visit({ compare: open ? null : 1 }) },
      open ? "Hide" : "Compare methods",
    );
    const column = (method) =>
      h(
        "article.stack",
        { "aria-label": method.label },
        h("div", h("h3", method.label), h("p.muted", method.description)),
        live(signal, () => question(card, base, prediction, method), async (query, signal) =>
          summary(card, query, await shownOf(card, query, await post("counterfactual", query, signal))),
        ),
      );
    return section("Methods side by side", toggle, open && h("div.comparison", methods(card).map(column)));
  });
}

function asked({ min_survival, w = 1 }) {
  if (min_survival) return `asked to survive ${100 * min_survival}%`;
  return w === 1 ? "asked for just enough" : `asked for a margin of ${w}`;
}

function summary(card, query, shown) {
  const { answer, edits } = shown;
  const { counterfactual, target_class } = answer;
  const reached = card.task === "value" ? [h("b", valueIn(answer, counterfactual)), ", to be "] : [h("b", percent(counterfactual.probabilities[target_class])), " "];
  const more = edits.length > SHOWN && h("span.muted", `and ${whole(edits.length - SHOWN)} more`);
  return h(
    "div.stack",
    h("p", verdict(card, shown)),
    h("p", reached, goal(card, answer), h("span.muted", ` · ${asked(query)}`)),
    answer.valid && h("p.muted", survival(shown)),
    measures(shown),
    h("p.chips", edits.slice(0, SHOWN).map((edit) => chip(card, edit)), more),
    answer.detail && h("p.muted", answer.detail),
  );
}
