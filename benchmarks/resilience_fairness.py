"""The parts of resilience.py that ask what one client's traffic costs another."""

import argparse
import gc
import http.client
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
from power_law import write_graph
from resilience_rig import FLOOD_CONNECTIONS, TINY_DYNAMIC, Ask, Record, Row, about_nodes, load_of
from rig import counterflow_server, train_if_missing

from counterflow.client import Client
from service.loadtest.loops import closed_loop

PEAK_CONNECTIONS = 32


def flood(options: argparse.Namespace) -> Iterator[Row]:
    with (
        counterflow_server(options.store, ["synthetic"]) as url,
        Client(url) as client,
        ProcessPoolExecutor(1, get_context("spawn")) as aside,
    ):
        aside.submit(_new_connections, url, 0).result()
        for name, asks in (
            ("ECINN", about_nodes(client, "synthetic")),
            ("`sparse`", about_nodes(client, "synthetic", "sparse")),
            ("`sparse` on the GCN", about_nodes(client, "synthetic", classifier="gcn")),
        ):
            seconds = options.seconds / 3
            before = _goodput(url, asks, PEAK_CONNECTIONS, seconds / 3)
            probing = aside.submit(_new_connections, url, seconds)
            flooded, waits = _goodput(url, asks, FLOOD_CONNECTIONS, seconds), probing.result()
            peak = (before + _goodput(url, asks, PEAK_CONNECTIONS, seconds / 3)) / 2
            yield Row(
                f"{FLOOD_CONNECTIONS:,} connections that never pause, for {seconds:g} s: {name}",
                f"{flooded:,.0f} answers a second, which is {flooded / peak:.0%} of the {peak:,.0f} at "
                f"{PEAK_CONNECTIONS} connections; the slowest of {len(waits)} probes took {max(waits):.2f} s",
                "at least 70%; a probe on a new connection within 1 s",
                flooded >= 0.7 * peak and max(waits) <= 1,
            )


def _goodput(url: str, asks: Sequence[Ask], connections: int, seconds: float) -> float:
    """The 200s that came while the load lasted, for each of its seconds."""
    replies = closed_loop(load_of(url, asks, seconds), connections, Record()).replies
    return sum(reply.status == 200 and reply.due + reply.latency <= seconds for reply in replies) / seconds


def _new_connections(url: str, seconds: float) -> list[float]:
    """How long /healthz took on one new connection after another."""
    address, waits, end = httpx.URL(url), [], time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        connection = http.client.HTTPConnection(address.host, address.port, timeout=60)
        connection.request("GET", "/healthz")
        if connection.getresponse().status != 200:
            raise RuntimeError("/healthz did not answer 200.")
        waits.append(time.monotonic() - start)
        connection.close()
        time.sleep(0.1)
    return waits


def bystanders(options: argparse.Namespace) -> Iterator[Row]:
    names = _with_cora(options)
    shutil.copytree(TINY_DYNAMIC, options.store / TINY_DYNAMIC.name, dirs_exist_ok=True)
    with (
        counterflow_server(options.store, [*names, "synthetic", TINY_DYNAMIC.name]) as url,
        Client(url) as client,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as bystander,
        ProcessPoolExecutor(1, get_context("spawn")) as aside,
    ):
        quick = {
            "ECINN": about_nodes(client, "synthetic")[0],
            "the GCN's class": about_nodes(client, "cora", "classify", classifier="gcn")[0],
            "a short search": about_nodes(client, TINY_DYNAMIC.name, verify=True)[0],
        }

        def timed(ask: Ask) -> float:
            return bystander.post(ask.path, json=ask.body).raise_for_status().elapsed.total_seconds() * 1000

        alone = {name: median(timed(ask) for _ in range(15)) for name, ask in quick.items()}
        costly = _costly_requests(client)
        gc.freeze()  # This process's own full collections take 80 ms, which would count against the server.
        for title, ask in costly.items():
            sending, delays = aside.submit(_keep_sending, url, ask), dict.fromkeys(quick, 0.0)
            while not sending.done():
                for name, each in quick.items():
                    delays[name] = max(delays[name], timed(each) - alone[name])
            told = ", ".join(
                f"{name} ({alone[name]:.0f} ms alone) by {delays[name]:.0f} ms" for name in quick
            )
            measured = f"it took up to {sending.result():.2f} s, and delayed {told}"
            yield Row(title, measured, "no delay over 100 ms", max(delays.values()) <= 100)


def _with_cora(options: argparse.Namespace) -> list[str]:
    train_if_missing(options.store, "cora", options.cora)
    train_if_missing(options.store, "cora-graph", options.cora, "--flow", "graph")
    return ["cora", "cora-graph"]


def _costly_requests(client: Client) -> dict[str, Ask]:
    """Each is within the limits, and as dear as they allow in one way."""
    features = [feature.name for feature in client.model("cora").features]
    nodes = client.nodes(model="cora", limit=1000).nodes
    hub, ids = max(nodes, key=lambda node: node.degree).node_id, [node.node_id for node in nodes]
    draft = {"features": dict.fromkeys(features[:20], 1), "links": ids}
    edges = [[u, (u + step) % 1000] for u in range(1000) for step in range(1, 21)]

    def one(**fields: Any) -> Ask:
        return Ask("/counterfactual", {"model": "cora", "deadline_ms": 3000, **fields})

    def batch(route: str, **fields: Any) -> Ask:
        return Ask(
            f"/{route}/batch", {"requests": [{"model": "cora", "node_id": n, **fields} for n in ids[:256]]}
        )

    return {
        "`sparse` on the GCN, for a draft with 1,000 links": one(draft=draft, classifier="gcn"),
        "The same with 100 links": one(draft=draft | {"links": ids[:100]}, classifier="gcn"),
        "A draft with 1,000 links, classified by the graph flow": Ask(
            "/classify", {"model": "cora-graph", "draft": draft}
        ),
        "256 items with a misspelt feature": batch("classify", features={features[700] + "x": 1}),
        "256 items with long answers": batch("counterfactual", w=10),
        "256 items on the graph flow": batch("counterfactual", model="cora-graph"),
        "`sparse` at a hub of the graph flow": one(model="cora-graph", node_id=hub, method="sparse"),
        "A constraint of 80,000 names": one(node_id=hub, constraints={"immutable": features[:1] * 80_000}),
        "A verified answer for a graph of 20,000 edges": Ask(
            "/dynamic/counterfactual",
            {"graph": {"n": 1000, "edges": edges}, "verify": True, "deadline_ms": 3000},
        ),
    }


def _keep_sending(url: str, ask: Ask) -> float:
    """The longest that it took."""
    record = closed_loop(load_of(url, [ask], 2), 1, Record())
    if record.failed([ask]):
        raise RuntimeError(f"A costly request was refused: {record.statuses()}")
    return max(reply.latency for reply in record.replies)


def deadlines(options: argparse.Namespace) -> Iterator[Row]:
    """In process, so that only the model's own lateness is seen."""
    import torch
    from timing import Trial, random_queries

    from counterflow.node.parts import BundleParts
    from counterflow.node_model import NodeModel
    from counterflow.store import Store

    torch.set_num_threads(1)
    _with_cora(options)
    if not (options.store / "hubs").exists():
        with TemporaryDirectory() as folder:
            write_graph(Path(folder), 100_000)
            train_if_missing(options.store, "hubs", folder, "--flow", "graph", "--epochs", "5")
    for name in ("cora-graph", "hubs"):
        bundle = Store(options.store).open(name)
        model, parts = NodeModel(bundle, "cpu"), BundleParts.load(bundle)
        model.warm()
        degrees = np.diff(parts.adjacency.indptr) - 1
        ranked = np.argsort(-degrees)
        near_hubs = [*ranked[[0, 1, 10, 100]], parts.adjacency[[ranked[0]]].indices[-1]]
        hopeless = {"constraints": {"max_changes": 1}, "min_probability": 0.999999}
        for deadline in (5, 50, 200):
            queries = [
                random_queries(parts, 1, np.array([node]), method=method, deadline_ms=deadline, **fields)[0]
                for node, method, fields in product(near_hubs, ("ecinn", "sparse", "wachter"), ({}, hopeless))
            ]
            trial, allowed = Trial(model, queries).run(), deadline + max(25, deadline / 5)
            longest = max(trial.milliseconds)
            yield Row(
                f"A deadline of {deadline} ms on the graph flow, `{name}`, at up to {degrees.max():,} links",
                f"the longest of {len(queries)} took {longest:.0f} ms; {trial.found:.0%} were valid",
                f"at most {allowed:g} ms",
                longest <= allowed,
            )
