"""The service's speed over HTTP, as ratios within one run. Prints a Markdown table.

    python benchmarks/http_speed.py --store DIR --cora FOLDER

latency, throughput: ECINN on the three built-in graphs, against an empty FastAPI route.
isolation:           ECINN's p99 beside four clients that send Wachter requests, against its p99 alone.
whole-graph:         ECINN on Cora with each flow, against `counterflow serve --whole-graph`.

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
from pathlib import Path

import httpx
import numpy as np
from rig import counterflow_server, empty_server, print_table, train_if_missing

from counterflow.client import Client
from service.loadtest.connection import Target
from service.loadtest.loops import Load, closed_loop
from service.loadtest.samples import Samples
from service.loadtest.workload import draw_workload

PARTS = ("latency", "throughput", "isolation", "whole-graph")
CORA_MODELS = {"cora": "conditional", "cora-graph": "graph"}
BUILT_IN = ("synthetic", "papers", "loans")
ROUNDS = 5

Row = tuple[str, str, str, str]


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
        valid = np.concatenate([samples["valid"] for samples in rounds]).mean()
        self.p50, self.p99 = np.percentile(latencies, [50, 99])
        self.rate = len(latencies) / sum(samples.seconds for samples in rounds)
        self.sample = f"{len(latencies):,} requests" + ("" if np.isnan(valid) else f", {valid:.1%} valid")

    def told(self, figure: str) -> str:
        value = f"{self.rate:,.0f}/s" if figure == "rate" else f"{getattr(self, figure):,.3f} ms"
        return f"{value} ({self.sample})"


def in_turns(seconds: float, *senders: Callable[[float, int], Samples]) -> list[Side]:
    rounds = [[send(seconds / ROUNDS, turn) for send in senders] for turn in range(ROUNDS)]
    return [Side(side) for side in zip(*rounds, strict=True)]


def latency(name: str, ecinn: Traffic, empty: Traffic, seconds: float) -> Row:
    ours, base = in_turns(seconds, partial(ecinn.send, 1), partial(empty.send, 1))
    title = f"`{name}`: median at one connection, over the empty route's"
    return title, ours.told("p50"), base.told("p50"), f"{ours.p50 / base.p50:.2f}×"


def throughput(name: str, ecinn: Traffic, empty: Traffic, seconds: float) -> Row:
    ours, base = in_turns(seconds, partial(ecinn.send, 64), partial(empty.send, 64))
    title = f"`{name}`: throughput at 64 connections, over the empty route's"
    return title, ours.told("rate"), base.told("rate"), f"{ours.rate / base.rate:.2f}"


def isolation(ecinn: Traffic, seconds: float) -> Row:
    wachter, searches = Traffic.about("synthetic", ecinn.url, "wachter"), []
    with ProcessPoolExecutor(1) as aside:
        aside.submit(wachter.send, 4, 0.2).result()

        def beside_searches(seconds: float, turn: int) -> Samples:
            searching = aside.submit(wachter.send, 4, seconds + 0.4, turn)
            time.sleep(0.2)
            samples = ecinn.send(1, seconds, turn)
            searches.append(searching.result())
            return samples

        beside, alone = in_turns(seconds, beside_searches, partial(ecinn.send, 1))
    title = f"p99 beside four Wachter clients ({Side(searches).rate:.0f} searches/s), over p99 alone"
    return title, beside.told("p99"), alone.told("p99"), f"{beside.p99 / alone.p99:.2f}×"


def on_built_in(store: Path, name: str, parts: Sequence[str], seconds: float) -> Iterator[Row]:
    train_if_missing(store, name, name)
    with counterflow_server(store, [name]) as url, empty_server() as empty_url:
        ecinn = Traffic.about(name, url)
        empty = replace(ecinn, url=empty_url)
        for traffic in (ecinn, empty):
            traffic.send(64, 0.5)
        if "latency" in parts:
            yield latency(name, ecinn, empty, seconds)
        if "throughput" in parts:
            yield throughput(name, ecinn, empty, seconds)
        if "isolation" in parts and name == "synthetic":
            yield isolation(ecinn, seconds)


def on_cora(store: Path, folder: Path, seconds: float) -> Iterator[Row]:
    for name, flow in CORA_MODELS.items():
        train_if_missing(store, name, folder, "--flow", flow)
    with (
        counterflow_server(store, list(CORA_MODELS)) as url,
        counterflow_server(store, list(CORA_MODELS), "--whole-graph") as whole_url,
    ):
        for name, flow in CORA_MODELS.items():
            ecinn = Traffic.about(name, url)
            reference = replace(ecinn, url=whole_url)
            whole, local = in_turns(seconds, partial(reference.send, 1), partial(ecinn.send, 1))
            title = f"Cora, {flow} flow: median with `--whole-graph`, over that without"
            ratio = f"{whole.p50 / local.p50:,.0f}×"
            yield title, whole.told("p50"), local.told("p50"), ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True, help="bundles that it lacks are trained into it")
    parser.add_argument(
        "--cora", type=Path, default="cora", help="Cora's folder; by default it is downloaded"
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=float, default=10, help="for each side of each ratio (default 10)")
    options = parser.parse_args()
    rows: list[Row] = []
    if set(options.parts) - {"whole-graph"}:
        for name in BUILT_IN:
            rows += on_built_in(options.store, name, options.parts, options.seconds)
    if "whole-graph" in options.parts:
        rows += on_cora(options.store, options.cora, options.seconds)
    print_table(("ECINN over HTTP", "Measured", "Against", "Ratio"), rows)


if __name__ == "__main__":
    main()
