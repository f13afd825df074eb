"""The parts of resilience.py that ask what a bad module, an audit or searches cost the other requests."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from resilience_rig import Ask, Record, Row, about_nodes, load_of, wait_until
from rig import counterflow_server
from trained import LOANS_PROFILE, bundle_of

from counterflow.client import Client
from service.loadtest.loops import closed_loop, open_loop

_DEADLINE_MS = 500
_DEFAULTS_A_SECOND = 100
_HANG_SECONDS = 120


def bad_module(options: argparse.Namespace) -> Iterator[Row]:
    import torch
    from moody import FACTORY, Moody
    from torch_geometric.data import Data

    from counterflow import NodeModel

    with TemporaryDirectory() as folder:
        store, switches = Path(folder, "store"), {name: Path(folder, name) for name in ("bad", "good")}
        torch.manual_seed(0)
        data = Data(x=torch.randn(300, 8), edge_index=torch.randint(300, (2, 900)))
        for name, switch in switches.items():
            switch.write_text("0")
            arguments = {"switch": str(switch), "features": 8}
            NodeModel.from_pyg(Moody(**arguments), data).publish(
                store, name, factory=FACTORY, arguments=arguments
            )
        (store / "synthetic").symlink_to((options.store / "synthetic").resolve())
        variables = {"COUNTERFLOW_TRUSTED_FACTORIES": FACTORY, "PYTHONPATH": os.pathsep.join(sys.path)}
        with (
            counterflow_server(store, [*switches, "synthetic"], **variables) as url,
            httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
            ThreadPoolExecutor(1) as aside,
        ):
            others = [
                Ask("/counterfactual", {"model": name, "node_id": 1, "method": "sparse"})
                for name in ("good", "synthetic")
            ]
            bad = Ask("/counterfactual", {"model": "bad", "node_id": 1, "deadline_ms": _DEADLINE_MS}, 503)

            def slow() -> str:
                switches["bad"].write_text("1")
                return f"a reply within {max(_timed(http, bad) for _ in range(5)):.2f} s"

            def hung() -> str:
                switches["bad"].write_text("1e6")
                start, waits = time.monotonic(), []

                def named() -> bool:
                    waits.append(_timed(http, bad))
                    return bool(http.get("/models", params={"brief": True}).json()["problems"])

                if not wait_until(named, _HANG_SECONDS):
                    raise RuntimeError("The model was never set aside.")
                return f"a reply within {max(waits):.2f} s; set aside after {time.monotonic() - start:.0f} s"

            for title, trouble in (("takes 1 s a pass", slow), ("hangs", hung)):
                result, delay = _beside(http, others, partial(aside.submit, trouble))
                yield (
                    f"A user's module that {title}, with a deadline of {_DEADLINE_MS} ms",
                    f"{result}; other models' searches were delayed by {delay:.2f} s at most",
                )


def long_audit(options: argparse.Namespace) -> Iterator[Row]:
    name = bundle_of(options, "cora").ref.name
    with (
        counterflow_server(options.store, [name]) as url,
        Client(url) as client,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
        ThreadPoolExecutor(1) as aside,
    ):
        card = client.model(name)
        others = [
            Ask("/counterfactual", {"node_id": 1, "method": method})
            for method in ("ecinn", "sparse", "wachter")
        ]

        def audit() -> float:
            start = time.monotonic()
            client.audit(card.features[0].name, card.classes[0], request={"classifier": "gcn"}, max_nodes=600)
            return time.monotonic() - start

        seconds, delay = _beside(http, others, partial(aside.submit, audit), pause=1.0)
        yield (
            f"An audit of Cora's GCN, on {len(card.features):,} columns, beside ECINN, `sparse` and Wachter",
            f"served after {seconds:.0f} s, and again in {audit():.2f} s; "
            f"answers were delayed by {delay:.2f} s at most",
        )


def misses(options: argparse.Namespace) -> Iterator[Row]:
    name = bundle_of(options, "loans", profile=LOANS_PROFILE).ref.name
    with (
        counterflow_server(options.store, [name]) as url,
        Client(url) as client,
        ProcessPoolExecutor(1, get_context("spawn")) as aside,
    ):
        defaults = about_nodes(client, name)
        searches = [
            ask
            for three in zip(
                about_nodes(client, name, "nearest"),
                about_nodes(client, name, classifier="gcn"),
                about_nodes(client, name, "wachter"),
                strict=True,
            )
            for ask in three
        ]
        aside.submit(_keep_searching, url, searches, 1).result()
        _defaults(url, defaults, 1)
        idle, _ = _defaults(url, defaults, options.seconds)
        searching = aside.submit(_keep_searching, url, searches, options.seconds + 1)
        loaded, missed = _defaults(url, defaults, options.seconds)
        searching.result()
    yield (
        f"{_DEFAULTS_A_SECOND} default requests a second on `loans` with its profile, {missed:.0%} with no "
        "answer, beside 8 clients that keep searching",
        f"p99 {loaded:.1f} ms, and {idle:.1f} ms without the searches",
    )


def _defaults(url: str, asks: Sequence[Ask], seconds: float) -> tuple[float, float]:
    """The p99 in milliseconds, and the share of replies that are `not_found`."""
    record = open_loop(load_of(url, asks, seconds), _DEFAULTS_A_SECOND, 32, Record(bodies=True))
    if record.failed(asks):
        raise RuntimeError(f"A default request was refused: {record.statuses()}")
    missed = np.mean([b'"not_found"' in reply.body for reply in record.replies])
    return 1000 * np.quantile([reply.latency for reply in record.replies], 0.99), missed


def _keep_searching(url: str, asks: Sequence[Ask], seconds: float) -> None:
    closed_loop(load_of(url, asks, seconds), 8, Record())


def _timed(http: httpx.Client, ask: Ask) -> float:
    reply = http.post(ask.path, json=ask.body)
    # A search whose time is up before its first pass says so in an ordinary answer.
    if reply.status_code != ask.status and (ask.status, reply.json()["status"]) != (503, "deadline"):
        raise RuntimeError(f"{ask.body} got {reply.text}")
    return reply.elapsed.total_seconds()


def _beside(
    http: httpx.Client, asks: Sequence[Ask], start: Callable[[], Future], pause: float = 0.05
) -> tuple[object, float]:
    """The result of what `start` starts, and the longest that it delayed any of `asks` meanwhile."""
    alone = [median(_timed(http, ask) for _ in range(3)) for ask in asks]
    running, delay = start(), 0.0
    while not running.done():
        delay = max(delay, *(_timed(http, ask) - usual for ask, usual in zip(asks, alone, strict=True)))
        time.sleep(pause)
    return running.result(), delay
