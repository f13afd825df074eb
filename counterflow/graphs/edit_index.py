"""`EditIndex`, which tells for many sets of link edits at once which links go and which come."""

import numpy as np

from counterflow.graphs.edit import ADD, SET, LinkEdits
from counterflow.graphs.links import NEW, LinkList, link_keys, stacked_values
from counterflow.graphs.matrices import among, spans


class EditIndex:
    """Candidate `edits` of some `links`, as entries in one list. `SET` swaps a link for a new entry.

    Attributes:
        links: The links that were given, and then those that any edit brings.
    """

    def __init__(self, links: LinkList, edits: LinkEdits) -> None:
        edited, owners = edits.one_way()
        adds = edits.actions[owners] == ADD
        (near,) = among(links.receivers, np.sort(edited[1, ~adds])).nonzero()
        keys, wanted = links[near].keys, link_keys(*edited[:, ~adds])
        order = keys.argsort()
        first = keys[order].searchsorted(wanted)
        which, found = spans(first, keys[order].searchsorted(wanted, "right") - first)
        going, going_owners = near[order[found]], owners[~adds][which]
        swapped = edits.actions[going_owners] == SET
        coming_owners = np.append(owners[adds], going_owners[swapped])
        added = np.vstack([edited[:, adds], np.full(adds.sum(), NEW)])
        coming = np.hstack([added, links.table[:4, going[swapped]]])
        self.links = LinkList(
            np.hstack([links.table, np.vstack([coming, len(links.values) + coming_owners])]),
            stacked_values([links.values, edits.values]),
        )
        owners = np.append(going_owners, coming_owners)
        order = owners.argsort(kind="stable")
        self._entries = np.append(going, np.arange(len(links), len(self.links)))[order]
        self._gains = np.where(order < len(going), -1, 1)
        self._sizes = np.bincount(owners, minlength=len(edits))
        self._firsts = self._sizes.cumsum() - self._sizes
        self._given = len(links)

    def changes(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List what `sets`, (K, E), change: each time the set, the entry, and 1 if that comes or else -1."""
        variant, column = (sets >= 0).nonzero()
        chosen = sets[variant, column]
        which, at = spans(self._firsts[chosen], self._sizes[chosen])
        return variant[which], self._entries[at], self._gains[at]

    def copies(self, sets: np.ndarray, size: int) -> LinkList:
        """List the links of one edited copy of the graph for each set. Each copy has `size` nodes."""
        variant, entry, gain = self.changes(sets)
        kept = np.ones((len(sets), self._given), bool)
        kept[variant[gain < 0], entry[gain < 0]] = False
        owners, entries = (
            np.append(old, new[gain > 0]) for old, new in zip(kept.nonzero(), (variant, entry), strict=True)
        )
        order = owners.argsort(kind="stable")
        links = self.links[entries[order]]
        return links.between(links.table[:2] + size * owners[order])
