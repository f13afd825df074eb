// The model page: what it was trained on, and how good it is.

import { count, whole } from "./format.js";
import { importance } from "./node/importance.js";
import { classTag } from "./ui/classes.js";
import { bar, caveat, facts, heading, section, table } from "./ui/content.js";
import { h } from "./ui/dom.js";

export function modelPage(card, scope) {
  const trained = new Date(card.created).toLocaleDateString("en-GB", { dateStyle: "long" });
  const source = `${card.synthetic ? "Synthetic data" : "Data"}: ${card.source || "unnamed"}`;
  const served = card.gpu_batch
    ? `Batches of ${card.gpu_batch} or more run on ${card.device}, and the rest on cpu`
    : `Served on ${card.device}`;
  return h(
    "main.single",
    h(
      "div.stack",
      heading(card.model, card.model, source, `Trained ${trained}`, served),
      caveat(card),
      card.kind === "node" ? nodeModel(card, scope) : dynamicModel(card),
    ),
  );
}

function nodeModel(card, scope) {
  const { baseline, baselines = {}, calibration, majority_class, test_nodes } = card.metrics;
  const row = (name, scores, kind) => [
    name,
    ...["accuracy", "macro_f1", "auc"].map((key) => score(scores[key], kind, scores.intervals?.[key])),
  ];
  return [
    overview(card, {
      Nodes: whole(card.nodes),
      Links: whole(card.edges),
      Features: whole(card.features.length),
      Flow: card.flow,
      Probabilities: calibration === "base_rates" ? "follow the classes’ rates" : "treat classes as equally common",
    }),
    section(
      "Held-out quality",
      h("span.muted", count(test_nodes, "test node"), baseline.intervals && ", with 95% intervals"),
      table(
        ["Classifier", "Accuracy", "Macro F1", "AUC"],
        [
          ...card.classifiers.map(({ name, label }) => row(label, card.metrics[name])),
          ...Object.entries(baselines).map(([name, scores]) => row(`Baseline: ${name} only`, scores, "plain")),
          row(`Baseline: always “${majority_class}”`, baseline, "plain"),
        ],
      ),
      ...card.classifiers
        .filter((each) => each.caveat && each.caveat !== card.caveat)
        .map((each) => caveat({ caveat: `${each.label}: ${each.caveat}` })),
    ),
    importance(card, scope),
  ];
}

function dynamicModel(card) {
  const { held_out, updates, oracle } = card.metrics;
  const agreement = (name, { accuracy, majority_baseline }) => [name, score(accuracy), score(majority_baseline, "plain")];
  const share = (value) => (value === undefined ? "–" : `${(100 * value).toFixed(1)}%`);
  const snapshots = card.snapshots.map(({ name, graphs }) => {
    const drift = updates.find((update) => update.snapshot === name);
    return [name, whole(graphs), share(drift?.unfamiliar), share(drift?.reclassified)];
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
      h("span.muted", `${count(held_out, "graph")} of the first snapshot`),
      table(
        ["Agreement of", "Accuracy", "Baseline: the commoner class"],
        [agreement("The model with the oracle", card.metrics), oracle && agreement("The oracle with the data's labels", oracle)].filter(Boolean),
      ),
    ),
    section(
      "Snapshots",
      null,
      table(["Snapshot", "Graphs", "Unfamiliar on arrival", "Reclassified by the update"], snapshots),
    ),
  ];
}

function overview(card, entries) {
  return h(
    "div.card.stack",
    facts(entries),
    h("p.tags", h("span.muted", "Classes"), card.classes.map((name) => classTag(card, name))),
    card.immutable?.length > 0 && h("p", h("span.muted", "Never changed: "), card.immutable.join(", ")),
  );
}

function score(value, kind, interval) {
  if (value === null) return "–";
  const range = interval && h("span.muted", interval.map((end) => end.toFixed(2)).join("–"));
  return h("span.score", value.toFixed(3), range, bar(0, value, kind));
}
