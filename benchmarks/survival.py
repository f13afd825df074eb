"""Stated survival against real retrainings, and transfer to the other classifier. Prints Markdown tables.

Three seeds' models answer for their test nodes, each with its runner-up as the target. Eight more seeds, none
of them a twin's, judge the answers. Physics has one seed and four judges. The plot is left in the store.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from rig import print_table
from trained import LABELS, LOANS_PROFILE, bundle_of, parser_for, served_seeds

from counterflow.answers import Explanation
from counterflow.graph import Split
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from training.evaluation.under_test import ModelUnderTest

PROFILED = "loans-profile"
GRAPHS = LABELS | {PROFILED: LABELS["loans"] + ", with its profile"}
FLOW = {f"`{method}`": {"method": method} for method in ("ecinn", "sparse", "nearest")}
GCN, MIXED = {"`sparse`, GCN": {"classifier": "gcn"}}, {"`mixed`": {"method": "mixed"}}
MORE = {
    "cora": GCN,
    "cora-linqs": {"`links`": {"method": "links"}, "`sparse`, both": {"classifier": "both"}},
    "papers": GCN | MIXED,
    "loans": GCN,
}
TRANSFER = {
    "`ecinn`": {},
    "`ecinn`, `w` = 1.5": {"w": 1.5},
    "`ecinn`, `w` = 2": {"w": 2},
    "`ecinn`, `w` = 3": {"w": 3},
    "`sparse`": {"method": "sparse"},
    "`sparse`, `w` = 3": {"method": "sparse", "w": 3},
    "`sparse`, GCN": {"classifier": "gcn"},
    "`sparse`, both": {"classifier": "both"},
}


class Trial(NamedTuple):
    """One served model's found answers, and the share of judges that each convinces."""

    asked: int
    found: list[Explanation]
    held: np.ndarray

    @property
    def stated(self) -> np.ndarray:
        return np.array([answer.summary.survival for answer in self.found])


def model_of(options: argparse.Namespace, name: str, seed: int) -> ModelUnderTest:
    recipe = {"profile": LOANS_PROFILE} if name == PROFILED else {}
    return ModelUnderTest(bundle_of(options, "loans" if recipe else name, seed, **recipe), "cpu")


def ask(tested: ModelUnderTest, most: int, **fields: Any) -> tuple[int, list[Explanation]]:
    """How many test nodes lack their target, and the answers that were found for them."""
    graph, desired = tested.graph, tested.parts.task.desired
    wanting = (graph.split == Split.TEST) & (tested.logits["flow"].argmax(1) != desired)
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(wanting))[:most]
    answers = tested.answer([CounterfactualQuery(node_id=graph.ids[node], **fields) for node in nodes])
    return len(nodes), [answer for answer in answers if answer.status == "found"]


def trial(tested: ModelUnderTest, judges: Sequence[ModelUnderTest], most: int, **fields: Any) -> Trial:
    asked, found = ask(tested, most, **fields)
    names = {"both": ["flow", "gcn"], "gcn": ["gcn"]}.get(fields.get("classifier"), ["flow"])
    verdicts = [np.all([judge.reach_target(found, name) for name in names], 0) for judge in judges]
    return Trial(asked, found, np.mean(verdicts, 0))


def edits(answers: Sequence[Explanation]) -> str:
    return f"{fmean(answer.summary.changed + answer.summary.links_changed for answer in answers):.1f}"


def cells(trials: Sequence[Trial]) -> list[str]:
    if not (found := [answer for each in trials for answer in each.found]):
        return ["0%", *["none"] * 4]
    return [
        f"{len(found) / sum(each.asked for each in trials):.0%}",
        edits(found),
        f"{fmean(answer.summary.effort for answer in found):.1f}",
        f"{np.concatenate([each.stated for each in trials]).mean():.0%}",
        f"{np.concatenate([each.held for each in trials]).mean():.0%}",
    ]


def survival_rows(options: argparse.Namespace, name: str, kept: list[list[Trial]]) -> Iterator[list[str]]:
    """`kept` gains the trials of the default request, and those of 0.9."""
    seeds, label = served_seeds(name), GRAPHS[name]
    served = [model_of(options, name, seed) for seed in seeds]
    judges = [model_of(options, name, seeds.stop + k) for k in range(4 if name == "physics" else 8)]
    on_words = all(feature.word for feature in served[0].graph.features)
    for title, fields in (FLOW | MORE.get(name, {})).items():
        if on_words and fields.get("method") == "nearest":  # It gives the answers of `sparse`.
            continue
        sides = [
            [trial(tested, judges, options.nodes, **fields, min_survival=least) for tested in served]
            for least in (None, 0.9)
        ]
        plain, sturdy = ([each for each in side if each.found] for side in sides)
        kept[0] += plain
        kept[1] += sturdy
        gap = max((each.stated.mean() - each.held.mean() for each in plain), key=abs)
        least = f"{min(each.held.mean() for each in sturdy):.1%}" if sturdy else "none"
        yield [label, title, *map(" / ".join, zip(*map(cells, sides), strict=True)), f"{gap:+.2f} / {least}"]
        label = ""


def transfer_rows(options: argparse.Namespace) -> Iterator[list[str]]:
    tested = model_of(options, "cora", 0)
    for title, fields in TRANSFER.items():
        asked, found = ask(tested, 1_000, **fields)
        shares = []
        for name in ("flow", "gcn"):
            before = tested.answer([ClassifyQuery(node_id=each.node_id, classifier=name) for each in found])
            to_win = [
                a for a, was in zip(found, before, strict=True) if was.predicted_class != a.target_class
            ]
            shares.append(f"{tested.reach_target(to_win, name).mean():.0%}")
        yield [title, f"{len(found) / asked:.1%}", edits(found), *shares]


def draw(kept: Sequence[Sequence[Trial]], path: Path) -> None:
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    answers, models = figure.subplots(1, 2, sharey=True)
    for trials, label, marker in zip(kept, ("Default request", "min_survival 0.9"), "o^", strict=True):
        stated, held = (np.concatenate([getattr(t, name) for t in trials]) for name in ("stated", "held"))
        bins = np.digitize(stated, [*np.arange(1, 10) / 10, 0.95])
        means = [(stated[bins == each].mean(), held[bins == each].mean()) for each in np.unique(bins)]
        answers.plot(*zip(*means, strict=True), marker=marker, label=label)
        models.scatter([t.stated.mean() for t in trials], [t.held.mean() for t in trials], 14, marker=marker)
    for axes, title in ((answers, "All answers, by stated chance"), (models, "Each graph, method and seed")):
        axes.axline((0, 0), slope=1, color="grey", linewidth=1, zorder=0)
        axes.set(title=title, xlabel="Mean stated chance", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.spines[["top", "right"]].set_visible(False)
    answers.set_ylabel("Share that held (real and synthetic graphs)")
    answers.legend(frameon=False)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = parser_for(
        __doc__, sorted(GRAPHS, key=lambda name: list(LABELS).index(name.removesuffix("-profile")))
    )
    parser.add_argument("--nodes", type=int, default=100)
    options, kept = parser.parse_args(), [[], []]
    torch.set_num_threads(1)
    print_table(
        ["Graph", "Method", "Found", "Edits", "Effort", "Stated", "Held", "Worst seed"],
        (row for name in options.graphs for row in survival_rows(options, name, kept)),
    )
    draw(kept, options.store / "calibration.png")
    if "cora" in options.graphs:
        print_table(
            ["Request", "Found", "Edits", "Convinces the flow", "Convinces the GCN"], transfer_rows(options)
        )


if __name__ == "__main__":
    main()
