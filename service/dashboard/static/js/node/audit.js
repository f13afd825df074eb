// The audit: how the model treats the groups that one feature makes.

import { get } from "../api.js";
import { exact, percent, several, share, whole } from "../format.js";
import { read, readOne, settle } from "../state.js";
import { className } from "../ui/classes.js";
import { bar, facts, heading, name, section, table, warning } from "../ui/content.js";
import { field, select } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { term } from "../ui/glossary.js";
import { blank, live } from "../ui/live.js";
import { featureOf, isFlag, valueFeatures, valueOf } from "./features.js";
import { asking, classifier } from "./question.js";

const SIZES = ["200", "2000", "20000", "100000"];
/** Until a size is chosen, a model that audits the smallest sample this quickly gets the next. */
const QUICK_MS = 1500;
const PLOTS = {
  refused: "Refused by the model",
  approval_ratio: "Approval ratio",
  label_refused: "Refused by the data's labels",
  with_recourse: "Refused who have recourse",
  median_effort: "Median effort of that recourse",
};
const LIMITS = "This describes the model. A gap need not be unfair, and equal rates do not show that it is fair.";

export function auditPage(card, scope) {
  const rank = (feature) => 2 * card.protected.includes(feature.name) + feature.fixed;
  const features = valueFeatures(card).toSorted((one, other) => rank(other) - rank(one));
  const title = heading("Audit", "Audit", "Who is refused, who could change that, and at what effort");
  if (!features.length) return h("main.single", title, blank("No groups to compare", "This model's features are all words."));
  const by = () => readOne("by", features.map((feature) => feature.name)) ?? "";
  const target = () => readOne("wanted", card.classes) ?? card.profile?.desired ?? "";
  const unchosen = card.profile?.desired ? [] : [["", "Choose a class"]];
  const size = () => readOne("size", SIZES) ?? SIZES[0];
  const controls = [
    ["by", "Compare groups by", [["", "Choose a feature"], ...features.map((each) => [each.name, each.label])], by],
    ["wanted", "The class that people want", [...unchosen, ...card.classes.map((each) => [each, className(card, each)])], target],
    ["classifier", "Classifier", card.classifiers.map((each) => [each.name, each.label]), () => classifier(card).name],
    ...(card.nodes > SIZES[0] ? [["size", "Sample", SIZES.map((each) => [each, `up to ${whole(Number(each))}`]), size]] : []),
  ];
  const request = () => ({ ...asking(card), model: undefined });
  const wanted = () => ({ model: card.model, by: by(), to_class: target(), max_nodes: size(), request: JSON.stringify(request()) });
  return h(
    "main.single.stack",
    title,
    h("div.card.question", controls.map(([key, label, ...rest]) => field(label, select(scope, key, label, ...rest)))),
    live(scope, wanted, async (query, signal) => {
      if (!query.by) return blank("Choose a feature", "Its values, or ranges of them, make the groups.");
      if (!query.to_class) return blank("Choose the class that people want", "This model does not say which it is. Whoever does not get it counts as refused.");
      const start = performance.now();
      const audit = await get("audit", query, signal);
      if (!read("size") && audit.nodes < audit.total && performance.now() - start < QUICK_MS) settle({ size: SIZES[1] });
      return report(card, audit);
    }),
  );
}

function report(card, audit) {
  const by = featureOf(card, audit.by);
  const { groups } = audit;
  const sample = audit.nodes < audit.total ? `, a random sample of ${whole(audit.total)}` : "";
  const method = card.methods.find((each) => each.name === audit.method).label;
  const wanted = `“${className(card, audit.to_class)}”`;
  const threshold = audit.threshold
    ? `The model gives “${className(card, audit.threshold_class)}” at a probability of ${exact(100 * audit.threshold)}% or more.`
    : "The model has no threshold, and gives the likeliest class.";
  const gained = groups.reduce((sum, group) => sum + group.flipped_to_target, 0);
  const flips = audit.swapped.length > 0 ? [`Flipped to ${wanted}`, `Flipped from ${wanted}`].map((text) => term("Flipped", text)) : [];
  const counts = groups.map(({ name, nodes, refused, with_recourse, flipped, flipped_to_target }) => [
    name,
    ...[nodes, refused, with_recourse, ...(flips.length ? [flipped_to_target, flipped - flipped_to_target] : [])].map(whole),
  ]);
  return h(
    "div.stack",
    audit.warnings.map(({ detail }) => warning(detail)),
    section(
      "Groups",
      h("span.muted", several(card, audit.nodes), sample),
      h(
        "div.stack",
        h("p", `Refused means not predicted as ${wanted}. `, term("Recourse"), ` is found by ${method}`, audit.min_survival > 0 && `, with a chance of at least ${percent(audit.min_survival)} of surviving a retraining`, "."),
        h("p", `Audit of ${audit.model}, made on ${audit.date}. ${threshold}`),
        facts({ Refused: whole(audit.refused), Flipped: flips.length > 0 && whole(audit.flipped) }),
        flips.length > 0 && h("p.flips", `With only “${by.label}” changed, ${whole(gained)} of the refused would get ${wanted}, and ${whole(audit.flipped - gained)} who get it would be refused.`),
        table([name(by.label), "Size", "Refused", term("Recourse", "With recourse"), ...flips], counts),
      ),
    ),
    h("div.plots", Object.keys(PLOTS).map((measure) => plot(measure, audit))),
    h("p.footnote", "A gap could be chance unless ", term("p"), ` < ${audit.significance}. Test: ${audit.test}. Adjustment: ${audit.adjustment}.`),
    section("Stand-ins", h("span.muted", `features that give away “${by.label}”`), proxies(card, audit)),
    section("Shared actions", h("span.muted", "the same advice for many"), actions(card, audit)),
    h("p.notice", LIMITS, card.synthetic && " The data is synthetic."),
  );
}

/** Each group's figure as a mark, on its 95% interval. */
function plot(measure, audit) {
  const { groups } = audit;
  const measured = groups.filter(({ estimates }) => measure in estimates);
  if (!measured.length) return null;
  const plain = measure === "median_effort" || measure === "approval_ratio";
  const figure = (value) => (value === null ? "?" : plain ? value.toFixed(2) : share(value));
  const most = (end) => Math.max(...measured.map(({ estimates }) => estimates[measure][end] ?? estimates[measure].value));
  // A small group's interval may be too long to show.
  const top = plain ? Math.min(most("high"), 2 * most("value")) || 1 : 1;
  const rows = measured.map(({ name: label, small, estimates: { [measure]: { value, low, high } } }) =>
    h(
      "li",
      h("span", name(label), small && h("span.muted", " (small)")),
      bar((low ?? 0) / top, Math.min(high ?? top, top) / top, small && "plain", { at: value / top }),
      h("span.number", h("b", figure(value)), " ", h("span.muted", `${figure(low)}–${figure(high)}`)),
    ),
  );
  const scale = h("span.muted", `0 to ${plain ? figure(top) : "100%"}, with `, term("Interval", "95% intervals"));
  const note =
    measure === "approval_ratio"
      ? `Each group's share of approvals, over that of group ${groups.find(({ value }) => value === audit.reference).name}.`
      : audit.gaps.find((gap) => gap.measure === measure)?.detail;
  return section(PLOTS[measure], scale, h("ul.bars.intervals", rows), note && h("p.footnote", note));
}

function proxies(card, { proxies }) {
  if (!proxies.length) return h("p.muted", "No feature was found to stand in for it. One for a small group may be missed.");
  const row = ({ feature, accuracy, baseline }) => [
    name(featureOf(card, feature).label),
    h("span.score", share(accuracy), bar(0, accuracy, null, { at: baseline, title: "Guessing the largest group" })),
    share(baseline),
  ];
  return table(["Feature", "Gives the right group for", "Guessing the largest group"], proxies.map(row));
}

function actions(card, { actions, refused }) {
  if (!actions.length) return h("p.muted", "None was found.");
  const change = ({ feature, after, direction }) => {
    const own = featureOf(card, feature);
    const way = isFlag(own) || !direction ? "" : direction === "up" ? "at least " : "at most ";
    return h("span.chip", name(own.label), `: ${way}${valueOf(own, after)}`);
  };
  const row = ({ changes, served, median_effort }) => [
    h("span.chips", changes.map(change)),
    h("span.score", `${whole(served)} of ${whole(refused)}`, bar(0, served / refused)),
    median_effort.toFixed(2),
  ];
  return table(["Action", "Refused whom it serves, and no earlier one", "Effort"], actions.map(row));
}
