"""The classifiers beside the baselines, as means over five seeds. Prints a Markdown table.

    python benchmarks/classifiers.py --store DIR --data DIR GRAPH ...

"Behind" is the best baseline's mean less the flow's. "Rate error" is the largest gap between a class's share
of the test nodes and the flow's mean probability for it: the mean over the seeds, and the worst.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from rig import print_table
from trained import SEEDS, bundle_of, parser_for


def rows(options: argparse.Namespace, name: str) -> Iterator[list[str]]:
    runs = [bundle_of(options, name, seed).manifest.metrics for seed in SEEDS[: options.seeds]]
    models = [[run["flow"], run["gcn"], *run["baselines"].values(), run["baseline"]] for run in runs]
    errors = [
        max(
            abs(run["flow"]["mean_probabilities"][label] - rate) for label, rate in run["class_rates"].items()
        )
        for run in runs
    ]
    first = [name, f"{np.mean(errors):.3f}, {max(errors):.3f}"]
    for key, label in {"accuracy": "Accuracy", "auc": "AUC"}.items():
        if key == "accuracy" or len(runs[0]["class_rates"]) == 2:
            means = np.mean([[scores[key] for scores in run] for run in models], axis=0)
            yield [
                first[0],
                label,
                *(f"{mean:.3f}" for mean in means),
                f"{max(means[2:]) - means[0]:+.3f}",
                first[1],
            ]
            first = ["", ""]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="use only the first so many")
    options = parser.parse_args()
    print_table(
        ["Graph", "Score", "Flow", "GCN", "Features only", "Degree only", "Majority", "Behind", "Rate error"],
        (row for name in options.names for row in rows(options, name)),
    )


if __name__ == "__main__":
    main()
