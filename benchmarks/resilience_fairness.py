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
from rig import counterflow_server, run_counterflow
from trained import bundle_of

from counterflow.client import Client
from service.loadtest.loops import closed_loop

PEAK_CONNECTIONS = 32
GRAPH_FLOW = "cora-flow"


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
            seconds = options.seconds
            before = _goodput(url, asks, PEAK_CONNECTIONS, seconds / 3)
            probing = aside.submit(_new_connections, url, seconds)
            flooded, waits = _goodput(url, asks, FLOOD_CONNECTIONS, seconds), probing.result()
            peak = (before + _goodput(url, asks, PEAK_CONNECTIONS, seconds / 3)) / 2
            yield name, f"{flooded:,.0f}", f"{flooded / peak:.0%}", f"{max(waits):.2f}"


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
            sending.result()
            yield title, *(f"{delay:.0f}" for delay in delays.values())


def _with_cora(options: argparse.Namespace) -> list[str]:
    return [bundle_of(options, "cora", **recipe).ref.name for recipe in ({}, {"flow": "graph"})]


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
        "A draft with 1,000 links, classified by the graph flow": Ask(
            "/classify", {"model": GRAPH_FLOW, "draft": draft}
        ),
        "256 items with a misspelt feature": batch("classify", features={features[700] + "x": 1}),
        "256 items with long answers": batch("counterfactual", w=10),
        "256 items on the graph flow": batch("counterfactual", model=GRAPH_FLOW),
        "`sparse` at a hub of the graph flow": one(model=GRAPH_FLOW, node_id=hub, method="sparse"),
        "A constraint of 80,000 names": one(node_id=hub, constraints={"immutable": features[:1] * 80_000}),
        "A verified answer for a graph of 20,000 edges": Ask(
            "/dynamic/counterfactual",
            {"graph": {"n": 1000, "edges": edges}, "verify": True, "deadline_ms": 3000},
        ),
    }


def _keep_sending(url: str, ask: Ask) -> None:
    record = closed_loop(load_of(url, [ask], 2), 1, Record())
    if record.failed([ask]):
        raise RuntimeError(f"A costly request was refused: {record.statuses()}")


def deadlines(options: argparse.Namespace) -> Iterator[Row]:
    """In process, so that only the model's own lateness is seen."""
    import torch
    from timing import Trial, random_queries

    from counterflow.models.parts import BundleParts
    from counterflow.node_model import NodeModel
    from counterflow.store import Store

    torch.set_num_threads(1)
    _with_cora(options)
    if not (options.store / "hubs").exists():
        with TemporaryDirectory() as folder:
            write_graph(Path(folder), 100_000)
            run_counterflow(
                "train", folder, "--name", "hubs", "--store", options.store, "--flow", "graph", "--epochs", 5
            )
    for name, label in ((GRAPH_FLOW, "Cora"), ("hubs", "100,000 synthetic nodes")):
        bundle = Store(options.store).open(name)
        model, parts = NodeModel(bundle, "cpu"), BundleParts.load(bundle)
        model.warm()
        degrees = np.diff(parts.graph.adjacency.indptr) - 1
        ranked = np.argsort(-degrees)
        near_hubs = [*ranked[[0, 1, 10, 100]], parts.graph.adjacency[[ranked[0]]].indices[-1]]
        hopeless = {"constraints": {"max_changes": 1}, "min_probability": 0.999999}
        cells = []
        for deadline in (5, 50, 200):
            queries = [
                random_queries(parts, 1, np.array([node]), method=method, deadline_ms=deadline, **fields)[0]
                for node, method, fields in product(near_hubs, ("ecinn", "sparse", "wachter"), ({}, hopeless))
            ]
            trial = Trial(model, queries).run()
            cells.append(f"{max(trial.milliseconds):.0f}, {trial.found:.0%}")
        yield f"{label}, up to {degrees.max():,} links", *cells
