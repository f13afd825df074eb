// The model page: what it was trained on, and how good it is.

import { capital, count, date, percent, several, share, whole } from "./format.js";
import { featureOf } from "./node/features.js";
import { importance } from "./node/importance.js";
import { className, classTag, colour, labelName, thresholdRule } from "./ui/classes.js";
import { bar, facts, heading, section, table, warning } from "./ui/content.js";
import { h } from "./ui/dom.js";
import { term } from "./ui/glossary.js";

const USUAL_DRIFT = 0.05;
const CALIBRATIONS = { base_rates: "follow the classes’ rates", own: "are the model’s own" };

export function modelPage(card, scope) {
  const source = `${card.synthetic ? "Synthetic data" : "Data"}: ${card.source || "unnamed"}`;
  const served = card.gpu_batch
    ? `Batches of ${card.gpu_batch} or more run on ${card.device}, and the rest on cpu`
    : `Served on ${card.device}`;
  return h(
    "main.single",
    h(
      "div.stack",
      heading(card.model, card.model, source, `Created ${date(card.created)}`, served),
      warning(card.caveat),
      card.kind === "node" ? nodeModel(card, scope) : dynamicModel(card),
    ),
  );
}

function nodeModel(card, scope) {
  // A user's model may come with no metrics at all.
  const { baseline, calibration = baseline ? null : "own" } = card.metrics;
  const ranks = card.subject === "node" && card.task !== "value" && card.classifiers[0].methods.includes("sparse");
  return [
    overview(card, {
      Graphs: card.graphs && whole(card.graphs),
      [card.graphs ? "Nodes" : capital(card.plural)]: whole(card.nodes),
      Targets: card.targets && whole(card.targets),
      Links: whole(card.edges),
      Direction: card.directed && (card.link_types.length > 1 ? "one-way for some types or all" : "one-way"),
      "Link types": card.link_types.join(", "),
      "Link attributes": card.link_attributes.join(", "),
      Features: whole(card.features.length),
      Predicts: card.label_column,
      Flow: card.flow,
      Probabilities: card.task !== "value" && (CALIBRATIONS[calibration] ?? "treat classes as equally common"),
    }),
    baseline ? quality(card) : section("Held-out quality", null, h("p.muted", "This model was published without scores.")),
    section("Classifiers and methods", null, h("div.stack", card.classifiers.map((each) => offers(card, each)))),
    ranks && importance(card, scope),
  ];
}

function quality(card) {
  const { baseline, baselines = {}, majority_class, test_nodes } = card.metrics;
  const row = (name, scores, kind) => [
    name,
    ...["accuracy", "macro_f1", "auc"].map((key) => score(scores[key], kind, scores.intervals?.[key])),
  ];
  return section(
    "Held-out quality",
    h("span.muted", several(card, test_nodes), ", ", term("Held-out", "held out"), baseline.intervals && ", with 95% intervals"),
    table(
      ["Classifier", "Accuracy", "Macro F1", "AUC"],
      [
        ...card.classifiers.map(({ name, label }) => row(label, card.metrics[name])),
        ...Object.entries(baselines).map(([name, scores]) => row(`Baseline: ${name} only`, scores, "plain")),
        row(`Baseline: always “${className(card, majority_class)}”`, baseline, "plain"),
      ],
    ),
    ...card.classifiers
      .filter((each) => each.caveat && each.caveat !== card.caveat)
      .map((each) => warning(`${each.label}: ${each.caveat}`)),
  );
}

function offers(card, { label, description, methods, best_survival }) {
  const rows = methods.map((name) => {
    const method = card.methods.find((each) => each.name === name);
    return [method.label, method.description, name in best_survival ? `up to ${percent(best_survival[name])}` : "not measured"];
  });
  return h("div.offers", h("h3", label, " ", h("span.muted", description)), table(["Method", "What it does", "Survival"], rows));
}

function dynamicModel(card) {
  const { held_out, updates, oracle } = card.metrics;
  const agreement = (name, { accuracy, majority_baseline }) => [name, score(accuracy), score(majority_baseline, "plain")];
  const snapshots = card.snapshots.map(({ name, graphs, classes }) => {
    const update = updates.find((each) => each.snapshot === name);
    const usual = { at: USUAL_DRIFT, title: "The usual level" };
    const drift = update ? h("span.score", share(update.unfamiliar), bar(0, update.unfamiliar, null, usual)) : "–";
    return [name, whole(graphs), drift, update ? share(update.reclassified) : "–", classShares(card, classes, graphs)];
  });
  return [
    overview(card, {
      Graphs: whole(card.snapshots.reduce((sum, { graphs }) => sum + graphs, 0)),
      Snapshots: whole(card.snapshots.length),
      Oracle: card.oracle,
      Mode: card.mode,
    }),
    section(
      "Held-out quality",
      h("span.muted", `${count(held_out, "graph")} of the first snapshot, `, term("Held-out", "held out")),
      table(
        ["Agreement of", "Accuracy", "Baseline: the commoner class"],
        [agreement("The model with the oracle", card.metrics), oracle && agreement("The oracle with the data's labels", oracle)].filter(Boolean),
      ),
    ),
    section(
      "Drift",
      h("span.muted", `About ${100 * USUAL_DRIFT}% is usual where nothing drifts, and is marked`),
      table(["Snapshot", "Graphs", "Drift", "Reclassified", ["Share of ", card.classes.map((name, place) => [place > 0 && " / ", classTag(card, name)])]], snapshots),
    ),
  ];
}

function classShares(card, classes, graphs) {
  const parts = card.classes.map((name) => h("span", { "--colour": colour(card, name), "--share": classes[name] / graphs }));
  return h("span.score", card.classes.map((name) => share(classes[name] / graphs)).join(" / "), h("span.shares", parts));
}

function overview(card, entries) {
  const labels = (names) => names.map((name) => featureOf(card, name).label).join(", ");
  return h(
    "div.card.stack",
    facts(entries),
    card.labels?.length > 0
      ? h("p.tags", h("span.muted", card.task === "value" ? "Predicts" : "Labels"), card.labels.map((each) => h("bdi", labelName(card, each))))
      : h("p.tags", h("span.muted", "Classes"), card.classes.map((name) => classTag(card, name))),
    card.threshold && h("p", thresholdRule(card), card.labels.length > 1 && " The same holds for each label."),
    card.immutable?.length > 0 && h("p", h("span.muted", "Never changed: "), labels(card.immutable)),
    card.protected?.length > 0 && h("p", h("span.muted", "Protected: "), labels(card.protected)),
  );
}

function score(value, kind, interval) {
  if (value === null) return "–";
  const range = interval && h("span.muted", interval.map((end) => end.toFixed(2)).join("–"));
  return h("span.score", value.toFixed(3), range, bar(0, value, kind));
}
