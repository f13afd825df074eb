"""Whether answers are found, true, short, quick, varied and on time. Prints Markdown tables.

Queries are for random nodes and random other classes, in process, on one thread.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean, median
from time import perf_counter
from typing import Any

import numpy as np
import torch
from rig import print_table
from timing import Trial, in_turns, random_queries
from trained import LABELS, bundle_of, parser_for

from counterflow.answers import Explanation
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery

GRAPHS = ("synthetic", "loans", "papers", "cora", "iclr", "cora-ml")
METHODS = ("ecinn", "sparse")
CHECKS, BULK = 10, 10_000

Row = Sequence[object]


class Served:
    def __init__(self, options: argparse.Namespace, name: str, **recipe: Any) -> None:
        bundle = bundle_of(options, name, **recipe)
        self.label, self.trained = LABELS[name] + ", graph flow" * bool(recipe), BundleParts.load(bundle)
        self.local, self.whole = NodeModel(bundle, "cpu"), NodeModel(bundle, "cpu", whole_graph=True)
        self.local.warm()

    def trial(self, count: int, **fields: object) -> Trial:
        return Trial(self.local, random_queries(self.trained, count, **fields))

    def confirms(self, answer: Explanation) -> bool:
        features = {change.feature: change.after for change in answer.changes}
        verdict = self.whole.classify(ClassifyQuery(node_id=answer.node_id, features=features))
        return verdict.predicted_class == answer.target_class

    def bulk_rate(self) -> float:
        ids, seconds = np.random.default_rng(0).choice(self.trained.graph.ids, BULK).tolist(), []
        for _ in range(3):
            started = perf_counter()
            self.local.explain_many(ids, progress=False)
            seconds.append(perf_counter() - started)
        return BULK / median(seconds)


def speed(served: Served, count: int, *, bulk: bool) -> Row:
    trials = in_turns([served.trial(count, method=method) for method in METHODS], 50)
    found = [[answer for answer in trial.answers if answer.valid] for trial in trials]
    checked = [served.confirms(answer) for answers in found for answer in answers[:CHECKS]]
    return (
        served.label,
        f"{served.trained.graph.x.shape[1]:,}",
        " / ".join(f"{trial.found:.1%}" for trial in trials),
        " / ".join(f"{fmean(answer.summary.changed for answer in answers):.1f}" for answers in found),
        " / ".join(f"{trial.median:.2f}" for trial in trials),
        f"{served.bulk_rate():,.0f}" if bulk else "",
        f"{sum(checked)} of {len(checked)}",
    )


def variety(models: Sequence[Served], count: int) -> Iterator[Row]:
    for served in models:
        returned, overlap = [], []
        for method in METHODS:
            answers, overlaps = served.trial(count, method=method, alternatives=3).run().answers, []
            for answer in answers:
                sets = [
                    {change.feature for change in each.changes} for each in (answer, *answer.alternatives)
                ]
                overlaps += [len(one & other) / len(one | other) for one, other in combinations(sets, 2)]
            returned.append(f"{fmean(len(answer.alternatives) for answer in answers):.1f}")
            overlap.append(f"{fmean(overlaps):.2f}")
        yield served.label, " / ".join(returned), " / ".join(overlap)


def punctuality(served: Served, deadline: int) -> str:
    hopeless = {"constraints": {"max_changes": 1}, "min_probability": 0.999999, "deadline_ms": deadline}
    trials = [served.trial(20, method=method, **hopeless).run() for method in (*METHODS, "wachter")]
    if any(trial.found for trial in trials):
        raise SystemExit("A search that was meant to be hopeless succeeded, so there is no figure.")
    return f"{max(ms for trial in trials for ms in trial.milliseconds):.0f}"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument(
        "--queries", type=int, default=1_000, help="for each method; the graph flow gets a fifth"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    models, graph_flow = (
        {name: Served(options, name) for name in GRAPHS},
        Served(options, "cora", flow="graph"),
    )
    print_table(
        ["Graph", "Columns", "Found", "Mean edits", "Median ms", "In bulk, a second", "Confirmed"],
        [
            *(speed(served, options.queries, bulk=True) for served in models.values()),
            speed(graph_flow, options.queries // 5, bulk=False),
        ],
    )
    print_table(
        ["Asked for three alternatives", "Mean returned", "Mean Jaccard overlap"],
        variety([models[name] for name in ("synthetic", "cora", "cora-ml")], 100),
    )
    print_table(
        ["Longest of 60 hopeless searches, ms", "Deadline 5", "50", "200"],
        (
            [each.label, *(punctuality(each, ms) for ms in (5, 50, 200))]
            for each in (models["cora"], graph_flow)
        ),
    )


if __name__ == "__main__":
    main()
