"""The classifiers beside the baselines, as means over five seeds. Prints a Markdown table."""

import argparse
from collections.abc import Iterator

import numpy as np
from rig import print_table
from trained import LABELS, SEEDS, bundle_of, parser_for


def rows(options: argparse.Namespace, name: str) -> Iterator[list[str]]:
    runs = [bundle_of(options, name, seed).manifest.metrics for seed in SEEDS]
    models = [[run["flow"], run["gcn"], *run["baselines"].values(), run["baseline"]] for run in runs]
    errors = [
        max(
            abs(run["flow"]["mean_probabilities"][label] - rate) for label, rate in run["class_rates"].items()
        )
        for run in runs
    ]
    first = [LABELS[name], f"{max(errors):.3f}"]
    for key, label in {"accuracy": "Accuracy", "auc": "AUC"}.items():
        if key == "accuracy" or len(runs[0]["class_rates"]) == 2:
            means = np.mean([[scores[key] for scores in run] for run in models], axis=0)
            yield [first[0], label, *(f"{mean:.3f}" for mean in means), first[1]]
            first = ["", ""]


def main() -> None:
    options = parser_for(__doc__, list(LABELS)).parse_args()
    print_table(
        ["Graph", "Score", "Flow", "GCN", "Features only", "Degree only", "Majority", "Rate error"],
        (row for name in options.graphs for row in rows(options, name)),
    )


if __name__ == "__main__":
    main()
