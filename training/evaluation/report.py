"""All that `counterflow evaluate` says of a bundle, as data and as tables."""

from typing import Any

import numpy as np

from counterflow.graph import Split
from training.evaluation.classifiers import judge_classifier
from training.evaluation.methods import METHODS, judge_method
from training.evaluation.subject import Subject
from training.evaluation.tables import Table, cells, headings
from training.evaluation.truth import other_classes
from training.fit.loop import Progress

_ANSWER_COLUMNS = ("w", "found", "edits", "l1", "plausibility", "transfer", "median_ms", "p95_ms")
_TRUTH_COLUMNS = ("tp", "fp", "magnitude", "irrelevant", "planted")


def evaluate(subject: Subject, most_pairs: int, w: float | None, progress: Progress) -> dict[str, Any]:
    """Every method gets the same pairs, whose targets neither classifier predicts to begin with."""
    graph, card = subject.graph, subject.model.card()
    pairs = other_classes(graph, *(logits.argmax(1) for logits in subject.logits.values()), most=most_pairs)
    methods = METHODS if len(pairs.nodes) else {}
    return {
        **card.model_dump(include={"model", "source", "synthetic", "device", "caveat"}),
        "test_nodes": int(np.count_nonzero(graph.split == Split.TEST)),
        "pairs": len(pairs.nodes),
        "classifiers": {name: judge_classifier(graph, logits) for name, logits in subject.logits.items()},
        "methods": {name: judge_method(subject, name, pairs, w, progress) for name in methods},
    }


def tables(report: dict[str, Any]) -> list[Table]:
    methods, flow, gcn = report["methods"], report["classifiers"]["flow"], report["classifiers"]["gcn"]
    result = [_f1(report["test_nodes"], flow, gcn), _calibration("flow", flow), _calibration("GCN", gcn)]
    known = [column for column in _TRUTH_COLUMNS if any(column in row for row in methods.values())]
    for title, columns in (
        (f"Answers for {report['pairs']:,} pairs of a held-out node and another class", _ANSWER_COLUMNS),
        ("Against the ground truth", known),
    ):
        if columns:
            rows = [[name, *cells(row, columns)] for name, row in methods.items()]
            result.append(Table(title, ["Method", *headings(columns)], rows))
    return result


def _f1(nodes: int, flow: dict[str, Any], gcn: dict[str, Any]) -> Table:
    rows = [
        [name, f"{own['nodes']:,}", *cells(own, ["f1"]), *cells(gcn["classes"][name], ["f1"])]
        for name, own in flow["classes"].items()
    ]
    rows.append(["Macro F1", f"{nodes:,}", *cells(flow, ["macro_f1"]), *cells(gcn, ["macro_f1"])])
    return Table("F1 on the held-out nodes", ["Class", "Nodes", "Flow", "GCN"], rows)


def _calibration(name: str, scores: dict[str, Any]) -> Table:
    columns = ("nodes", "stated", "accuracy")
    return Table(
        f"Calibration of the {name}: expected error {scores['calibration_error']:.3f}",
        ["Probability", *headings(columns)],
        [[f"{b['low']:.1f} to {b['high']:.1f}", *cells(b, columns)] for b in scores["calibration"]],
    )
