"""ECINN's speed over HTTP, as ratios within one run. Prints Markdown tables.

Requests name real nodes and random targets, and are sent by the client of `counterflow loadtest`. The two
sides of a ratio take turns, so that a slow spell of the machine falls on both.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import httpx
import numpy as np
from rig import counterflow_server, empty_server, print_table
from trained import LABELS, LOANS_PROFILE, bundle_of, parser_for

from counterflow.client import Client
from service.loadtest.connection import Target
from service.loadtest.loops import Load, Samples, closed_loop
from service.loadtest.workload import draw_workload

ROUNDS = 5

Row = tuple[str, ...]


@dataclass(frozen=True)
class Traffic:
    url: str
    bodies: Sequence[bytes]

    @classmethod
    def about(cls, model: str, url: str, method: str = "ecinn") -> "Traffic":
        with Client(url) as client:
            return cls(url, draw_workload(client, model, method).bodies())

    def send(self, connections: int, seconds: float, turn: int = 0) -> Samples:
        """Each `turn` starts at another place in the requests."""
        target, first = Target(httpx.URL(self.url)), turn * len(self.bodies) // ROUNDS
        bodies = [*self.bodies[first:], *self.bodies[:first]]
        load = Load(target, [target.request("/counterfactual", body) for body in bodies], seconds, 300)
        samples = closed_loop(load, connections)
        if samples.errors:
            sys.exit(f"Requests failed, so there is no figure: {dict(samples.errors)}")
        return samples


class Side:
    """One side of a ratio: its rounds, taken together."""

    def __init__(self, rounds: Sequence[Samples]) -> None:
        latencies = np.concatenate([samples["latency_ms"] for samples in rounds])
        self.valid = np.concatenate([samples["valid"] for samples in rounds]).mean()
        self.p50, self.p99 = np.percentile(latencies, [50, 99])
        self.rate = len(latencies) / sum(samples.seconds for samples in rounds)


def in_turns(seconds: float, *senders: Callable[[float, int], Samples]) -> list[Side]:
    rounds = [[send(seconds / ROUNDS, turn) for send in senders] for turn in range(ROUNDS)]
    return [Side(side) for side in zip(*rounds, strict=True)]


def beside_empty_route(options: argparse.Namespace, name: str, **recipe: Any) -> Row:
    model = bundle_of(options, name, **recipe).ref.name
    with counterflow_server(options.store, [model]) as url, empty_server() as empty_url:
        ecinn = Traffic.about(model, url)
        sides = ecinn, replace(ecinn, url=empty_url)
        for traffic in sides:
            traffic.send(64, 0.5)
        (one, empty_one), (many, empty_many) = (
            in_turns(options.seconds, *(partial(side.send, connections) for side in sides))
            for connections in (1, 64)
        )
    return (
        LABELS[name] + ", with its profile" * bool(recipe),
        f"{one.valid:.0%}",
        *(f"{side.p50:.2f}" for side in (one, empty_one)),
        f"{one.p50 / empty_one.p50:.1f}×",
        *(f"{side.rate:,.0f}" for side in (many, empty_many)),
        f"{many.rate / empty_many.rate:.2f}",
    )


def isolation(options: argparse.Namespace) -> Row:
    model = bundle_of(options, "synthetic").ref.name
    with counterflow_server(options.store, [model]) as url, ProcessPoolExecutor(1) as aside:
        ecinn, wachter = (Traffic.about(model, url, method) for method in ("ecinn", "wachter"))
        aside.submit(wachter.send, 4, 0.2).result()

        def beside_searches(seconds: float, turn: int) -> Samples:
            searching = aside.submit(wachter.send, 4, seconds + 0.4, turn)
            time.sleep(0.2)
            samples = ecinn.send(1, seconds, turn)
            searching.result()
            return samples

        beside, alone = in_turns(options.seconds, beside_searches, partial(ecinn.send, 1))
    return _compared("p99 on `synthetic` beside four clients of Wachter's method", beside.p99, alone.p99)


def whole_graph(options: argparse.Namespace) -> Iterator[Row]:
    bundles = {"conditional": bundle_of(options, "cora"), "graph": bundle_of(options, "cora", flow="graph")}
    names = [bundle.ref.name for bundle in bundles.values()]
    with (
        counterflow_server(options.store, names) as url,
        counterflow_server(options.store, names, "--whole-graph") as whole_url,
    ):
        for flow, name in zip(bundles, names, strict=True):
            ecinn = Traffic.about(name, url)
            reference = replace(ecinn, url=whole_url)
            whole, local = in_turns(options.seconds, partial(reference.send, 1), partial(ecinn.send, 1))
            yield _compared(f"Median on Cora with `--whole-graph`, {flow} flow", whole.p50, local.p50)


def _compared(title: str, ms: float, usual: float) -> Row:
    return title, f"{ms:,.2f}", f"{usual:,.2f}", f"{ms / usual:,.1f}×"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each side of each ratio")
    options = parser.parse_args()
    print_table(
        ["Graph", "Found", "Median ms", "Empty route", "Ratio", "A second", "Empty route", "Share"],
        [
            *(beside_empty_route(options, name) for name in ("synthetic", "papers", "loans", "cora")),
            beside_empty_route(options, "loans", profile=LOANS_PROFILE),
        ],
    )
    print_table(["ECINN", "ms", "Otherwise", "Ratio"], [isolation(options), *whole_graph(options)])


if __name__ == "__main__":
    main()
