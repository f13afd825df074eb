// The answer's card: its verdict, its changes, and what the model makes of those that are ticked.

import { post } from "../api.js";
import { exportBar } from "../export.js";
import { milliseconds, percent, whole } from "../format.js";
import { read, visit } from "../state.js";
import { className, colour, labelName, thresholdRule } from "../ui/classes.js";
import { bar, disclaimer, facts, warning } from "../ui/content.js";
import { stepper } from "../ui/controls.js";
import { announce, h } from "../ui/dom.js";
import { blank, live } from "../ui/live.js";
import { changeLists } from "./changes.js";
import { reworded } from "./features.js";
import { openLetter } from "./letter.js";
import { linkRows } from "./links.js";
import { missing, question } from "./question.js";
import { selection, shownOf } from "./shown.js";
import { headline, limits, plausibility, survival, valueIn, verdict } from "./wording.js";

const ALTERNATIVES = 4;
const COLUMNS = ["feature", "before", "after", "delta"];

/** `base` is the body for /classify, and `prediction` its reply. `onShow` gets the answer on show, or null. */
export function answerCard(card, subject, base, prediction, onShow, scope) {
  const lists = changeLists(card);
  let last = {};

  async function replyTo(query, signal) {
    const key = JSON.stringify(query);
    if (key !== last.key) last = { key, reply: await post("counterfactual", query, signal) };
    return last.reply;
  }
  // Alternatives take a search each, so they are asked for only once someone steps to one.
  const wanted = () => [{ ...question(card, base, prediction), alternatives: read("answer") && ALTERNATIVES }, selection()];
  const answer = live(scope, wanted, async ([query, picked], signal) => {
    let shown = null;
    try {
      if (missing(card)) return blank("Set a goal", missing(card));
      const reply = await replyTo(query, signal);
      shown = await shownOf(card, query, reply, picked, signal);
      const others = reply.status === "found" && alternatives(query, reply, shown.place);
      return body(card, reply, shown, others, lists(shown));
    } finally {
      if (!signal.aborted) onShow(shown);
    }
  });
  return h("section.card.answer", { "aria-label": "Answer", tabindex: -1 }, answer, disclaimer(card, limits(subject)));
}

export const measures = ({ answer: { summary, timing }, edits }) =>
  facts({
    Changes: whole(edits.length),
    Effort: summary.effort?.toFixed(2),
    Plausibility: summary.plausibility !== null && (Math.round(100 * summary.plausibility) / 100).toFixed(2),
    // Not the total, which holds the wait behind the other methods of a comparison.
    Time: milliseconds(timing.compute_ms),
  });

/** Whatever comes and goes stands below the lists, so that their rows stay under the pointer. */
function body(card, reply, shown, others, { rows, locked }) {
  const { answer, offered, edits } = shown;
  const sentence = h("h2.sentence", headline(card, shown));
  announce(`${sentence.textContent}. ${survival(shown)}`);
  const short = answer.valid && answer.w_achieved !== null && answer.w_achieved < answer.w - 0.05;
  const shortfall = reply.valid ? "Tick more of the changes to reach the target." : "The best attempt falls short, even with all of its changes.";
  const aside = survival(shown) || (offered.length > 0 && shortfall);
  return h(
    "div.stack",
    h("header", verdict(card, shown), others),
    h("div.summary", sentence, h("p.survival", aside)),
    answer.warnings.filter(({ code }) => code === "weak_model").map(({ detail }) => warning(detail)),
    h("div.trial", meter(card, shown), rows),
    locked,
    answer.detail && h("p.notice", reworded(card, answer.detail)),
    short && h("p.notice", `It gets as far as a margin of ${answer.w_achieved.toFixed(1)}, of the ${answer.w} asked for.`),
    doubts(card, answer.warnings).map((text) => h("p.notice.warn", text)),
    edits.length > 0 && h("div.measures", measures(shown), answer.valid && h("p.muted", plausibility(card, shown))),
    exportBar({ request: ["counterfactual", shown.request], reply: answer, columns: COLUMNS, rows: edits.flatMap(csvRows), letter: () => openLetter(shown.letter) }),
  );
}

/** A draft's blank fields are marked one by one in its form and its table. */
function doubts(card, warnings) {
  const assumed = warnings.filter(({ code }) => code === "assumed").length;
  const others = warnings.filter(({ code }) => code !== "assumed" && code !== "weak_model");
  const blanks = `${assumed === 1 ? "1 field was" : `${whole(assumed)} fields were`} left blank, so the answer rests on assumed values.`;
  return [...(assumed ? [blanks] : []), ...others.map(({ detail }) => reworded(card, detail))];
}

const csvRows = (edit) => (edit.action ? linkRows(edit) : edit);

function alternatives(query, reply, place) {
  if (!query.alternatives) {
    return h("button.quiet", { "data-key": "answer:right", onclick: () => visit({ answer: 1 }) }, "Show another way");
  }
  const total = reply.alternatives.length + 1;
  if (total === 1) return h("span.muted", "No other way was found");
  return stepper("answer", "answer", place, total, `Answer ${place + 1} of ${total}`);
}

function meter(card, { answer, offered }) {
  const target = answer.target_class;
  const isValue = card.task === "value";
  const share = ({ probabilities }) => probabilities[target];
  const figure = (prediction) => (isValue ? valueIn(answer, prediction) : percent(share(prediction)));
  return h(
    "div.meter",
    { "--colour": colour(card, target) },
    h(
      "p.reading",
      isValue ? h("span", "Predicted ", h("bdi", labelName(card, card.label))) : h("span", "Probability of ", h("bdi", className(card, target))),
      h("span.number", offered.length > 0 && `${figure(answer.original)} → `, h("b", figure(answer.counterfactual))),
    ),
    !isValue && bar(0, share(answer.counterfactual), null, { at: share(answer.original), title: "Before the changes" }),
    card.threshold && h("p.muted.threshold", thresholdRule(card)),
    offered.length > 0 && h("p.muted", "Untick a change to see its effect. Lock one that you can't make."),
  );
}
