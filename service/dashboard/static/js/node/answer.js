// The answer: its verdict, its changes, and what the model makes of those that are ticked.

import { post } from "../api.js";
import { exportBar } from "../export.js";
import { count, milliseconds, nounOf, percent } from "../format.js";
import { read, readAll, readIndex, update } from "../state.js";
import { classTag, colour } from "../ui/classes.js";
import { badge, bar, caveat, disclaimer, facts } from "../ui/content.js";
import { stepper } from "../ui/controls.js";
import { announce, fill, h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { changeList, inWords, lockedList } from "./changes.js";
import { chosenMethod, question } from "./question.js";

const ALTERNATIVES = 4;

/** `base` is the body for /classify. `mark` is told which changes are ticked. */
export function answerCard(card, subject, base, mark, scope) {
  // Alternatives take a search each, so they are asked for only once someone steps to one.
  const wanted = () => ({ ...question(base, chosenMethod(card)), alternatives: read("answer") && ALTERNATIVES });
  const answer = live(scope, wanted, async (query, signal) => {
    const reply = await post("counterfactual", query, signal).catch((error) => {
      if (!signal.aborted) mark([]);
      throw error;
    });
    const place = () => readIndex("answer", reply.alternatives.length);
    return live(signal, place, (shown, signal) => oneAnswer({ card, base, query, reply, mark }, shown, signal));
  });
  const limits = subject.text
    ? "This describes the model, not the reviewers. Other words would change its prediction, not the work."
    : "This describes the model, not the real world. The changes need not cause a different outcome.";
  return h(
    "section.card.answer",
    { "aria-label": "Answer", tabindex: -1 },
    lockedList(card, scope),
    answer,
    disclaimer(card, limits),
  );
}

export function verdict(reply) {
  if (reply.status === "already_target") return badge("good", "Nothing to change");
  if (reply.valid) return badge("good", "Checked on the model");
  return badge("bad", reply.status === "deadline" ? "Out of time" : "No answer found");
}

const hundredths = (plausibility) => Math.round(100 * plausibility);

export const measures = ({ summary }, { timing }) =>
  facts({
    Changes: summary.changed,
    Plausibility: (hundredths(summary.plausibility) / 100).toFixed(2),
    // Not the total, which holds the wait behind the other methods of a comparison.
    Time: milliseconds(timing.compute_ms),
  });

function oneAnswer(context, place, scope) {
  const { card, query, reply } = context;
  const answer = [reply, ...reply.alternatives][place];
  const sentence = h("h2.sentence", headline(card, reply, answer));
  announce(sentence.textContent);
  const short = reply.valid && reply.w_achieved < reply.w - 0.05 && place === 0;
  return h(
    "div.stack",
    h("header", verdict(reply), reply.status === "found" && alternatives(query, reply, place)),
    sentence,
    caveat(card),
    reply.detail && h("p.notice", reply.detail),
    short && h("p.notice", `It gets as far as w = ${reply.w_achieved.toFixed(1)} of the ${reply.w} asked for.`),
    !reply.valid && answer.changes.length > 0 && h("p.muted", "The best attempt, which falls short:"),
    h("div.trial", meter(context, answer, scope), changeList(card, answer.changes, scope)),
    reply.status === "found" && h("div.measures", measures(answer, reply), plausibility(card, reply, answer)),
    exportBar({ route: "counterfactual", query, reply, columns: ["feature", "before", "after", "delta"], rows: answer.changes }),
  );
}

function headline(card, reply, answer) {
  const target = classTag(card, reply.target_class);
  if (reply.status === "already_target") return ["The model already says ", target];
  if (!reply.valid) return ["Nothing was found that makes the model say ", target];
  return [`${inWords(card, answer.changes)}, and the model says `, target];
}

function plausibility(card, reply, { summary }) {
  const share = hundredths(summary.plausibility);
  const peers = `“${reply.target_class}” ${nounOf(card)}s`;
  const rank = { 0: "less typical than nearly all", 100: "more typical than nearly all" }[share] ?? `more typical than ${share}% of`;
  return h("p.muted", `The result looks ${rank} ${peers}.`);
}

function alternatives(query, reply, place) {
  if (!query.alternatives) {
    return h("button.quiet", { "data-key": "answer:right", onclick: () => update({ answer: 1 }) }, "Show another way");
  }
  const total = reply.alternatives.length + 1;
  if (total === 1) return h("span.muted", "No other way was found");
  return stepper("answer", "answer", place, total, `Answer ${place + 1} of ${total}`);
}

/** The target's probability under the ticked changes. The bar is kept from one reply to the next, so it glides. */
function meter({ card, base, reply, mark }, answer, scope) {
  const target = reply.target_class;
  const before = reply.original.probabilities[target];
  const [reading, outcome, track] = [h("p.reading"), h("p.outcome"), bar(0, before)];
  track.append(h("i", { "--at": before, title: "Before the changes" }));
  const element = h("div.meter", { "--colour": colour(card, target) }, reading, track, outcome);

  const ticked = () => {
    const off = new Set(readAll("off"));
    return answer.changes.filter(({ feature }) => !off.has(feature));
  };
  return live(scope, ticked, async (changes, signal) => {
    mark(changes);
    const all = changes.length === answer.changes.length;
    const features = Object.fromEntries(changes.map(({ feature, after }) => [feature, after]));
    const now = all ? answer.counterfactual : await post("classify", { ...base, features }, signal);
    const after = now.probabilities[target];
    track.firstChild.style.setProperty("--length", after);
    fill(
      reading,
      h("span", "Probability of ", h("bdi", target)),
      h("span.number", answer.changes.length > 0 && `${percent(before)} → `, h("b", percent(after))),
    );
    const share = `With ${changes.length} of ${count(answer.changes.length, "change")}, the model says `;
    if (all) fill(outcome, reply.status === "found" && "Untick a change to see its effect. Lock one that you can't make.");
    else fill(outcome, share, classTag(card, now.predicted_class));
    if (!all) announce(`${outcome.textContent}. ${reading.textContent}`);
    return element;
  });
}
