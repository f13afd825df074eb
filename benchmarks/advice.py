"""How specific words on topic are, what effort `nearest` saves, and what the rules cost.

Prints Markdown tables. Each model's test nodes get their runner-up as the target. With two classes, only
the nodes are asked about that are not predicted as the profile's desired class, or else as the first.
"""

from collections import Counter
from dataclasses import replace
from itertools import product
from statistics import fmean, median
from unittest.mock import patch

import numpy as np
from rig import print_table
from trained import LABELS, LOANS_PROFILE, bundle_of, parser_for

from counterflow.graph import Split
from counterflow.graphs.rules import broken
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from training.evaluation.truth import Pairs
from training.evaluation.under_test import ModelUnderTest


class Sample:
    def __init__(self, options, name, **recipe):
        self.label, self.bundle = LABELS[name], bundle_of(options, name, **recipe)
        self.tested = tested = ModelUnderTest(self.bundle, "cpu")
        graph, profile = tested.graph, tested.model.profile
        chosen = graph.split == (Split.VALIDATION if options.validation else Split.TEST)
        if len(graph.classes) == 2:
            desired = (profile and profile.desired) or graph.classes[0]
            chosen &= tested.logits["flow"].argmax(1) != graph.classes.index(desired)
        self.nodes = np.random.default_rng(0).permutation(np.flatnonzero(chosen))[: options.nodes]

    def ask(self, model=None, **fields):
        model, ids = model or self.tested.model, self.tested.graph.ids
        return [model.explain(CounterfactualQuery(node_id=ids[node], **fields)) for node in self.nodes]


def topics(sample):
    for method, on_topic in product(("ecinn", "sparse"), (True, False)):
        answers = [each for each in sample.ask(method=method, on_topic=on_topic) if each.valid]
        added = Counter(change.feature for each in answers for change in each.changes if not change.before)
        edits = f"{fmean(each.summary.changed for each in answers):.1f}"
        title = (f"{sample.label}, `{method}`", "yes") if on_topic else ("", "no")
        yield *title, len(answers), edits, len(added), max(added.values())


def effort(sample):
    """The means are over the nodes that both methods solve."""
    answers = {method: sample.ask(method=method) for method in ("nearest", "sparse")}
    both = [pair for pair in zip(*answers.values(), strict=True) if all(each.valid for each in pair)]
    for (method, given), kept in zip(answers.items(), zip(*both, strict=True), strict=True):
        yield (
            f"{sample.label}, `{method}`",
            sum(each.valid for each in given),
            f"{fmean(each.summary.effort for each in kept):.2f}",
            f"{fmean(each.summary.changed for each in kept):.1f}",
            f"{median(each.timing.total_ms for each in given):.1f}",
        )


def rules(sample):
    """Beside the same weights with no rules. With the numbers held still, the flags must do the work."""
    tested, parts = sample.tested, sample.tested.parts
    with patch.object(
        BundleParts, "load", return_value=replace(parts, guidance=replace(parts.guidance, rules=()))
    ):
        free = NodeModel(sample.bundle, "cpu")
    for method in ("ecinn", "sparse", "nearest", "wachter"):
        cells = []
        for model in (tested.model, free):
            answers = sample.ask(model, method=method, constraints={"max_shift": 0})
            _, rows = tested.rows(Pairs(sample.nodes, sample.nodes), answers)
            impossible = broken(parts.guidance.rules, parts.graph.features, rows).any(1).sum()
            cells += [sum(each.valid for each in answers), impossible]
        yield f"`{method}`", *cells


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--validation", action="store_true", help="ask about validation nodes, for tuning")
    options = parser.parse_args()
    print_table(
        ["Graph, method", "`on_topic`", "Found", "Mean edits", "Distinct words added", "The commonest is in"],
        (row for name in ("iclr", "cora-ml") for row in topics(Sample(options, name))),
    )
    loans = Sample(options, "loans", profile=LOANS_PROFILE)
    print_table(
        ["Graph, method", "Found", "Mean effort", "Mean edits", "Median ms"],
        (row for sample in (Sample(options, "synthetic"), loans) for row in effort(sample)),
    )
    print_table(["Method", "With rules: found", "Impossible", "Without: found", "Impossible"], rules(loans))


if __name__ == "__main__":
    main()
