"""Whether answers are found, true, short, varied and on time. Prints Markdown tables.

    python benchmarks/answers.py --store DIR --cora FOLDER --cora-ml FOLDER

Queries are for random nodes and random other classes, in process, on one thread.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
from rig import print_table, train_if_missing
from timing import Trial, in_turns, random_queries

from counterflow.answers import Explanation
from counterflow.node.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import Classifier, ClassifyQuery
from counterflow.store import Store

Row = Sequence[object]


class Served:
    def __init__(self, store: Path, name: str) -> None:
        bundle = Store(store).open(name)
        self.name, self.trained = name, BundleParts.load(bundle)
        self.local, self.whole = NodeModel(bundle, "cpu"), NodeModel(bundle, "cpu", whole_graph=True)
        self.local.warm()

    def trial(self, count: int, **fields: object) -> Trial:
        return Trial(self.local, random_queries(self.trained, count, **fields))


def applied(answer: Explanation, classifier: Classifier = "flow") -> ClassifyQuery:
    features = {change.feature: change.after for change in answer.changes}
    return ClassifyQuery(node_id=answer.node_id, classifier=classifier, features=features)


def edits(answers: Sequence[Explanation]) -> float:
    return median(answer.summary.changed for answer in answers if answer.valid)


def validity(models: Sequence[Served], count: int, checks: int) -> Iterator[Row]:
    for served, w in product(models, (1, 2)):
        trial = served.trial(count, w=w).run()
        valid = [answer for answer in trial.answers if answer.valid][:checks]
        agreed = sum(served.whole.classify(applied(a)).predicted_class == a.target_class for a in valid)
        confirmed = f"{agreed} of {len(valid)}"
        yield served.name, w, f"{trial.found:.1%}", confirmed, edits(trial.answers), f"{trial.median:.2f}"


def sparseness(models: Sequence[Served], count: int) -> Iterator[Row]:
    for served in models:
        sparse, ecinn = in_turns([served.trial(count, method=name, w=1) for name in ("sparse", "ecinn")], 50)
        flips = fmean(
            served.local.classify(applied(answer, "gcn")).predicted_class == answer.target_class
            for answer in sparse.answers
        )
        times = f"{sparse.median:.2f}", f"{sparse.median / ecinn.median:.1f}×"
        yield served.name, f"{sparse.found:.1%}", edits(sparse.answers), f"{flips:.1%}", *times


def variety(models: Sequence[Served], count: int) -> Iterator[Row]:
    for served, method in product(models, ("ecinn", "sparse")):
        answers, overlaps = served.trial(count, method=method, alternatives=3).run().answers, []
        for answer in answers:
            sets = [{change.feature for change in each.changes} for each in (answer, *answer.alternatives)]
            overlaps += [len(one & other) / len(one | other) for one, other in combinations(sets, 2)]
        returned = fmean(len(answer.alternatives) for answer in answers)
        yield served.name, method, f"{returned:.2f}", f"{fmean(overlaps):.2f}"


def punctuality(models: Sequence[Served], count: int) -> Iterator[Row]:
    hopeless = {"constraints": {"max_changes": 1}, "min_probability": 0.999999}
    for served, deadline in product(models, (5, 50, 200)):
        trials = [
            served.trial(count, method=method, deadline_ms=deadline, **hopeless).run()
            for method in ("ecinn", "sparse", "wachter")
        ]
        if any(trial.found for trial in trials):
            raise SystemExit("A search that was meant to be hopeless succeeded, so there is no figure.")
        longest = (f"{np.max(trial.milliseconds):.1f}" for trial in trials)
        yield served.name, deadline, *longest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True, help="bundles that it lacks are trained into it")
    parser.add_argument("--cora", default="cora", help="Cora's folder; by default it is downloaded")
    parser.add_argument("--cora-ml", default="cora-ml", help="likewise")
    parser.add_argument("--queries", type=int, default=1_000, help="for each row of the first two tables")
    parser.add_argument("--checks", type=int, default=50, help="answers of a row put to the whole graph")
    options = parser.parse_args()
    torch.set_num_threads(1)
    models = []
    for name, source, flow in (
        ("cora", options.cora, "conditional"),
        ("cora-graph", options.cora, "graph"),
        ("cora-ml", options.cora_ml, "conditional"),
        ("synthetic", "synthetic", "conditional"),
    ):
        train_if_missing(options.store, name, source, "--flow", flow)
        models.append(Served(options.store, name))
    print_table(
        ["`sparse`, `w` = 1", "Found", "Median edits", "Also flips the GCN", "Median ms", "Over ECINN's"],
        sparseness(models[:3], options.queries),
    )
    print_table(
        ["Three alternatives", "Method", "Mean returned", "Mean Jaccard"],
        variety([models[0], *models[2:]], 100),
    )
    print_table(
        ["Longest hopeless search, ms", "Deadline", "`ecinn`", "`sparse`", "`wachter`"],
        punctuality(models[:2], 20),
    )
    print_table(
        ["ECINN", "`w`", "Found", "Confirmed by the whole graph", "Median edits", "Median ms"],
        validity(models, options.queries, options.checks),
    )


if __name__ == "__main__":
    main()
