"""`sparse` against DiCE, on the same model, nodes and targets. Prints a Markdown table.

DiCE (Mothilal, Sharma and Tan, "Explaining Machine Learning Classifiers through Diverse Counterfactual
Explanations") gets the synthetic graph's features as float64 columns, and the node's local view as its
model. It stops at a probability of 0.5, so `sparse` is asked for that too. DiCE's set-up is not timed.
Both sides' answers are judged in the same way: by classifying the node with the changes made.
"""

import os
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from statistics import median
from time import perf_counter

os.environ["TQDM_DISABLE"] = "1"  # Read on import, and DiCE has no switch for its progress bars.

import dice_ml
import numpy as np
import pandas as pd
import torch
from raiutils.exceptions import UserConfigValidationException
from rig import print_table
from timing import Trial, random_queries
from trained import bundle_of, parser_for

from counterflow.models.base import View
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery

METHODS = ["genetic", "random", "gradient"]

Changes = Mapping[str, float | str]
Outcome = tuple[Changes, float]


class ViewAsEstimator:
    """One node's view, behind the two methods of scikit-learn that DiCE calls."""

    def __init__(self, view: View) -> None:
        self._view = view

    @torch.inference_mode()
    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        return self._view.logits(torch.tensor(np.array(rows, np.float64))[None])[0].softmax(1).numpy()

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.predict_proba(rows).argmax(1)


class ViewAsModule(torch.nn.Module):
    """For DiCE's gradient method, which scales the columns from 0 to 1, and knows only two classes."""

    def __init__(self, view: View, table: pd.DataFrame, target: int) -> None:
        super().__init__()
        self._view, self._target = view, target
        self._low, self._high = torch.tensor(table.min().to_numpy()), torch.tensor(table.max().to_numpy())

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        x = self._low + rows.double().reshape(1, -1, len(self._low)) * (self._high - self._low)
        return self._view.logits(x).softmax(2)[..., self._target].reshape(*rows.shape[:-1], 1)


def ask_dice(model: NodeModel, trained: BundleParts, query: CounterfactualQuery, method: str) -> Outcome:
    graph = trained.graph
    names, node = [feature.name for feature in graph.features], graph.ids.index(query.node_id)
    table = pd.DataFrame(graph.x.astype(np.float64), columns=names)
    data = dice_ml.Data(dataframe=table.assign(y=graph.labels), continuous_features=names, outcome_name="y")
    view = model._engine.dispatcher.host.viewers["flow"].view(torch.tensor([node]))
    target, before = graph.classes.index(query.target_class), table.iloc[[node]]
    if method == "gradient":
        wrapped = dice_ml.Model(ViewAsModule(view, table, target), backend="PYT", func="ohe-min-max")
        target = 1
    else:
        wrapped = dice_ml.Model(ViewAsEstimator(view), backend="sklearn")
    dice = dice_ml.Dice(data, wrapped, method=method)
    random.seed(0)
    np.random.seed(0)
    started = perf_counter()
    try:
        with redirect_stdout(sys.stderr):
            (found,) = dice.generate_counterfactuals(
                before, total_CFs=1, desired_class=target
            ).cf_examples_list
    except UserConfigValidationException:  # Its way to say that it found nothing.
        return {}, 1000 * (perf_counter() - started)
    elapsed = 1000 * (perf_counter() - started)
    answers = found.final_cfs_df if found.final_cfs_df_sparse is None else found.final_cfs_df_sparse
    after = answers.iloc[0][names].astype(float)
    return after[~np.isclose(after, before.iloc[0], atol=1e-5)].to_dict(), elapsed


def edits_if_valid(model: NodeModel, query: CounterfactualQuery, changes: Changes) -> int | None:
    verdict = model.classify(ClassifyQuery(node_id=query.node_id, features=changes))
    return len(changes) if verdict.predicted_class == query.target_class else None


def row(
    name: str, edits: Sequence[int | None], ours: Sequence[int | None], times: list[float], our_ms: float
) -> list[object]:
    both = [(their, our) for their, our in zip(edits, ours, strict=True) if their and our]
    medians = [median(column) for column in zip(*both, strict=True)] or ["", ""]
    return [
        name,
        f"{sum(map(bool, edits))} of {len(edits)}",
        *medians,
        f"{median(times):,.2f}",
        f"{median(times) / our_ms:,.0f}×",
    ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--queries", type=int, default=30)
    parser.add_argument("--gradient-queries", type=int, default=3, help="that method is far slower")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS[:2])
    options = parser.parse_args()
    torch.set_num_threads(1)
    bundle = bundle_of(options, "synthetic")
    model, trained = NodeModel(bundle, "cpu"), BundleParts.load(bundle)
    model.warm()
    queries = random_queries(trained, options.queries, method="sparse", min_probability=0.5)
    trial = Trial(model, queries).run()
    ours = [
        edits_if_valid(model, query, {change.feature: change.after for change in answer.changes})
        for query, answer in zip(queries, trial.answers, strict=True)
    ]

    def rows() -> Iterator[list[object]]:
        yield row("Counterflow, `sparse`", ours, ours, trial.milliseconds, trial.median)
        for method in options.methods:
            asked = queries[: options.gradient_queries] if method == "gradient" else queries
            changes, times = zip(*(ask_dice(model, trained, query, method) for query in asked), strict=True)
            edits = [edits_if_valid(model, *pair) for pair in zip(asked, changes, strict=True)]
            yield row(f"DiCE, `{method}`", edits, ours[: len(asked)], list(times), trial.median)

    print_table(["Method", "Found", "Median edits", "Ours, on those nodes", "Median ms", "Over ours"], rows())


if __name__ == "__main__":
    main()
