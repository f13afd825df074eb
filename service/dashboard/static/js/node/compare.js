// The same question put to every method, side by side.

import { post } from "../api.js";
import { percent, whole } from "../format.js";
import { read, update } from "../state.js";
import { classTag } from "../ui/classes.js";
import { section } from "../ui/content.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { measures, verdict } from "./answer.js";
import { chip } from "./changes.js";
import { methods, question } from "./question.js";

const SHOWN = 12;

/** Wachter's descent can take seconds, so nothing is asked until the section is opened. */
export function comparison(card, base, scope) {
  return live(scope, () => read("compare") !== undefined, (open, signal) => {
    const toggle = h(
      "button",
      { "aria-expanded": String(open), "data-key": "compare", onclick: () => update({ compare: open ? null : 1 }) },
      open ? "Hide" : "Compare methods",
    );
    const column = (method) =>
      h(
        "article.stack",
        { "aria-label": method.label },
        h("div", h("h3", method.label), h("p.muted", method.description)),
        live(signal, () => question(base, method), async (query, signal) =>
          summary(card, await post("counterfactual", query, signal)),
        ),
      );
    return section("Methods side by side", toggle, open && h("div.comparison", methods(card).map(column)));
  });
}

function summary(card, reply) {
  const { changes, target_class: target } = reply;
  const reach = reply.w === null ? " · stops at the boundary" : ` · w = ${reply.w}`;
  const more = changes.length > SHOWN && h("span.muted", `and ${whole(changes.length - SHOWN)} more`);
  return h(
    "div.stack",
    h("p", verdict(reply)),
    h("p", h("b", percent(reply.counterfactual.probabilities[target])), " ", classTag(card, target), h("span.muted", reach)),
    measures(reply, reply),
    h("p.chips", changes.slice(0, SHOWN).map((change) => chip(card, change)), more),
    reply.detail && h("p.muted", reply.detail),
  );
}
