"""The synthetic tree-cycles data: random trees, half of them with cycles tied on."""

import networkx as nx
import numpy as np

from counterflow.dynamic.graphs import Record, Snapshot, WeightedGraph
from counterflow.dynamic.oracles import RULES

NODES = 28
_CYCLE_LENGTHS = ((3,), (4,), (5,), (6,), (7,), (3, 3))


def tree_cycles(time: int, *, graphs: int = 500, drift: float = 0.0, seed: int = 0) -> Snapshot:
    """Generate snapshot number `time`, which depends on no other.

    Without drift every graph has 28 nodes and weights of 1, as in the paper. With it, the number of nodes
    and the mean weight both grow by the share `drift` from one snapshot to the next, up to ten times.
    """
    random = np.random.default_rng([seed, time])
    growth = (1 + drift) ** min(time, np.log(10) / np.log1p(drift)) if drift else 1.0
    records = []
    for number in range(time * graphs, (time + 1) * graphs):
        cyclic = int(random.integers(2))
        lengths = _CYCLE_LENGTHS[random.integers(len(_CYCLE_LENGTHS))] if cyclic else ()
        n = round(NODES * growth)
        ends = _tree_with_cycles(n, lengths, random)
        graph = WeightedGraph.of_arrays(n, ends, 1.0 + random.poisson(growth - 1, len(ends)))
        records.append(Record(str(number), graph, RULES["cycle"].classes[cyclic]))
    return Snapshot(str(time), records)


def _tree_with_cycles(n: int, lengths: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    size = n - sum(lengths)
    edges = list(nx.from_prufer_sequence(random.integers(size, size=size - 2).tolist()).edges)
    for length in lengths:
        edges += [(size + step, size + (step + 1) % length) for step in range(length)]
        edges.append((random.integers(size), size))
        size += length
    # Shuffled, so that a node's number does not give the cycle away.
    return random.permutation(n)[np.array(edges)]
