"""Whether answers convince another classifier, and real retrainings. Prints a Markdown table.

One model answers for its test nodes, each with its runner-up as the target. Four others, fully trained with
other seeds and splits, judge the answers. Each cell is for the defaults, and then for `min_survival` 0.9.
"""

import argparse
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from rig import print_table
from trained import LABELS, SEEDS, bundle_of, parser_for

from counterflow.graph import Split
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from training.evaluation.under_test import ModelUnderTest

ON_THE_GCN_TOO = ("cora", "papers", "loans")


def measure(
    tested: ModelUnderTest, judges: Sequence[ModelUnderTest], ids: Sequence[str], **fields: Any
) -> list[str]:
    answers = tested.answer([CounterfactualQuery(node_id=node_id, **fields) for node_id in ids])
    found = [answer for answer in answers if answer.valid]
    if not found:
        return ["0%", *["none"] * 4]
    other = "gcn" if fields["classifier"] == "flow" else "flow"
    before = tested.answer([ClassifyQuery(node_id=answer.node_id, classifier=other) for answer in found])
    to_win = [a for a, was in zip(found, before, strict=True) if was.predicted_class != a.target_class]
    return [
        f"{len(found) / len(ids):.0%}",
        f"{fmean(answer.summary.changed for answer in found):.1f}",
        f"{tested.reach_target(to_win, other).mean():.0%}",
        f"{fmean(answer.summary.survival for answer in found):.0%}",
        f"{fmean(judge.reach_target(found, fields['classifier']).mean() for judge in judges):.0%}",
    ]


def rows(options: argparse.Namespace, name: str) -> Iterator[list[str]]:
    tested, *judges = (ModelUnderTest(bundle_of(options, name, seed), "cpu") for seed in SEEDS)
    graph, label = tested.graph, LABELS[name]
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(graph.split == Split.TEST))[: options.nodes]
    ids = [graph.ids[node] for node in nodes]
    asked = {"`ecinn`": ("flow", "ecinn"), "`sparse`": ("flow", "sparse")}
    if name in ON_THE_GCN_TOO:
        asked["`sparse`, GCN"] = ("gcn", "sparse")
    for title, (classifier, method) in asked.items():
        sides = (
            measure(tested, judges, ids, classifier=classifier, method=method, min_survival=least)
            for least in (None, 0.9)
        )
        yield [label, title, *map(" / ".join, zip(*sides, strict=True))]
        label = ""


def main() -> None:
    parser = parser_for(__doc__, list(LABELS))
    parser.add_argument("--nodes", type=int, default=100)
    options = parser.parse_args()
    print_table(
        ["Graph", "Method", "Found", "Mean edits", "Transfer", "Stated", "Holds"],
        (row for name in options.graphs for row in rows(options, name)),
    )


if __name__ == "__main__":
    main()
