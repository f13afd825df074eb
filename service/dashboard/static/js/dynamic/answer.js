// A whole graph's answer: who vouches for it, the graph before and after, the edits and the candidates.

import { exportBar } from "../export.js";
import { capital, count, exact, milliseconds, percent, whole } from "../format.js";
import { classTag } from "../ui/classes.js";
import { badge, disclaimer, facts, foldable, section, table, warning } from "../ui/content.js";
import { link } from "../ui/controls.js";
import { announce, h } from "../ui/dom.js";
import { term } from "../ui/glossary.js";
import { drawings, legend } from "../drawing/graph.js";

const COLUMNS = ["action", "u", "v", "before", "after"];
const LIMITS = "This describes a classifier, not the real world. The edits need not cause a different outcome.";

export function graphAnswer(card, query, reply) {
  const nameOf = (node) => reply.node_names?.[node] ?? (node < reply.original.graph.n ? `${node}` : `new ${node}`);
  const [before, after] = drawings(reply, nameOf);
  const sentence = h("h2.sentence", headline(card, reply));
  announce(sentence.textContent);
  const rows = reply.edits.map((edit) => ({ ...edit, u: nameOf(edit.u), v: nameOf(edit.v) }));
  const measures = { Edits: whole(rows.length), "Oracle calls": whole(reply.oracle_calls), Time: milliseconds(reply.timing.compute_ms) };
  return h(
    "div.stack",
    h(
      "section.card.answer",
      { "aria-label": "Answer" },
      h(
        "div.stack",
        h("header", voucher(reply)),
        sentence,
        warning(card.caveat),
        disagreement(card, reply),
        reply.detail && h("p.notice", reply.detail),
        h("div.figures", figure(card, "Before", before, reply.original), figure(card, "After", after, reply.counterfactual)),
        legend(reply),
      ),
      disclaimer(card, LIMITS, reply.model),
    ),
    h(
      "div.halves",
      section(
        "Edits",
        null,
        h(
          "div.stack",
          h("div", rows.length ? foldable("ol.edits", rows.map(editRow), 10) : h("p.muted", "None.")),
          h("div.measures", facts(measures)),
          exportBar({ request: ["dynamic/counterfactual", query], reply, columns: COLUMNS, rows }),
        ),
      ),
      section("Candidates", h("span.muted", term("Candidates", "stored graphs"), ", nearest first"), candidates(card, reply)),
    ),
  );
}

function voucher({ valid, status, vouched_by }) {
  if (!valid) return badge("bad", status === "deadline" ? "Out of time" : "No answer found");
  return vouched_by === "oracle" ? badge("good", "The oracle vouches for this") : badge("warn", "Only the model vouches for this");
}

function headline(card, { valid, edits, vouched_by, target_class }) {
  const target = classTag(card, target_class);
  if (!valid) return [`Nothing was found that makes the ${vouched_by} say `, target];
  return [`Edit ${count(edits.length, "edge")}, and the ${vouched_by} says `, target];
}

function disagreement(card, { original, counterfactual }) {
  const sides = Object.entries({ Before: original, After: counterfactual })
    .filter(([, { oracle_class, predicted_class }]) => oracle_class !== null && oracle_class !== predicted_class)
    .map(([when, side]) => [`${when} the edits, the oracle says `, classTag(card, side.oracle_class), " and the model ", classTag(card, side.predicted_class), ". "]);
  return sides.length > 0 && warning(["The model and the oracle disagree. ", sides, "The answer rests on the oracle."]);
}

function figure(card, title, drawing, { predicted_class, probabilities, oracle_class }) {
  const caption = h(
    "figcaption",
    h("h3", title),
    oracle_class !== null && h("span", term("Oracle"), " ", classTag(card, oracle_class)),
    h("span", "Model ", classTag(card, predicted_class), ` ${percent(probabilities[predicted_class])}`),
  );
  return h("figure", caption, drawing);
}

function editRow({ action, u, v, before, after }) {
  const weights = [before, after].filter((weight) => weight !== null).map(exact).join(" → ");
  const kind = { add: "add", remove: "drop" }[action] ?? "change";
  return h(
    "li",
    h(`span.chip.${kind}`, capital(action)),
    h("span", h("bdi", u), " – ", h("bdi", v)),
    h("span.muted.number", `weight ${weights}`),
  );
}

function candidates(card, reply) {
  if (!reply.candidates.length) return h("p.muted", "No stored graph was retrieved.");
  const rows = reply.candidates.map(({ graph_id, distance, predicted_class, oracle_class }) => [
    [link({ graph: graph_id }, graph_id), " ", graph_id === reply.based_on && h("span.badge", { title: "The edits lead towards it" }, "used")],
    distance.toFixed(3),
    classTag(card, predicted_class),
    oracle_class === null ? h("span.muted", "not asked") : classTag(card, oracle_class),
  ]);
  return table(["Graph", "Distance", "Model", "Oracle"], rows);
}
