"""What `extend`, `report` and `audit` cost, and what audits find. Prints Markdown tables.

    python benchmarks/living.py --store DIR [--data DIR] [--nodes 1000000] extend report iclr audit chance

extend: 1% more nodes for a synthetic power-law graph, beside its training. The store must lack that model.
report: every node of that graph, in each format.     iclr: every paper that the model refuses.
audit:  the synthetic loans by their planted group.   chance: the same by groups that were drawn at random.

Run `extend` by itself: a command's peak memory is never read as less than this process's own.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from power_law import write_graph
from rig import print_table, run_counterflow
from trained import SEEDS, bundle_of

from counterflow.features import Feature
from counterflow.graph import Graph
from counterflow.kernels.cpu.compiler import COMPILER
from counterflow.living.actions import Move, Plans
from counterflow.living.trials import Trials
from counterflow.node_model import NodeModel
from counterflow.profile import Profile
from counterflow.store import Store
from training.pipeline import Recipe, train
from training.sources.loans import loans_graph

FORMATS = ("parquet", "csv", "html", "jsonl")
PROFILE = Profile.read(Path(__file__).parents[1] / "examples/loans.toml")
RANDOM_MODELS, RANDOM_FEATURES = 20, 5


def extend(options: argparse.Namespace) -> None:
    name, count = f"grown-{options.nodes}", options.nodes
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
        store = ["--store", options.store, "--device", "cpu"]
        files = [
            "--nodes",
            new / "nodes.csv",
            "--edges",
            new / "edges.csv",
            "--features",
            new / "features.npy",
        ]
        costs = {
            "`train`": run_counterflow("train", old, "--name", name, *store),
            "`extend`": run_counterflow("extend", name, *files, *store),
        }
    versions = [list((options.store / name / str(version)).iterdir()) for version in (1, 2)]
    written = [versions[0], [path for path in versions[1] if path.stat().st_nlink == 1]]
    print_table(
        ["Command", "Seconds", "Peak MiB", "Files written", "MiB written"],
        (
            [command, f"{cost.seconds:.1f}", f"{cost.peak:,.0f}", len(paths), f"{_mebibytes(paths):,.0f}"]
            for (command, cost), paths in zip(costs.items(), written, strict=True)
        ),
    )


def _mebibytes(paths: list[Path]) -> float:
    return sum(path.stat().st_size for path in paths) / 2**20


def report(options: argparse.Namespace) -> None:
    _reports(options, f"grown-{options.nodes}@1", "0", "0")


def iclr(options: argparse.Namespace) -> None:
    bundle = bundle_of(options, "iclr", 0, twins=True)
    _reports(options, str(bundle.ref), bundle.document("nodes")["ids"][0], "accept", "--predicted", "reject")


def _reports(options: argparse.Namespace, reference: str, node: str, target: str, *choice: str) -> None:
    """Beside one answer by `explain`, which is little but start-up."""
    COMPILER.start().wait()
    store = ["--store", options.store, "--device", "cpu"]

    def row(kind: str | None) -> list[str]:
        with TemporaryDirectory() as folder:
            out = Path(folder, f"report.{kind}")
            command = ["report", reference, "--to-class", target, *choice, "--out", out]
            cost = run_counterflow(*(command if kind else ["explain", reference, "--node", node]), *store)
        name = f"`report`, `.{kind}`" if kind else "`explain`, one node"
        return [name, f"{cost.seconds:.1f}", f"{cost.peak:,.0f}"]

    print_table([reference, "Seconds", "Peak MiB"], map(row, [None, *options.formats]))


def audit(options: argparse.Namespace) -> None:
    def row(seed: int) -> list[object]:
        graph = loans_graph(seed)
        model = _trained(options.store, f"loans-drawn-{seed}", graph, seed)
        started = time.monotonic()
        found = model.audit("group", "approved", progress=False)
        seconds, (gap, *_) = time.monotonic() - started, found.gaps
        ours = [[Move(c.feature, c.after, c.direction) for c in action.changes] for action in found.actions]
        return [
            seed,
            f"{100 * gap.difference:.0f} points{', could be chance' * gap.could_be_chance}",
            ", ".join(proxy.feature for proxy in found.proxies),
            f"{sum(action.served for action in found.actions) / found.refused:.1%}",
            *_beside_single_answers(model, ours),
            f"{seconds:.1f}",
        ]

    heading = [
        "Seed",
        "Gap",
        "Proxies",
        "Served",
        "Mean effort",
        "Baseline: served",
        "Mean effort",
        "Seconds",
    ]
    print_table(heading, map(row, SEEDS))


def _beside_single_answers(model: NodeModel, actions: list[list[Move]]) -> list[str]:
    """The baseline takes three of the nodes' own answers as actions, each time the one that serves most."""
    subject = model._subject()
    query = subject.query("approved", {})
    trials, refused = (
        Trials(subject, query),
        np.flatnonzero(subject.predicted(query.classifier) != query.target),
    )
    answers = model.explain_many(subject.ids(refused), target_class="approved", progress=False)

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
    audits = []
    for seed in range(RANDOM_MODELS):
        graph, rng = loans_graph(seed), np.random.default_rng(1_000 + seed)
        coins = tuple(Feature(f"coin_{place}", "binary") for place in range(RANDOM_FEATURES))
        x = np.hstack([graph.x, rng.random((graph.num_nodes, len(coins))) < 0.4])
        model = _trained(
            options.store, f"loans-coins-{seed}", replace(graph, features=graph.features + coins, x=x), seed
        )
        audits += [model.audit(coin.name, "approved", progress=False) for coin in coins]
    gaps = sum(not all(gap.could_be_chance for gap in each.gaps) for each in audits)
    print_table(
        ["Audits", "With a gap", "With a proxy"], [[len(audits), gaps, sum(bool(a.proxies) for a in audits)]]
    )


def _trained(root: Path, name: str, graph: Graph, seed: int) -> NodeModel:
    store = Store(root)
    if not store.versions(name):
        store.publish(name, train(graph, Recipe(seed=seed, twins=False, profile=PROFILE), device="cpu"))
    model = NodeModel(store.open(name), "cpu")
    model.warm()
    return model


def main() -> None:
    parts = {part.__name__: part for part in (extend, report, iclr, audit, chance)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True, help="where bundles are kept, and found again")
    parser.add_argument("--data", type=Path, default=Path(), help="the folder of real graphs")
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--formats", type=lambda text: text.split(","), default=FORMATS, metavar="csv,…")
    parser.add_argument("parts", nargs="+", choices=parts)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
