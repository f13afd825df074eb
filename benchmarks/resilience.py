"""The service under bad input, overload, reloads, a lost replica and long use. Prints Markdown tables.

bad_bodies: bodies that are not sound JSON, or far too long.
overload:   ten times the sustainable load, with a second client that times the recovery.
flood:      2,000 connections that never pause, with a probe on new connections.
bystanders: quick requests beside the costliest that the limits allow.
deadlines:  short deadlines at the hubs of the graph flow.
bad_module: a user's module that is slow, and then hangs, beside other models.
long_audit: an audit, beside answers.
misses:     default requests, many with no answer, beside searches.
promotions: one new version after another under load, one of them damaged.
replicas:   two replicas behind nginx, of which one is killed under load.
memory:     mixed requests, with the memory and threads of all the server's processes.

It needs Linux. It starts its own servers, on loopback and with the default settings, and asks them about
Cora and synthetic graphs.
"""

import argparse
import json
import math
import random
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import groupby, repeat
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from resilience_fairness import bystanders, deadlines, flood
from resilience_isolation import bad_module, long_audit, misses
from resilience_rig import (
    FLOOD_CONNECTIONS,
    TINY_DYNAMIC,
    Ask,
    Record,
    Row,
    about_nodes,
    load_of,
    nginx_before,
    wait_until,
)
from rig import Footprint, counterflow_server, print_table, processes_of
from trained import bundle_of, parser_for

from counterflow.client import Client
from service.loadtest.loops import closed_loop, open_loop

CONNECTIONS = 16
PROBES_A_SECOND = 20
WINDOW = 0.5
SECONDS_A_PROMOTION = 4.0
MEMORY_SECONDS = 900


def bad_bodies(options: argparse.Namespace) -> Iterator[Row]:
    values = (b"NaN", b"1e999", b'"\\ud800"', b'"\xff"', b"[" * 500_000)
    bodies = [b'{"node_id": 0, "features": {"f0": %b}}' % value for value in values]
    with (
        counterflow_server(options.store, ["synthetic"]) as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        before, replies = Footprint.of(url).resident, []
        for _ in range(10):
            for body in (*bodies, b" " * 100_000_000, repeat(b" " * 100_000, 1_000)):
                replies.append(client.post("/counterfactual", content=body))
        growth = Footprint.of(url).resident / before - 1
    refused = sum(r.is_client_error and "problem" in r.headers["Content-Type"] for r in replies)
    slowest = max(reply.elapsed.total_seconds() for reply in replies)
    yield (
        "NaN, `1e999`, a lone surrogate, bytes that are not UTF-8, deep nesting, 100 MB whole and chunked",
        f"{refused} of {len(replies)} got a 4xx problem, the slowest in {slowest:.2f} s; "
        f"memory {growth:+.1%}",
    )


def overload(options: argparse.Namespace) -> Iterator[Row]:
    with (
        counterflow_server(options.store, ["synthetic"]) as url,
        Client(url) as client,
        ProcessPoolExecutor(1, get_context("spawn")) as aside,
    ):
        ecinn = about_nodes(client, "synthetic")
        batches = [
            Ask("/counterfactual/batch", {"requests": [ask.body for ask in ecinn[first : first + 50]]})
            for first in range(0, len(ecinn), 50)
        ]
        for name, asks in (
            ("`sparse`", about_nodes(client, "synthetic", "sparse")),
            ("ECINN", ecinn),
            ("ECINN in batches of 50", batches),
        ):
            yield _overload(name, url, asks, options.seconds, aside)


def _overload(name: str, url: str, asks: Sequence[Ask], seconds: float, aside: ProcessPoolExecutor) -> Row:
    steady = closed_loop(load_of(url, asks, 3), 32, Record())
    if steady.failed(asks):
        sys.exit(f"{name} was refused before the overload, so its sustainable rate is not known.")
    sustainable = steady.statuses()[200] / steady.seconds
    normal = median(reply.latency for reply in aside.submit(_probe, url, asks, 2).result().replies)
    load = load_of(url, asks, seconds)
    probing = aside.submit(_probe, url, asks, seconds + 6)
    record = open_loop(load, 10 * sustainable, FLOOD_CONNECTIONS, Record())
    statuses, recovery = record.statuses(), _recovery(probing.result(), seconds, normal)
    others = record.lost() + statuses.total() - statuses[200] - statuses[503]
    return (
        f"Ten times the sustainable {sustainable:,.0f} a second for {seconds:g} s: {name}",
        f"{statuses.total() / seconds / sustainable:.1f}× was sent, and "
        f"{statuses[200] / seconds / sustainable:.0%} of the usual rate answered; "
        f"{others:,} were neither 200 nor 503; "
        + (f"normal {recovery:g} s after the end" if recovery < math.inf else "not normal again in 6 s"),
    )


def _probe(url: str, asks: Sequence[Ask], seconds: float) -> Record:
    return open_loop(load_of(url, asks, seconds), PROBES_A_SECOND, FLOOD_CONNECTIONS, Record())


def _recovery(probes: Record, end: float, normal: float) -> float:
    """From `end` to the first window with only 200s, whose median is at most twice the normal one."""
    for delay in (WINDOW * step for step in range(int(6 / WINDOW))):
        window = [probe for probe in probes.replies if 0 <= probe.due + 1e-6 - end - delay < WINDOW]
        latencies = [probe.latency for probe in window if probe.status == 200]
        if len(latencies) == WINDOW * PROBES_A_SECOND and median(latencies) <= 2 * normal:
            return delay
    return math.inf


def promotions(options: argparse.Namespace) -> Iterator[Row]:
    models = [bundle_of(options, "synthetic", seed).path for seed in (0, 1)]
    versions = range(2, options.promotions + 2)
    damaged = versions[len(versions) // 2]
    with TemporaryDirectory() as folder:
        root = Path(folder)
        for version in (1, *versions):  # Each sound version is the other model than the one before it.
            shutil.copytree(models[(version - (version > damaged)) % 2], root / f"m/{version}")
        weights = min((root / f"m/{damaged}").glob("*.safetensors"))
        weights.chmod(0o644)
        weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
        _promote(root, 1)
        with counterflow_server(root, ["m"]) as url, Client(url) as client, ThreadPoolExecutor(1) as aside:
            asks = about_nodes(client, "m")[:180] + about_nodes(client, "m", "sparse")[:20]
            random.Random(0).shuffle(asks)
            load = load_of(url, asks, SECONDS_A_PROMOTION * (len(versions) + 1))
            sending = aside.submit(closed_loop, load, CONNECTIONS, Record(bodies=True))
            noticed = [_promote_and_wait(client, root, version, version == damaged) for version in versions]
            in_time, record = not sending.done(), sending.result()
        answering, mixed = _check_versions(root, asks, record)
    if not in_time:
        sys.exit("The load ended before the last promotion, so there is no figure.")
    failed, sound = record.failed(asks), {f"m@{version}" for version in (1, *versions) if version != damaged}
    yield (
        f"{len(versions)} promotions under load, one to a damaged bundle",
        f"{failed:,} of {len(record.replies):,} requests failed; {len(answering & sound)} sound versions and "
        f"{len(answering - sound)} damaged answered; "
        f"{mixed:,} answers differ from their version's own; {sum(noticed)} promotions served or reported",
    )


def _promote(root: Path, version: int) -> None:
    """As `counterflow models promote` does, which would refuse the damaged bundle."""
    (root / "m/.next").write_text(f"{version}\n", encoding="ascii")
    (root / "m/.next").replace(root / "m/PROMOTED")


def _promote_and_wait(client: Client, root: Path, version: int, damaged: bool) -> bool:
    time.sleep(0.3)
    _promote(root, version)
    if damaged:
        return wait_until(lambda: client.models().problems, 10)
    return wait_until(lambda: client.model("m").version == version, 10)


def _check_versions(root: Path, asks: Sequence[Ask], record: Record) -> tuple[set[str], int]:
    """The versions that answered, and how many answers are not what that bundle gives in this process."""
    from counterflow.node_model import NodeModel
    from counterflow.queries import CounterfactualQuery
    from counterflow.store import Store

    def figures(answer: dict) -> list[float]:
        sides = (answer[side]["probabilities"].values() for side in ("original", "counterfactual"))
        return [*(probability for side in sides for probability in side), answer["summary"]["l1"]]

    @cache
    def expected(ref: str) -> list[list[float]]:
        answers = NodeModel(Store(root).open(ref), "cpu").answer(
            [CounterfactualQuery(**a.body) for a in asks]
        )
        return [figures(answer.model_dump()) for answer in answers]

    def agree(ours: list[float], theirs: list[float]) -> bool:
        return all(math.isclose(a, b, rel_tol=1e-2, abs_tol=1e-20) for a, b in zip(ours, theirs, strict=True))

    if any(map(agree, expected("m@1"), expected("m@2"))):
        sys.exit("The two models give one answer alike, so a mix of them could go unseen.")
    answering, mixed = set(), 0
    for reply in record.replies:
        if reply.status == 200:
            answer = json.loads(reply.body)
            answering.add(answer["model"])
            mixed += not agree(figures(answer), expected(answer["model"])[reply.request])
    return answering, mixed


def replicas(options: argparse.Namespace) -> Iterator[Row]:
    with (
        counterflow_server(options.store, ["synthetic"]) as doomed,
        counterflow_server(options.store, ["synthetic"]) as survivor,
        nginx_before([doomed, survivor]) as url,
        Client(doomed) as client,
        ThreadPoolExecutor(1) as aside,
    ):
        asks = about_nodes(client, "synthetic")[:450] + about_nodes(client, "synthetic", "sparse")[:50]
        random.Random(0).shuffle(asks)
        half = options.seconds / 2
        sending = aside.submit(closed_loop, load_of(url, asks, 2 * half), CONNECTIONS, Record())
        time.sleep(half)
        lines = client.metrics().splitlines()
        taken = sum(float(line.split()[-1]) for line in lines if line.startswith("counterflow_answers_total"))
        for process in processes_of(doomed):
            process.kill()
        record = sending.result()
    failed, after = record.failed(asks), [reply.latency for reply in record.replies if reply.due > half - 0.5]
    yield (
        "Two replicas behind nginx, one killed under load",
        f"{failed:,} of {len(record.replies):,} requests failed; it had answered {taken:,.0f}; "
        f"the slowest request from then on took {1000 * max(after):,.0f} ms",
    )


def memory(options: argparse.Namespace) -> Iterator[Row]:
    bundle_of(options, "papers")
    shutil.copytree(TINY_DYNAMIC, options.store / TINY_DYNAMIC.name, dirs_exist_ok=True)
    with counterflow_server(options.store, ["synthetic", "papers", TINY_DYNAMIC.name]) as url:
        with Client(url) as client:
            asks = _mix(client, TINY_DYNAMIC.name)
        _, _, (*_, warmed) = _soak(url, asks, options.requests // 10)
        sent, failed, footprints = _soak(url, asks, options.requests)
    resident, private, threads = zip(*footprints, strict=True)
    growth = [max(resident) / warmed.resident - 1, max(private) / warmed.private - 1]
    yield (
        f"{sent:,} mixed requests, after {options.requests // 10:,} to warm up",
        f"resident memory from {warmed.resident:,.0f} MiB to {max(resident):,.0f} ({growth[0]:+.1%}), "
        f"its private part from {warmed.private:,.0f} to {max(private):,.0f} ({growth[1]:+.1%}); "
        f"{warmed.threads} threads, then {min(threads)} to {max(threads)}; {failed:,} unexpected replies",
    )


def _mix(client: Client, dynamic: str) -> list[Ask]:
    """10,000 requests of every route and method, in a random order. Some are at fault."""
    rng, ecinn = random.Random(0), about_nodes(client, "synthetic")
    words = [feature.name for feature in client.model("papers").features]
    drafts = [{"text": " ".join([*rng.sample(words, 30), f"new{n}"]), "links": [n]} for n in range(100)]
    lookups = [f"/nodes?model=papers&q={word}&limit=5" for word in words] + [
        f"/node?node_id={n}" for n in range(500)
    ]
    kinds = [
        (3500, ecinn),
        (1500, about_nodes(client, "papers")),
        (2000, about_nodes(client, "papers", "classify")),
        (500, about_nodes(client, "synthetic", "classify", classifier="gcn", features={"f0": 0.5})),
        (500, about_nodes(client, "synthetic", constraints={"immutable": ["f1"], "increase_only": ["f2"]})),
        (200, about_nodes(client, "papers", "sparse")),
        (50, about_nodes(client, "synthetic", classifier="gcn")),
        (20, about_nodes(client, "papers", "sparse", alternatives=2)),
        (10, about_nodes(client, "synthetic", "wachter", deadline_ms=2000)),
        (100, [Ask("/counterfactual", {"model": "papers", "draft": draft}) for draft in drafts]),
        (100, [Ask("/counterfactual/batch", {"requests": [ask.body for ask in ecinn[:8]]})]),
        (100, about_nodes(client, dynamic, "classify") + about_nodes(client, dynamic, verify=True)),
        (600, [Ask(path) for path in lookups]),
        (120, [Ask(path) for path in ("/models", "/metrics", "/readyz", "/importance?model=papers")]),
        (300, [Ask("/classify", {"node_id": f"nobody {n}"}, 404) for n in range(300)]),
        (300, [Ask("/counterfactual", {"node_id": 0, f"field {n}": 1}, 422) for n in range(300)]),
        (100, [Ask(f"/nowhere/{n}", None, 404) for n in range(100)]),
    ]
    asks = [ask for times, kind in kinds for ask in rng.choices(kind, k=times)]
    return rng.sample(asks, len(asks))


def _soak(url: str, asks: list[Ask], requests: int) -> tuple[int, int, list[Footprint]]:
    """How many requests were answered and how many failed, and the footprint after every three seconds."""
    sent, failed, footprints, load = 0, 0, [], load_of(url, asks, 3)
    while sent < requests and len(footprints) * load.seconds < MEMORY_SECONDS:
        first = sent % len(asks)
        record = closed_loop(replace(load, requests=_from(first, load.requests)), CONNECTIONS, Record())
        sent, failed = sent + len(record.replies), failed + record.failed(_from(first, asks))
        footprints.append(Footprint.of(url))
    return sent, failed, footprints


def _from(first: int, items: Sequence) -> list:
    return [*items[first:], *items[:first]]


# The other parts share one table.
HEADINGS = {
    flood: [
        f"{FLOOD_CONNECTIONS:,} connections that never pause",
        "Answers a second",
        "Share of the rate at 32",
        "Slowest probe, s",
    ],
    bystanders: [
        "The longest delay, in ms, beside",
        "Of ECINN",
        "Of a class by the GCN",
        "Of a short search",
    ],
    deadlines: ["Searches at the graph flow's hubs: longest ms, and found", "Deadline 5", "50", "200"],
}
_OTHERS = bad_bodies, overload, bad_module, long_audit, misses, promotions, replicas, memory
PARTS = {part.__name__: part for part in (*HEADINGS, *_OTHERS)}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seconds", type=int, default=8, help="of each flood and overload")
    parser.add_argument("--promotions", type=int, default=6)
    parser.add_argument("--requests", type=int, default=50_000, help="for the part 'memory'")
    options = parser.parse_args()
    if not (1 <= options.seconds <= 120 and 2 <= options.promotions <= 100 and options.requests >= 10):
        parser.error("--seconds is 1 to 120, --promotions is 2 to 100, and --requests is at least 10")
    bundle_of(options, "synthetic")
    chosen = (PARTS[name] for name in options.parts)
    for heading, parts in groupby(chosen, lambda part: HEADINGS.get(part, ["Test", "Result"])):
        print_table(heading, (row for part in parts for row in part(options)))


if __name__ == "__main__":
    main()
