"""Cutting timestamped edges into snapshots, and those into ego graphs."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from counterflow.dynamic.graphs import Floats, Indices, Record, Snapshot, WeightedGraph
from counterflow.dynamic.oracles import Rule
from counterflow.dynamic.queries import MAX_EDGES, MAX_NODES
from counterflow.errors import InvalidDataError, quote
from training.dynamic.options import Merge, Reading

# Of one snapshot. Ego graphs overlap, so a short file can make a great many edges.
MAX_EGOS = 100_000
MAX_EGO_EDGES = 5_000_000

_PERIOD_NAMES = {"year": "%Y", "month": "%Y-%m", "week": "%G-W%V"}


def ego_snapshots(
    edges: pd.DataFrame,
    reading: Reading,
    rule: Rule | None,
    wanted: Callable[[str], bool],
    warn: Callable[[str], None],
) -> Iterator[Snapshot]:
    """Yield a snapshot of ego graphs for each wanted period of what `read_edge_list` returned.

    An ego graph is a node, its neighbours in either direction and all edges among them. Its label is the
    rule's class for the rows as they stand, before those of one pair are merged.
    """
    edges = edges.sort_values("time", kind="stable")
    periods = edges.groupby(edges["time"].dt.strftime(_PERIOD_NAMES[reading.period]))
    for name, rows in [(name, rows) for name, rows in periods if wanted(name)]:
        records, too_large = _ego_records(rows, reading, rule)
        if too_large:
            warn(
                f"Snapshot {name} leaves out {len(too_large):,} ego graphs of over {MAX_NODES:,} nodes or "
                f"{MAX_EDGES:,} edges, such as that of {quote(too_large[0])}. A shorter --period makes "
                "them smaller."
            )
        if records:
            yield Snapshot(name, records)
        else:
            warn(f"Period {name} yields no ego graph, and is left out.")


def _ego_records(rows: pd.DataFrame, reading: Reading, rule: Rule | None) -> tuple[list[Record], list[str]]:
    # Numbered by first appearance, with all who rated someone before those who were only rated.
    codes, uniques = pd.factorize(pd.concat([rows["source"], rows["target"]]))
    names, ends, weights = uniques.to_numpy(), codes.reshape(2, -1).T, rows["weight"].to_numpy()
    count, numbers = len(names), np.arange(len(ends))
    neighbours = csr_array((np.ones(ends.size), (ends.ravel(), ends[:, ::-1].ravel())), shape=(count, count))
    outgoing = csr_array((np.ones(len(ends)), (ends[:, 0], numbers)), shape=(count, len(ends)))
    egos = int(round(reading.egos * count, 6))
    _check_size(egos, MAX_EGOS, "ego graphs")
    records, too_large, edges = [], [], 0
    places = np.full(count, -1)
    for ego in range(egos):
        around = neighbours.indices[neighbours.indptr[ego] : neighbours.indptr[ego + 1]]
        nodes = np.append(ego, around[around != ego])
        places[nodes] = np.arange(len(nodes))
        leaving = outgoing[nodes].indices
        inside = np.sort(leaving[places[ends[leaving, 1]] >= 0])
        unmerged = WeightedGraph(len(nodes), places[ends[inside]], weights[inside])
        places[nodes] = -1
        graph = _merged(unmerged.n, unmerged.pairs, unmerged.weights, reading.merge)
        if graph.n > MAX_NODES or len(graph.weights) > MAX_EDGES:
            too_large.append(names[ego])
        else:
            edges += len(graph.weights)
            _check_size(edges, MAX_EGO_EDGES, "edges in its ego graphs")
            label = rule.classes[rule.decide(unmerged)] if rule else None
            records.append(Record(names[ego], graph, label, names[nodes].tolist()))
    return records, too_large


def _check_size(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise InvalidDataError(
            f"A snapshot would have more than {limit:,} {unit}, which is the limit. Train with a smaller "
            "share of --egos or a shorter --period."
        )


def _merged(n: int, ends: Indices, weights: Floats, merge: Merge) -> WeightedGraph:
    """Merge rows, which are in time order, into one edge for each pair."""
    if merge == "sum":
        _, pair = np.unique(np.sort(ends, axis=1) @ [n, 1], return_inverse=True)
        weights = np.bincount(pair, weights).astype(np.float64)[pair]
    return WeightedGraph.of_arrays(n, ends[::-1], weights[::-1])
