"""All that `counterflow evaluate` says of a bundle, as data and as tables."""

from typing import Any

import numpy as np

from counterflow.engine.verdict import decision, votes_of
from counterflow.graphs.graph import Split
from counterflow.models.registry import classifiers_by_name
from counterflow.render.terminal import Progress
from training.evaluation.methods import judge_method, methods_of
from training.evaluation.quality import quality_table
from training.evaluation.tables import Table, cell, cells, headings
from training.evaluation.truth import other_classes
from training.evaluation.under_test import ModelUnderTest
from training.metrics import judge_classifier
from training.pipeline import quality_of

_ANSWER_COLUMNS = ("w", "found", "edits", "l1", "plausibility", "transfer", "median_ms", "p95_ms")
_ADVICE_COLUMNS = ("survival", "effort", "broken_rules")
_TRUTH_COLUMNS = ("tp", "fp", "magnitude", "irrelevant", "planted")


def evaluate(tested: ModelUnderTest, most_pairs: int, w: float | None, progress: Progress) -> dict[str, Any]:
    """Judge the classifiers, and every method on the same pairs, whose targets no classifier predicts.

    Without a split, any node may have been trained on, so only the methods are judged.
    """
    graph, card, readout = tested.graph, tested.model.card(), tested.parts.task.readout()
    decided = (np.asarray(decision(votes_of(readout, logits))) for logits in tested.logits.values())
    pairs, scored = (
        other_classes(graph, *decided, most=most_pairs),
        {} if graph.split is None else tested.logits,
    )
    # An older bundle's own metrics lack the intervals and the plain models.
    older = bool(scored) and "baselines" not in card.metrics
    methods = methods_of(tested) if len(pairs.nodes) else {}
    return {
        **card.model_dump(include={"model", "source", "synthetic", "device", "caveat"}),
        "test_nodes": int(np.count_nonzero(graph.split == Split.TEST)),
        "pairs": len(pairs.nodes),
        "metrics": quality_of(tested.parts, balanced=True) if older else card.metrics,
        "classifiers": {name: judge_classifier(graph, logits, readout) for name, logits in scored.items()},
        "methods": {name: judge_method(tested, name, pairs, w, progress) for name in methods},
    }


def tables(report: dict[str, Any]) -> list[Table]:
    methods, held_out = report["methods"], bool(report["classifiers"])
    result, node = (_classifier_tables(report), "held-out node") if held_out else ([], "node")
    known = [column for column in _TRUTH_COLUMNS if any(column in row for row in methods.values())]
    for title, columns in (
        (f"Answers for {report['pairs']:,} pairs of a {node} and another class", _ANSWER_COLUMNS),
        ("As advice. Survival is the answers' own estimate", _ADVICE_COLUMNS),
        ("Against the ground truth", known),
    ):
        if columns:
            rows = [[name, *cells(row, columns)] for name, row in methods.items()]
            result.append(Table(title, ["Method", *headings(columns)], rows))
    return result


def _classifier_tables(report: dict[str, Any]) -> list[Table]:
    kinds = classifiers_by_name()
    classifiers = {kinds[name].label: scores for name, scores in report["classifiers"].items()}
    return [
        _f1(report["test_nodes"], classifiers),
        quality_table(report["metrics"]),
        _rates(report["metrics"], {kinds[name].label: name for name in report["classifiers"]}),
        *(_calibration(*each) for each in classifiers.items()),
    ]


def _f1(nodes: int, classifiers: dict[str, Any]) -> Table:
    scores = list(classifiers.values())
    rows = [
        [name, f"{own['nodes']:,}", *(cell("f1", each["classes"][name]["f1"]) for each in scores)]
        for name, own in scores[0]["classes"].items()
    ]
    rows.append(["Macro F1", f"{nodes:,}", *(cell("macro_f1", each["macro_f1"]) for each in scores)])
    return Table("F1 on the held-out nodes", ["Class", "Nodes", *classifiers], rows)


def _rates(metrics: dict[str, Any], names: dict[str, str]) -> Table:
    columns = [metrics["class_rates"], *(metrics[name]["mean_probabilities"] for name in names.values())]
    rows = [[name, *(cell("stated", column[name]) for column in columns)] for name in columns[0]]
    return Table("Each class's rate, and its mean probability", ["Class", "Rate", *names], rows)


def _calibration(name: str, scores: dict[str, Any]) -> Table:
    columns = ("nodes", "stated", "accuracy")
    return Table(
        f"{name} calibration: expected error {scores['calibration_error']:.3f}",
        ["Probability", *headings(columns)],
        [[f"{b['low']:.1f} to {b['high']:.1f}", *cells(b, columns)] for b in scores["calibration"]],
    )
