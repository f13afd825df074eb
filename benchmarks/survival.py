"""Stated survival against real retrainings. Prints a Markdown table.

    python benchmarks/survival.py --store DIR --data DIR GRAPH ...

One model answers for its test nodes, each with its runner-up as the target. Four others, fully trained with
other seeds and splits, judge the answers. "Holds" is the share of their verdicts that give the target. Each
method is asked with its defaults, and again with `min_survival` 0.9.
"""

import argparse
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from rig import print_table
from trained import SEEDS, bundle_of, parser_for

from counterflow.graph import Split
from counterflow.node.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from training.evaluation.under_test import ModelUnderTest


def measure(
    model: NodeModel, judges: Sequence[ModelUnderTest], ids: Sequence[str], **fields: Any
) -> list[str]:
    answers: list[Any] = model.answer([CounterfactualQuery(node_id=node_id, **fields) for node_id in ids])
    found = [answer for answer in answers if answer.valid]
    if not found:
        return ["0%", "", "", ""]
    held = fmean(judge.reach_target(found, fields["classifier"]).mean() for judge in judges)
    stated = fmean(answer.summary.survival for answer in found)
    edits = fmean(answer.summary.changed for answer in found)
    return [f"{len(found) / len(ids):.0%}", f"{edits:.1f}", f"{stated:.0%}", f"{held:.0%}"]


def rows(options: argparse.Namespace, name: str) -> Iterator[list[str]]:
    bundle = bundle_of(options, name, options.seed, twins=True)
    judges = [ModelUnderTest(bundle_of(options, name, seed), "cpu") for seed in SEEDS[1:]]
    model, graph = NodeModel(bundle, "cpu"), BundleParts.load(bundle).graph
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(graph.split == Split.TEST))[: options.nodes]
    for asked in options.methods.split(","):
        classifier, method = asked.split(":")
        cells = (
            measure(
                model, judges, [graph.ids[n] for n in nodes], classifier=classifier, method=method, **more
            )
            for more in ({}, {"min_survival": 0.9})
        )
        yield [name, classifier, f"`{method}`", *(cell for part in cells for cell in part)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument(
        "--seed", type=int, default=0, help="of the model that answers; the judges have 1 to 4"
    )
    parser.add_argument("--nodes", type=int, default=200)
    parser.add_argument("--methods", default="flow:ecinn,flow:sparse,flow:nearest,gcn:sparse")
    options = parser.parse_args()
    columns = ["Found", "Edits", "Stated", "Holds"]
    print_table(
        ["Graph", "Classifier", "Method", *columns, *(f"{column} at 0.9" for column in columns)],
        (row for name in options.names for row in rows(options, name)),
    )


if __name__ == "__main__":
    main()
