"""What the rules cost, how much effort `nearest` saves, and how specific words on topic are.

    python benchmarks/advice.py STORE MODEL... [--nodes 100] [--validation]

Each model's test nodes get their runner-up as the target. With two classes, only the nodes are asked
about that are not predicted as the profile's desired class, or else as the first.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import product
from statistics import fmean, median
from unittest.mock import patch

import numpy as np

from counterflow.data.matrices import dense
from counterflow.data.rules import broken
from counterflow.graph import Split
from counterflow.node.parts import BundleParts
from counterflow.node.vocabulary import Vocabulary
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from counterflow.store import Store


def ask(model, ids, **fields):
    return [model.explain(CounterfactualQuery(node_id=each, **fields)) for each in ids]


def rules(bundle, parts, model, nodes, ids):
    """Beside the same weights with no rules. With the numbers held still, the flags must do the work."""
    with patch.object(
        BundleParts, "load", return_value=replace(parts, guidance=replace(parts.guidance, rules=()))
    ):
        free = NodeModel(bundle, "cpu")
    vocabulary = Vocabulary(parts)
    for method, shift in product(("ecinn", "sparse", "nearest", "wachter"), (None, 0)):
        said = []
        for name, each in (("with rules", model), ("without", free)):
            answers = ask(each, ids, method=method, constraints={"max_shift": shift})
            rows = dense(parts.graph.x[nodes]).astype(float)
            for row, answer in zip(rows, answers, strict=True):
                vocabulary.assign(row, {change.feature: change.after for change in answer.changes})
            impossible = broken(parts.guidance.rules, parts.graph.features, rows).any(1).mean()
            said.append(f"{name}: found {fmean(a.valid for a in answers):.1%}, break one {impossible:.1%}")
        print(f"  {method}, max_shift={shift}, {'; '.join(said)}")


def effort(model, ids):
    nearest, sparse = (ask(model, ids, method=method) for method in ("nearest", "sparse"))
    both = [(a, b) for a, b in zip(nearest, sparse, strict=True) if a.valid and b.valid]
    for name, answers, kept in zip(
        ("nearest", "sparse"), (nearest, sparse), zip(*both, strict=True), strict=True
    ):
        print(
            f"  {name}: found {sum(a.valid for a in answers)}, "
            f"effort {fmean(a.summary.effort for a in kept):.3f}, "
            f"edits {fmean(a.summary.changed for a in kept):.1f}, "
            f"median {median(a.timing.total_ms for a in answers):.1f} ms"
        )
    print(
        f"  nearest takes more effort in {sum(a.summary.effort > b.summary.effort + 1e-9 for a, b in both)}"
    )


def topics(model, ids):
    for method in ("ecinn", "sparse"):
        for on_topic in (True, False):
            answers = [each for each in ask(model, ids, method=method, on_topic=on_topic) if each.valid]
            added = Counter(
                change.feature for each in answers for change in each.changes if not change.before
            )
            edits, ((word, most),) = [each.summary.changed for each in answers], added.most_common(1)
            print(
                f"  {method}, on_topic={on_topic}: found {len(answers)}, edits {median(edits):g} median and "
                f"{fmean(edits):.1f} mean, {len(added)} distinct words added, {word!r} in {most}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument(
        "--validation", action="store_true", help="Ask about the validation nodes, for tuning."
    )
    arguments = parser.parse_args()
    for name in arguments.models:
        bundle = Store(arguments.store).open(name)
        parts, model = BundleParts.load(bundle), NodeModel(bundle, "cpu")
        model.warm()
        graph = parts.graph
        chosen = graph.split == (Split.VALIDATION if arguments.validation else Split.TEST)
        if len(graph.classes) == 2:
            desired = (model.profile and model.profile.desired) or graph.classes[0]
            chosen &= parts.logits["flow"].numpy().argmax(1) != graph.classes.index(desired)
        nodes = np.random.default_rng(0).permutation(np.flatnonzero(chosen))[: arguments.nodes]
        ids = [graph.ids[node] for node in nodes]
        print(f"{name}{' (synthetic)' * graph.synthetic}, {len(ids)} nodes")
        if parts.guidance.rules:
            rules(bundle, parts, model, nodes, ids)
        (topics if parts.guidance.topics else effort)(model, ids)


if __name__ == "__main__":
    main()
