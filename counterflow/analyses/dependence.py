"""How far links make nodes depend on each other, and so how much less evidence an audit has than nodes.

A group and an outcome that both cluster along links agree by accident far more than independent nodes would.
The *design effect* is the factor by which that raises the variance of their association. If either does not
cluster, it is about 1.

To estimate it, noise is averaged over neighbours 1, 2, 4, … times, which gives *fields* that cluster at each
of those scales. A last scale follows the number of links, since whatever spreads along links reaches hubs
first. The mix of fields that clusters most like the group stands for other groups that could have been, and
their association with the real outcome gives the variance. The same is done with the two exchanged, and the
larger variance counts.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import dijkstra
from scipy.stats import rankdata

from counterflow.render.terminal import Progress, no_progress

_ROUNDS = [2**scale for scale in range(7)]
_FIELDS, _FEWEST_FIELDS = 128, 32
_MOST_WORK = 16_000_000
"""Links times fields of one scale. A larger graph gets fewer fields."""
_MOST_VALUES = 1 << 22
_ALLOWANCE = 1.5
"""A factor on what links add to the variance. Where communities are strong, the fields understate it."""
_STRATA = 10


class Fields(NamedTuple):
    """Random values that cluster along the links between N audited nodes.

    Attributes:
        links: Symmetric, with an empty diagonal, (N, N).
        values: (scales, N, fields). Smoothed noise has a variance of 1 at every node, so that no small
            component outweighs the rest.
    """

    links: csr_array
    values: np.ndarray

    @classmethod
    def on(cls, adjacency: csr_array, nodes: np.ndarray, progress: Progress = no_progress) -> Self:
        links = _links_between(nodes, adjacency)
        step = csr_array(diags_array(1 / (links.sum(1) + 1)) @ (links + eye_array(len(nodes))), dtype="f4")
        count = np.clip(_MOST_WORK // step.nnz, _FEWEST_FIELDS, _FIELDS)
        if not links.nnz:
            return cls(links, np.empty((0, len(nodes), count)))
        noise = np.random.default_rng(0).standard_normal((len(nodes), count), np.float32)
        values = np.empty((len(_ROUNDS) + 1, *noise.shape), np.float32)
        for done in range(1, _ROUNDS[-1] + 1):
            noise = _standardised(step @ noise, None)  # Else it would fade into rounding errors.
            if done in _ROUNDS:
                values[_ROUNDS.index(done)] = noise / noise.std(1, keepdims=True).clip(1e-20)
            progress("Weighing links", done, _ROUNDS[-1])
        values[-1] = rankdata(np.diff(adjacency.indptr)[nodes])[:, None]
        return cls(links, values)


class Clustering(NamedTuple):
    """How each of K columns clusters, (K, 1 + scales) each. The first scale is that of independent nodes.

    Attributes:
        variances: Of its association with the fields of each scale, where independent nodes give 1.
        mix: The scales' shares in the fields that cluster most like it.
    """

    variances: np.ndarray
    mix: np.ndarray


class Dependence:
    """The dependence between the M audited nodes that the mask `among` picks."""

    def __init__(self, fields: Fields, among: np.ndarray) -> None:
        self._links, self.among = fields.links, among
        scales = (_standardised(scale[among], None) for scale in fields.values)
        self._fields = [scale for scale in scales if scale.any()]
        # The variances that each scale's own fields have. Two halves, so that no field meets itself.
        overlaps = np.ones((len(self._fields) + 1,) * 2)
        for row, one in enumerate(self._fields, 1):
            overlaps[row, 1:] = [
                np.mean((one[:, ::2].T @ other[:, 1::2]) ** 2) / len(one) for other in self._fields
            ]
        sizes, axes = np.linalg.eigh((overlaps + overlaps.T) / 2)
        roots = np.sqrt(sizes.clip(1e-6 * sizes.max()))
        self._root, self._inverse_root = (axes * roots).T, (axes / roots).T

    def clustering(self, columns: np.ndarray) -> Clustering:
        """Measure how `columns`, (M, K), cluster. The mix fits their covariance by least squares."""
        columns = _standardised(columns.astype(np.float32), 0)
        by_scale = [np.mean((columns.T @ fields) ** 2, 1) / len(columns) for fields in self._fields]
        variances = np.column_stack([np.ones(columns.shape[1]), *by_scale])
        mix = np.array([nnls(self._root, self._inverse_root @ each, maxiter=1_000)[0] for each in variances])
        return Clustering(variances, mix / mix.sum(1, keepdims=True))

    def design_effects(self, codes: np.ndarray, outcomes: Clustering) -> np.ndarray:
        """Estimate the effect, at least 1, for each of G groups and K `outcomes`: (G, K). `codes` is (M,)."""
        count, effects = codes.max() + 1, []
        for part in np.array_split(np.arange(count), min(count, 1 + count * len(codes) // _MOST_VALUES)):
            groups = self.clustering(codes[:, None] == part)
            effects.append(np.maximum(groups.mix @ outcomes.variances.T, groups.variances @ outcomes.mix.T))
        return 1 + _ALLOWANCE * (np.vstack(effects) - 1).clip(0)

    def strata(self, outcome: np.ndarray) -> np.ndarray:
        """Sort the nodes into strata, by the share of others within two links that have an `outcome`."""
        links, values = self._links.sign(), np.zeros((len(self.among), 2))
        values[self.among] = np.column_stack([outcome, np.ones(len(outcome))])
        degrees = links.sum(1)[:, None].clip(1)
        # A neighbour's own neighbours count as much together as it does, less the way back.
        around = links @ (values + links @ values / degrees) - links @ (1 / degrees) * values
        having, known = around[self.among].T
        shares = (having + outcome.mean()) / (known + 1)
        return np.unique((shares * _STRATA).astype(int), return_inverse=True)[1]


def _links_between(nodes: np.ndarray, adjacency: csr_array) -> csr_array:
    """Count the links between a graph's `nodes`. Any other node gives its own to the nearest of them."""
    place = np.full(adjacency.shape[0], -1)
    place[nodes] = np.arange(len(nodes))
    if len(nodes) < len(place):
        found = dijkstra(adjacency, indices=nodes, unweighted=True, min_only=True, return_predecessors=True)
        place = np.where(found[2] < 0, -1, place[found[2].clip(0)])
    ends = place[np.stack(adjacency.tocoo().coords)]
    ends = ends[:, (ends[0] != ends[1]) & (ends[0] >= 0)]
    return csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(nodes), len(nodes)))


def _standardised(columns: np.ndarray, axis: int | None) -> np.ndarray:
    """Centre each column, and scale to a variance of 1: each column's for `axis` 0, and all's for None."""
    centred = columns - columns.mean(0)
    return centred / centred.std(axis).clip(1e-20)
