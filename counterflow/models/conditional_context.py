"""The conditional flow's context of one node, under any set of edits to its own links.

With r = (degree + 1)^-½, what a node c hears from its neighbours S is

    r_c · Σ_{u ∈ S} r_u · (near_u + r_c² · far_u + r_u · Σ_{w ∈ N(u) ∪ {u}, w ≠ c} r_w · far_w).

An edit changes only S, r_c, and the r of its other end. So the inner sums are taken once, and corrected.
"""

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import LinkEdits, Subject
from counterflow.graphs.matrices import among, to_torch
from counterflow.models.base import MOST_ELEMENTS
from counterflow.models.inputs import GraphTensors
from counterflow.support.interruption import checkpoint


class OwnLinkSums:
    """The sums behind a node's context, for any set of link `edits` whose source is that node.

    Args:
        sent: The weights that make `near` and `far` of a node's scaled features, side by side.
    """

    def __init__(self, graph: GraphTensors, subject: Subject, edits: LinkEdits, sent: Tensor) -> None:
        links = graph.source.edited(subject.given)
        neighbours = links.neighbours(subject.node)
        ends = np.union1d(neighbours, edits.ends[:, 1])
        place, heard = links.incoming(ends)
        others = heard != subject.node
        place, heard = np.append(place[others], np.arange(len(ends))), np.append(heard[others], ends)
        nodes, which = np.unique(heard, return_inverse=True)
        checkpoint()
        near, far = (
            to_torch(graph.scaler.matrix(links.rows(nodes, links.x.dtype)), graph.device) @ sent
        ).chunk(2, 1)
        checkpoint()
        degrees = torch.from_numpy(links.degrees(nodes) + 1).float()
        own = torch.from_numpy(nodes.searchsorted(ends))
        sent_on = (far * degrees.rsqrt()[:, None]).index_select(0, torch.from_numpy(which))
        self._near, self._far, self._degrees = near[own], far[own], degrees[own]
        self._sums = torch.zeros_like(self._far).index_add_(0, torch.from_numpy(place), sent_on)
        between = among(heard, ends)
        self._between = torch.from_numpy(np.stack([place[between], ends.searchsorted(heard[between])]))
        self._linked = torch.from_numpy(among(ends, np.sort(neighbours))).float()
        # A last entry that does nothing is what -1 picks.
        self._ends = np.append(ends.searchsorted(edits.ends[:, 1]), len(ends))
        self._actions = np.append(edits.actions, 0)
        self.at_a_time = max(1, MOST_ELEMENTS // 8 // max(int(between.sum()), len(sent)))

    def __call__(self, sets: np.ndarray) -> Tensor:
        """Compute the sums for K sets of edits, on the host: (K, E) → (K, the width of `near`)."""
        table = np.zeros((len(sets), len(self._linked) + 1), np.float32)
        table[np.arange(len(sets))[:, None], self._ends[sets]] = self._actions[sets]
        change = torch.from_numpy(table)[:, :-1]
        linked, roots = self._linked + change, (self._degrees + change).rsqrt()
        own_root, once = (linked.sum(1, keepdim=True) + 1).rsqrt(), linked * roots
        twice = once * roots
        through = torch.zeros_like(twice).index_add_(1, self._between[1], twice[:, self._between[0]])
        of_far = own_root.square() * once + through * (roots - self._degrees.rsqrt())
        return own_root * (once @ self._near).addmm_(of_far, self._far).addmm_(twice, self._sums)
