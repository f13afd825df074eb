"""Random groups that cluster along a graph's links, and are unrelated to anything else."""

from collections.abc import Callable
from functools import cached_property, partial

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

_PARTITIONS = 5


class RandomGroups:
    """Draws each node's group, (N,), in several `ways`. `adjacency` has a self-loop at every node."""

    def __init__(self, adjacency: csr_array, rng: np.random.Generator) -> None:
        self._links, self._count, self._rng = adjacency.sign(), adjacency.shape[0], rng
        self.ways: dict[str, Callable[[], np.ndarray]] = {
            "Not clustered": self.scattered,
            "One ball": self.ball,
            "A ball of 30": partial(self.ball, 30),
            "6 regions": partial(self.regions, 6),
            "50 regions": partial(self.regions, 50),
            "Noise, smoothed 3 times": partial(self.smoothed, 3),
            "Noise, smoothed 20 times": partial(self.smoothed, 20),
            "Communities": self.communities,
        }

    def scattered(self) -> np.ndarray:
        """Two to five groups that ignore the links."""
        return self._rng.integers(self._rng.integers(2, 6), size=self._count)

    def ball(self, size: int | None = None) -> np.ndarray:
        """The nodes nearest to a random one, by default 10% to 50% of all, and the rest."""
        rng, count = self._rng, self._count
        steps = dijkstra(self._links, indices=rng.integers(count), unweighted=True)
        nearest = np.lexsort([rng.random(count), steps])[: size or int(count * rng.uniform(0.1, 0.5))]
        return 1 * np.isin(np.arange(count), nearest)

    def regions(self, seeds: int) -> np.ndarray:
        """Each node takes the group of the nearest of some random nodes. There are two to four groups."""
        rng, count, links, groups = self._rng, self._count, self._links, self._rng.integers(2, 5)
        starts, codes = rng.choice(count, seeds, replace=False), rng.integers(groups, size=count)
        codes[starts] = np.arange(seeds) % groups
        lengths = csr_array((rng.uniform(1, 1.01, links.nnz), links.indices, links.indptr))  # Breaks ties.
        source = dijkstra(lengths, indices=starts, min_only=True, return_predecessors=True)[2]
        return codes[np.where(source < 0, np.arange(count), source)]

    def smoothed(self, rounds: int) -> np.ndarray:
        """Noise is averaged over neighbours several times, and cut in two."""
        values, degrees = self._rng.normal(size=self._count), self._links.sum(1)
        for _ in range(rounds):
            values = self._links @ values / degrees
        return 1 * (values > np.quantile(values, self._rng.uniform(0.5, 0.8)))

    def communities(self) -> np.ndarray:
        """Each of Louvain's communities joins one of two groups."""
        codes, found = np.zeros(self._count, int), self._partitions[self._rng.integers(_PARTITIONS)]
        for members, group in zip(found, self._rng.permutation(len(found)) % 2, strict=True):
            codes[list(members)] = group
        return codes

    @cached_property
    def _partitions(self) -> list[list[set[int]]]:
        graph = nx.Graph(self._links)
        return [nx.community.louvain_communities(graph, seed=self._rng) for _ in range(_PARTITIONS)]
