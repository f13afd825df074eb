"""The parts of resilience.py that ask what one client's traffic costs another."""

import argparse
import http.client
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import httpx
from resilience_rig import FLOOD_CONNECTIONS, Ask, Record, Row, about_nodes, load_of
from rig import counterflow_server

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
