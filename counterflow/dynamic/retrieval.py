"""Finding the stored graphs that could stand as a query's counterfactual."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from counterflow.dynamic.graphs import Floats, Indices
from counterflow.dynamic.vgae import Assessment


@dataclass(frozen=True)
class Pool:
    """P stored graphs: what the classifier makes of them, and their snapshots' positions, (P,)."""

    assessment: Assessment
    times: Indices

    def distances(self, latents: Floats, target: int, pulling_factor: float) -> Floats:
        """From λ f_c(G) to every stored graph, in the latent space of the target class c, (2, D) -> (P,)."""
        return np.linalg.norm(self.assessment.latents[:, target] - pulling_factor * latents[target], axis=1)

    def nearest(self, distances: Floats, time: int) -> Indices:
        """The published ranking: all graphs of the query's snapshot, whatever their class."""
        rows = np.flatnonzero(self.times == time)
        return rows[distances[rows].argsort(kind="stable")]

    def nearest_of_class(self, distances: Floats, time: int, target: int) -> Indices:
        """The graphs predicted as `target`: the surer half first, then by closeness in time, then distance.

        So a snapshot with no clear graph of that class borrows from its neighbours.
        """
        rows, doubtful = self._members[target]
        return rows[np.lexsort((distances[rows], np.abs(self.times[rows] - time), doubtful))]

    @cached_property
    def _members(self) -> list[tuple[Indices, np.ndarray]]:
        # The graphs nearest to the other class are those most often misjudged, and one such graph would be
        # the answer to many queries. A fixed probability lets too many of them through.
        members = [np.flatnonzero(self.assessment.classes == y) for y in (0, 1)]
        margins = [self.assessment.margins(y)[rows] for y, rows in enumerate(members)]
        return [
            (rows, margin < (np.median(margin) if len(rows) else 0))
            for rows, margin in zip(members, margins, strict=True)
        ]
