"""Latency of POST /dynamic/counterfactual, one query at a time, for each dynamic model of a running server.

Usage: python benchmarks/dynamic_http.py [URL]
"""

import sys
import time
from typing import Any

import httpx
import numpy as np

QUERIES = 100


def spread_of_graphs(client: httpx.Client, model: str) -> list[str]:
    """Ids at even steps through all snapshots."""

    def page(offset: int) -> dict[str, Any]:
        parameters = {"model": model, "limit": "1", "offset": str(offset)}
        return client.get("/dynamic/graphs", params=parameters).raise_for_status().json()

    offsets = np.linspace(0, page(0)["total"] - 1, QUERIES, dtype=int)
    return [page(offset)["graphs"][0]["graph_id"] for offset in offsets]


def measure(client: httpx.Client, title: str, queries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    times, answers = [], []
    for query in queries:
        start = time.perf_counter()
        answers.append(client.post("/dynamic/counterfactual", json=query).raise_for_status().json())
        times.append(1000 * (time.perf_counter() - start))
    median, tail = np.percentile(times, [50, 95])
    valid = sum(answer["valid"] for answer in answers)
    print(f"{title:<42} median {median:6.1f} ms   p95 {tail:6.1f} ms   valid {valid}/{len(answers)}")
    return answers


def main(url: str = "http://127.0.0.1:8000") -> None:
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        cards = client.get("/models").raise_for_status().json()["models"]
        for model in (card["model"] for card in cards if card["kind"] == "dynamic"):
            stored = [{"model": model, "graph_id": id_} for id_ in spread_of_graphs(client, model)]
            answers = measure(client, f"{model}, stored", stored)
            inline = [{"model": model, "graph": answer["original"]["graph"]} for answer in answers]
            measure(client, f"{model}, inline", inline)
            measure(client, f"{model}, inline, verified", [query | {"verify": True} for query in inline])


if __name__ == "__main__":
    main(*sys.argv[1:])
