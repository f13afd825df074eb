"""Latency, training and memory against graph size. Prints Markdown tables and draws a plot in the store.

The graphs are synthetic, with power-law degrees and 64 features. Answers are timed in process, one at a
time on one thread, for random nodes and targets. The sides of a ratio take turns.
Bundles, and what their training cost, are kept in the store for the next run.
"""

import argparse
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from power_law import write_graph
from rig import Cost, Footprint, counterflow_server, print_table, run_counterflow
from timing import Trial, in_turns, random_queries
from trained import bundle_of, parser_for

from counterflow.client import Client
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.store import Store

SIZES = (1_000, 10_000, 100_000, 1_000_000)
MOST_TWO_HOP_NODES = 200


class Sized:
    """One flow on one size of graph."""

    def __init__(self, store: Path, flow: str, size: int) -> None:
        self.flow, self.size = flow, size
        self.store, self.name = store, f"power-law-{flow}-{size}"
        self.cost = self._train(flow, size)
        started = time.perf_counter()
        self.bundle = Store(store).open(self.name)
        self.model = NodeModel(self.bundle, "cpu")
        self.model.warm()
        self.load_seconds = time.perf_counter() - started
        self.trained = BundleParts.load(self.bundle)
        self.degrees = np.diff(self.trained.graph.adjacency.indptr) - 1

    def _train(self, flow: str, size: int) -> Cost:
        kept = self.store / f"{self.name}.json"
        if not kept.exists():
            with TemporaryDirectory() as folder:
                write_graph(Path(folder), size)
                options = "--name", self.name, "--store", self.store, "--flow", flow, "--device", "cpu"
                kept.write_text(json.dumps(run_counterflow("train", folder, *options)))
        return Cost(*json.loads(kept.read_text()))

    def trial(self, count: int, nodes: np.ndarray | None = None, whole: bool = False, **fields: Any) -> Trial:
        model = NodeModel(self.bundle, "cpu", whole_graph=True) if whole else self.model
        return Trial(model, random_queries(self.trained, count, nodes, **fields))

    def by_two_hop_size(self) -> dict[int, int]:
        """One node for each size of two-hop neighbourhood that a sample holds."""
        adjacency = self.trained.graph.adjacency
        nodes = np.random.default_rng(0).permutation(np.flatnonzero(self.degrees < 10))[:20_000]
        sizes = np.diff((adjacency[nodes] @ adjacency).indptr)
        return dict(zip(sizes.tolist(), nodes.tolist(), strict=True))

    def costs(self) -> list[float]:
        """Training's seconds and MiB, the bundle's MiB, loading's seconds, and a busy server's MiB."""
        with counterflow_server(self.store, [self.name]) as url, Client(url) as client:
            for method, batches in (
                ("ecinn", 40 if self.trained.flow.variant == "conditional" else 2),
                ("sparse", 1),
            ):
                queries = random_queries(self.trained, 100 * batches, method=method)
                for first in range(0, len(queries), 100):
                    client.counterfactual_batch(queries[first : first + 100])
            serving = Footprint.of(url).resident
        stored = sum(path.stat().st_size for path in self.bundle.path.iterdir()) / 2**20
        return [*self.cost, stored, self.load_seconds, serving]


def equal_neighbourhoods(graphs: Sequence[Sized]) -> list[Trial]:
    found = [graph.by_two_hop_size() for graph in graphs]
    sizes = [size for size in range(2, MOST_TWO_HOP_NODES) if all(size in each for each in found)]
    chosen = (np.array([each[size] for size in sizes]) for each in found)
    return [graph.trial(5 * len(sizes), nodes) for graph, nodes in zip(graphs, chosen, strict=True)]


def latencies(conditional: Sequence[Sized], graph: Sequence[Sized]) -> dict[str, Sequence[Trial]]:
    """The whole graph is asked only at the graph flow's sizes."""
    return {
        "ECINN, conditional flow": in_turns([each.trial(3_000) for each in conditional]),
        "ECINN, graph flow, equal neighbourhoods": in_turns(equal_neighbourhoods(graph)),
        "ECINN, graph flow, any node": in_turns([each.trial(200) for each in graph]),
        "Wachter, conditional flow": in_turns([each.trial(40, method="wachter") for each in conditional]),
        "ECINN, conditional flow, whole graph": in_turns(
            [each.trial(3, whole=True) for each in conditional[: len(graph)]]
        ),
    }


def ratios(options: argparse.Namespace, largest: Sized) -> Iterator[tuple[str, ...]]:
    hubs = np.argsort(largest.degrees)[-len(largest.degrees) // 100 :]
    leaves = np.flatnonzero(largest.degrees == 1)
    bundle = bundle_of(options, "synthetic")
    model, trained = NodeModel(bundle, "cpu"), BundleParts.load(bundle)
    model.warm()
    comparisons = {
        f"Top 1% by degree (up to {largest.degrees.max():,}), over leaves": [
            largest.trial(3_000, nodes) for nodes in (hubs, leaves)
        ],
        "Wachter over ECINN, on `synthetic`": [
            Trial(model, random_queries(trained, 200, method=method)) for method in ("wachter", "ecinn")
        ],
    }
    for title, trials in comparisons.items():
        over, under = in_turns(trials, at_a_time=50)
        yield title, str(over), str(under), f"{over.median / under.median:.2f}×"


def draw(sizes: Sequence[int], series: Mapping[str, Sequence[Trial]], path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for (label, trials), marker in zip(series.items(), "osD^v", strict=True):
        axes.loglog(sizes[: len(trials)], [trial.median for trial in trials], marker=marker, label=label)
    figure.legend(loc="outside right center", frameon=False, reverse=True)
    axes.set(xlabel="Nodes (synthetic power-law graphs, 64 features)", ylabel="Median ms for one answer")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="at least two, ascending")
    parser.add_argument(
        "--slow-up-to",
        type=int,
        default=100_000,
        help="the largest size for the graph flow and the whole graph; a million nodes take 10 GB",
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    sizes = options.sizes
    conditional = [Sized(options.store, "conditional", size) for size in sizes]
    graph = [Sized(options.store, "graph", size) for size in sizes if size <= options.slow_up_to]

    series = latencies(conditional, graph)
    print_table(
        ["Median", *(f"{size:,} nodes" for size in sizes), "Last over first"],
        (
            [name, *row, *[""] * (len(sizes) - len(row)), f"{row[-1].median / row[0].median:,.2f}×"]
            for name, row in series.items()
        ),
    )
    draw(sizes, series, options.store / "graph-size.png")
    print_table(["Median", "Measured", "Against", "Ratio"], ratios(options, conditional[-1]))
    print_table(
        ["Flow", "Nodes", "Training, s", "Training, MiB", "Bundle, MiB", "Load, s", "Serving, MiB"],
        (
            [each.flow, f"{each.size:,}", *map(format, each.costs(), (".0f", ",.0f", ",.0f", ".1f", ",.0f"))]
            for each in (*conditional[-2:], *graph[-2:])
        ),
    )


if __name__ == "__main__":
    main()
