// The answer's card: its verdict, its changes, and what the model makes of those that are ticked.
// The verdict and every sentence about it are the reply's `wording`, shown as they come.

import { post } from "../api.js";
import { exportBar } from "../export.js";
import { beside, count, difference, milliseconds, percent, whole } from "../format.js";
import { token } from "../key.js";
import { read, visit } from "../state.js";
import { className, colour, labelName, thresholdRule } from "../ui/classes.js";
import { badge, bar, disclaimer, facts, warning } from "../ui/content.js";
import { stepper } from "../ui/controls.js";
import { announce, h } from "../ui/dom.js";
import { blank, live } from "../ui/live.js";
import { changeLists } from "./changes.js";
import { contextFields } from "./context.js";
import { openLetter } from "./letter.js";
import { linkRows } from "./links.js";
import { missing, question } from "./question.js";
import { selection, shownOf } from "./shown.js";

const ALTERNATIVES = 4;
const COLUMNS = ["feature", "before", "after", "delta"];
const TEXT_LIMITS = "This describes the model, not the reviewers. Other words would change its prediction, not the work.";
const LIMITS = "This describes the model, not the real world. The changes need not cause a different outcome.";

/** `base()` is the body for /classify. The cell `onShow` gets the answer on show, or null. */
export function answerCard(card, subject, base, onShow, scope) {
  const lists = changeLists(card);
  let last = {};

  async function replyTo(query, signal) {
    const key = JSON.stringify(query);
    if (key !== last.key) last = { key, reply: await post("counterfactual", { ...query, ...contextFields(card) }, signal) };
    return last.reply;
  }
  // Alternatives take a search each, so they are asked for only once someone steps to one.
  const wanted = () => [{ ...question(card, base()), alternatives: read("answer") && ALTERNATIVES }, selection(), missing(card)];
  const answer = live(scope, wanted, async ([query, picked, lacking], signal) => {
    let shown = null;
    try {
      if (lacking) return blank("Set a goal", lacking);
      const reply = await replyTo(query, signal);
      shown = await shownOf(card, query, reply, picked, signal);
      const others = reply.status === "found" && alternatives(query, reply, shown.place);
      return [body(card, shown, others, lists(shown)), disclaimer(card, subject.text ? TEXT_LIMITS : LIMITS, shown.answer.model)];
    } finally {
      if (!signal.aborted) onShow.set(shown);
    }
  });
  return h("section.card.answer", { "aria-label": "Answer", tabindex: -1 }, answer);
}

/** Green is for a goal that someone wants: the declared class, or else one that was asked for. */
export function verdict(card, { answer: { valid, target_class, wording }, request }) {
  const wanted = target_class === null || target_class === (card.profile?.desired ?? request.target_class);
  return badge(!valid ? "bad" : wanted ? "good" : "plain", wording.verdict);
}

export const measures = ({ answer: { summary, timing }, edits }) =>
  facts({
    Changes: whole(edits.length),
    Effort: summary.effort?.toFixed(2),
    Plausibility: summary.plausibility !== null && (Math.round(100 * summary.plausibility) / 100).toFixed(2),
    // Not the total, which holds the wait behind the other methods of a comparison.
    Time: milliseconds(timing.compute_ms),
  });

/** What an answer's goal is measured in: its `name`, and the `figure` of a prediction. */
export function gauge(card, { target_class, min_value, max_value, min_rank, max_rank }) {
  if (min_rank || max_rank) return { name: "Rank", figure: ({ rank }) => whole(rank) };
  if (target_class !== null) {
    return { name: `Probability of ${className(card, target_class)}`, figure: ({ probabilities }) => percent(probabilities[target_class]) };
  }
  // Rounding never moves a value into or out of the range that was asked for.
  const ends = [min_value, max_value].filter((end) => end !== null);
  return { name: `Predicted ${labelName(card, card.label)}`, figure: ({ value }) => beside(value, ends) };
}

/** Badges for what a request supposes beyond the stored data. */
export function supposed({ text, link_changes = [] }) {
  const cut = link_changes.filter(({ action }) => action === "remove").length;
  return [text !== undefined && "With the revised text", cut > 0 && `With ${count(cut, "link")} cut`].map((each) => each && h("span.supposed", each));
}

/** Whatever comes and goes stands below the lists, so that their rows stay under the pointer. */
function body(card, shown, others, { rows, locked }) {
  const { answer, request, edits } = shown;
  const { headline, outlook, plausibility, notes, warnings } = answer.wording;
  const said = (wanted) => [...new Set(warnings.filter(({ code }) => wanted(code)).map(({ detail }) => detail))];
  const letter = card.subject === "node" && (() => openLetter(shown.letter));
  announce(`${headline}. ${outlook}`);
  return h(
    "div.stack",
    h("header", h("span.chips", verdict(card, shown), supposed(request)), others),
    h("div.summary", h("h2.sentence", { dir: "auto" }, headline), h("p.survival", outlook)),
    said((code) => code === "weak_model").map(warning),
    h("div.trial", meter(card, shown), rows),
    locked,
    notes.map((text) => h("p.notice", text)),
    // Assumed values are marked one by one, where they are listed.
    said((code) => code !== "weak_model" && code !== "assumed").map((text) => h("p.notice.warn", text)),
    edits.length > 0 && !token() && h("div.measures", measures(shown), h("p.muted", plausibility)),
    exportBar({ request: ["counterfactual", request], reply: answer, columns: COLUMNS, rows: edits.flatMap(csvRows), letter }),
  );
}

function csvRows(edit) {
  if (edit.action) return linkRows(edit);
  const { feature, node_id, before, after, delta } = edit;
  return { feature: node_id === null ? feature : `${feature} of node ${node_id}`, before, after, delta: delta && difference(before, after) };
}

function alternatives(query, reply, place) {
  if (!query.alternatives) {
    return h("button.quiet", { "data-key": "answer:right", onclick: () => visit({ answer: 1 }) }, "Show another way");
  }
  const total = reply.alternatives.length + 1;
  if (total === 1) return h("span.muted", "No other way was found");
  return stepper("answer", "answer", place, total, `Answer ${place + 1} of ${total}`);
}

function meter(card, { answer, offered }) {
  const { target_class, original, counterfactual } = answer;
  const { name, figure } = gauge(card, answer);
  const share = ({ probabilities }) => probabilities[target_class];
  return h(
    "div.meter",
    { "--colour": colour(card, target_class) },
    h("p.reading", h("bdi", name), h("span.number", offered.length > 0 && `${figure(original)} → `, h("b", figure(counterfactual)))),
    target_class !== null && bar(0, share(counterfactual), null, { at: share(original), title: "Before the changes" }),
    target_class !== null && card.threshold && h("p.muted.threshold", thresholdRule(card)),
    offered.length > 0 && h("p.muted.hint", "Untick a change to see its effect. Lock one that you can't make."),
  );
}
