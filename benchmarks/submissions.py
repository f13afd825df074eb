"""Submissions to a writable server of the ICLR papers, and a chair's examples. Prints Markdown tables."""

import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from http_speed import Traffic
from rig import counterflow_server, print_table
from trained import bundle_of, parser_for

from counterflow import Client, NodeModel
from counterflow.graphs.similar import SimilarRows
from counterflow.models.parts import stored_graph

BURST, SENDERS, LONE = 1_000, 8, 20


def burst(url: str, papers: list[dict]) -> tuple[float, float]:
    """The seconds until all are acknowledged, and until the last is served."""
    started = time.monotonic()
    with Client(url) as client, ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(lambda paper: client.put_node(**paper), papers[:-1]))
        acknowledged = time.monotonic() - started
        if not client.put_node(**papers[-1], wait=True).served:
            sys.exit("The burst was not served in time, so there is no figure.")
    return acknowledged, time.monotonic() - started


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def submissions(bundle, singles: int) -> None:
    graph = stored_graph(bundle)

    def paper(name: str, like: int) -> dict:
        links = [graph.ids[node] for node in graph.both_ways().neighbours(like)]
        return {"node_id": name, "title": graph.titles[like], "text": graph.texts[like], "links": links}

    with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as sender:
        shutil.copytree(bundle.path, Path(folder, "iclr/1"))
        with counterflow_server(Path(folder), ["iclr"], "--writable") as url, Client(url) as client:
            waits = []
            for number in range(singles):
                started = time.monotonic()
                client.put_node(**paper(f"lone-{number % LONE}", number), wait=True)
                client.counterfactual(f"lone-{number % LONE}")
                waits.append(time.monotonic() - started)
            grown = size(Path(folder)) / size(bundle.path)
            traffic, during = Traffic.about("iclr", url), []
            before = traffic.send(1, 5)["latency_ms"]
            sending = sender.submit(burst, url, [paper(f"burst-{number}", number) for number in range(BURST)])
            while not sending.done():
                during.append(traffic.send(1, 0.5, len(during) % 5)["latency_ms"])
            usual = np.percentile(np.append(before, traffic.send(1, 5)["latency_ms"]), 99)
            busy, (acknowledged, served) = np.percentile(np.concatenate(during), 99), sending.result()
            if client.model("iclr").nodes != graph.num_nodes + BURST + min(singles, LONE):
                sys.exit("A submission was lost.")
    print_table(
        (f"ICLR, {graph.num_nodes:,} papers", "Measured"),
        [
            (
                "A lone change, until its advice: median and longest",
                f"{median(waits):.1f} s, {max(waits):.1f} s",
            ),
            (f"The store after {singles:,} of those, in bundles", f"{grown:.1f}"),
            (
                f"{BURST:,} papers from {SENDERS} senders: all on the disk, and all served",
                f"{acknowledged:.1f} s, {served:.1f} s",
            ),
            ("A default request's p99: meanwhile, and otherwise", f"{busy:.1f} ms, {usual:.1f} ms"),
        ],
    )


def examples(bundle) -> None:
    model, rng, rows = NodeModel(bundle, "cpu"), np.random.default_rng(0), []
    answers = [model.explain(node_id=node.node_id, examples=5) for node in model.nodes(limit=200).nodes]
    times = [each.timing.compute_ms for each in answers]
    rows.append(
        ("ICLR, the whole answer", f"{times[0] / 1000:.1f}", f"{median(times):.1f}", "All are compared")
    )
    for count in (10_000, 1_000_000):
        x = (rng.normal(size=(count + 100, 8)) @ rng.normal(size=(8, 64))).astype(np.float32)
        started = time.monotonic()
        index, times, found = SimilarRows(x[100:]), [], 0
        built = time.monotonic() - started
        for row in x[:100]:
            started = time.monotonic()
            places = index.nearest(row, 5)[0]
            times.append(1000 * (time.monotonic() - started))
            found += len(set(places) & set(((x[100:] - row) ** 2).sum(1).argpartition(5)[:5]))
        rows.append(
            (
                f"{count:,} synthetic rows of 64 numbers, of rank 8",
                f"{built:.1f}",
                f"{median(times):.1f}",
                f"{found / 500:.0%}",
            )
        )
    print_table(("Five examples", "First, s", "Median ms", "Of the truly nearest"), rows)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--singles", type=int, default=100, help="how many changes are sent one by one")
    options = parser.parse_args()
    bundle = bundle_of(options, "iclr")
    submissions(bundle, options.singles)
    examples(bundle)


if __name__ == "__main__":
    main()
