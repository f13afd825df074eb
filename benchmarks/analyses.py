"""What `extend`, `report` and `audit` cost, and what audits find. Prints Markdown tables.

extend: 1% more nodes, and one link, for a synthetic power-law graph, its training, and a report on it.
iclr:   a report on every paper that the model refuses, in each format.
audit:  the synthetic loans by their planted group.
chance: the same by groups that were drawn at random, and then by random groups that cluster along links.

Run `extend` first or by itself: a command's peak memory is never read as less than this process's own.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from audit_alarms import Case, print_alarms
from power_law import write_graph
from rig import Cost, print_table, run_counterflow
from trained import LABELS, LOANS_PROFILE, SEEDS, bundle_of, parser_for

from counterflow.analyses.actions import Move, Plans
from counterflow.analyses.trials import Trials
from counterflow.fast.cpu.compiler import COMPILER
from counterflow.features import Feature
from counterflow.graph import Graph
from counterflow.node_model import NodeModel
from counterflow.store import Store
from training.pipeline import Recipe, train
from training.sources.loans import loans_graph

FORMATS = ("parquet", "csv", "html", "jsonl")
RANDOM_MODELS, RANDOM_FEATURES = 20, 5
SAMPLE = 500


def extend(options: argparse.Namespace) -> None:
    name, count = "grown", options.nodes
    COMPILER.start().wait()
    with TemporaryDirectory() as folder:
        whole, old, new = (Path(folder, part) for part in ("whole", "old", "new"))
        write_graph(whole, count + count // 100)
        nodes, edges = (pd.read_csv(whole / f"{table}.csv") for table in ("nodes", "edges"))
        for part, rows, links in (
            (old, slice(count), edges.max(axis=1) < count),
            (new, slice(count, None), edges.max(axis=1) >= count),
        ):
            part.mkdir()
            nodes[rows].to_csv(part / "nodes.csv", index=False)
            edges[links].to_csv(part / "edges.csv", index=False)
            np.save(part / "features.npy", np.load(whole / "features.npy", mmap_mode="r")[rows])
        root = Path(folder, "store")
        store = ["--store", root, "--device", "cpu"]
        files = [
            "--nodes",
            new / "nodes.csv",
            "--edges",
            new / "edges.csv",
            "--features",
            new / "features.npy",
        ]
        (link := new / "link.csv").write_text(f"source,target\n{count - 2},{count - 1}\n")
        costs = {
            "`train`": run_counterflow("train", old, "--name", name, *store),
            f"`extend` by {count // 100:,} nodes": run_counterflow("extend", name, *files, *store),
            "`extend` by one link": run_counterflow("extend", name, "--edges", link, *store),
            **_reports(root, f"{name}@1", ["parquet"], "0", "0"),
        }
        seen = set[int]()
        written = [_mebibytes(root / name / str(version), seen) for version in (1, 2, 3)]
    print_table(
        [
            f"A synthetic graph of {count:,} nodes and 64 numbers",
            "Seconds",
            "Peak MiB",
            "MiB added to the store",
        ],
        (
            [command, f"{cost.seconds:.1f}", f"{cost.peak:,.0f}", f"{added:,.0f}"]
            for (command, cost), added in zip_longest(costs.items(), written, fillvalue=0)
        ),
    )


def _mebibytes(folder: Path, seen: set[int]) -> float:
    """Measure the files whose inodes have not been `seen`, and add those."""
    sizes = {
        file.st_ino: file.st_size for file in map(Path.stat, folder.iterdir()) if file.st_ino not in seen
    }
    seen.update(sizes)
    return sum(sizes.values()) / 2**20


def iclr(options: argparse.Namespace) -> None:
    bundle = bundle_of(options, "iclr")
    COMPILER.start().wait()
    node = bundle.document("nodes")["ids"][0]
    costs = _reports(options.store, str(bundle.ref), FORMATS, node, "accept", "--predicted", "reject")
    print_table(
        ["Every ICLR paper that the model refuses", *costs],
        [["Seconds", *(f"{cost.seconds:.1f}" for cost in costs.values())]],
    )


def _reports(
    root: Path, reference: str, formats: Sequence[str], node: str, target: str, *choice: str
) -> dict[str, Cost]:
    """Beside one answer by `explain`, which is little but start-up."""
    store = ["--store", root, "--device", "cpu"]
    costs = {"`explain`, one node": run_counterflow("explain", reference, "--node", node, *store)}
    for kind in formats:
        with TemporaryDirectory() as folder:
            out = Path(folder, f"report.{kind}")
            costs[f"`report`, `.{kind}`"] = run_counterflow(
                "report", reference, "--to-class", target, *choice, "--out", out, *store
            )
    return costs


def audit(options: argparse.Namespace) -> None:
    def row(seed: int) -> list[object]:
        graph = loans_graph(seed)
        model = _trained(options.store, f"loans-drawn-{seed}", graph, seed)
        found = model.audit("group", "approved", progress=False)
        gap = found.gaps[0]
        ours = [[Move(c.feature, c.after, c.direction) for c in action.changes] for action in found.actions]
        return [
            seed,
            f"{100 * gap.difference:.0f} points{', could be chance' * gap.could_be_chance}",
            ", ".join(proxy.feature for proxy in found.proxies),
            f"{sum(action.served for action in found.actions) / found.refused:.1%}",
            *_beside_single_answers(model, ours),
        ]

    heading = [
        "Draw",
        "Gap",
        "Proxies",
        "Served",
        "Mean effort",
        "Baseline: served",
        "Mean effort",
    ]
    print_table(heading, map(row, SEEDS))


def _beside_single_answers(model: NodeModel, actions: list[list[Move]]) -> list[str]:
    """The baseline takes three of the nodes' own answers as actions, each time the one that serves most."""
    engine = model._engine
    request = engine.parser.parse_shared({"target_class": "approved"})
    trials, refused = (
        Trials(engine, request),
        np.flatnonzero(engine.predicted(request.classifier) != request.goal.target),
    )
    ids = [engine.parts.graph.ids[node] for node in refused]
    answers = model.explain_many(ids, target_class="approved", progress=False)

    def move(change: dict) -> Move:
        if change["category_after"]:
            return Move(change["feature"], change["category_after"], None)
        return Move(
            change["feature"], change["after"], "up" if change["after"] > change["before"] else "down"
        )

    def efforts(each: list[list[Move]]) -> np.ndarray:
        tried = trials.run(refused, list(map(Plans(trials.columns).of, each)), lambda done, total: None)
        return np.where(tried.served, tried.effort, np.inf)

    table = efforts([list(map(move, changes)) for changes in answers["changes"].to_pylist()])
    theirs = np.full(len(refused), np.inf)
    for _ in range(3):
        # Of those that serve equally many, the one that asks the least.
        options = np.minimum(table, theirs[:, None])
        theirs = options[:, options.clip(max=1e6).sum(0).argmin()]
    ours = efforts(actions).min(1)
    means = [f"{each[np.isfinite(each)].mean():.2f}" for each in (ours, theirs)]
    return [means[0], f"{np.isfinite(theirs).mean():.1%}", means[1]]


def chance(options: argparse.Namespace) -> None:
    """The random features are trained on, so a model may lean on one by chance."""
    audits, planted = [], 0
    for seed in range(RANDOM_MODELS):
        graph, rng = loans_graph(seed), np.random.default_rng(1_000 + seed)
        coins = tuple(Feature(f"coin_{place}", "binary") for place in range(RANDOM_FEATURES))
        x = np.hstack([graph.x, rng.random((graph.num_nodes, len(coins))) < 0.4])
        model = _trained(
            options.store, f"loans-coins-{seed}", replace(graph, features=graph.features + coins, x=x), seed
        )
        audits += [model.audit(coin.name, "approved", progress=False) for coin in coins]
        planted += not model.audit("group", progress=False).gaps[0].could_be_chance
    gaps = sum(not all(gap.could_be_chance for gap in each.gaps) for each in audits)
    print_table(
        ["Audits", "With a gap", "With a proxy", "Models whose gap in `group` is found"],
        [[len(audits), gaps, sum(bool(a.proxies) for a in audits), f"{planted} of {RANDOM_MODELS}"]],
    )
    _clustered(options)


def _clustered(options: argparse.Namespace) -> None:
    """The method was chosen on other draws of groups, and on other models except for ICLR."""
    loans = [_trained(options.store, f"loans-drawn-{seed}", loans_graph(seed), seed) for seed in SEEDS]
    cora, iclr = (NodeModel(bundle_of(options, name, 2), "cpu") for name in ("cora-ml", "iclr"))
    topics = list(enumerate(cora.card().classes))
    print_alarms(
        {
            LABELS["loans"]: [Case(model, "approved", seed) for seed, model in enumerate(loans)],
            LABELS["iclr"]: [Case(iclr, "accept", 0)],
            LABELS["cora-ml"]: [Case(cora, topic, seed) for seed, topic in topics],
            f"Cora-ML, a sample of {SAMPLE}": [Case(cora, topic, seed, SAMPLE) for seed, topic in topics],
        }
    )


def _trained(root: Path, name: str, graph: Graph, seed: int) -> NodeModel:
    store = Store(root)
    if not store.versions(name):
        store.publish(name, train(graph, Recipe(seed=seed, twins=False, profile=LOANS_PROFILE), device="cpu"))
    model = NodeModel(store.open(name), "cpu")
    model.warm()
    return model


def main() -> None:
    parts = {part.__name__: part for part in (extend, iclr, audit, chance)}
    parser = parser_for(__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("parts", nargs="+", choices=parts)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
