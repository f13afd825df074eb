"""Finding out, by trying it, which link edits and drafts a user's module can follow."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from counterflow.errors import OwnModelError, quote
from counterflow.graphs.edit import NO_EDIT, Edit, LinkEdits
from counterflow.graphs.link_types import one_hot_groups
from counterflow.graphs.links import LinkList, LinkType
from counterflow.models.own.model import Own
from counterflow.models.own.pieces import Piece
from counterflow.models.own.probe import link_trials
from counterflow.models.own.view import OwnViewer

FEW_ATTRIBUTES = 8
"""Links with more attributes than this hold a vector, whose entries nobody could change one by one."""


class Trial:
    """Runs a user's module on the whole graph with one thing changed, to see whether the `scores` move."""

    def __init__(self, own: Own, viewer: OwnViewer, scores: Tensor, looseness: float) -> None:
        self._own, self._viewer, self._scores, self._looseness = own, viewer, scores, looseness
        self._graph, self._data, self._whole = viewer.cutter.graph, viewer.cutter.data, viewer.whole(NO_EDIT)
        self._rng = np.random.default_rng(0)

    def holds_link_data(self) -> bool:
        """Test whether the module depends on the links' order or number, as one with its own weights does."""
        links = self._whole.links
        if self._moves(self._whole._replace(links=links[self._rng.permutation(len(links))]), self._looseness):
            return True
        node = int(self._graph.both_ways().index.degrees[: self._graph.num_nodes].argmax())
        edits = LinkEdits.joined(link_trials(self._data, node, self._rng))
        try:
            self._viewer.scores(self._viewer.whole(Edit(links=edits[:1])))
        except OwnModelError:
            return True
        return False

    def ignores_links(self) -> bool:
        """Test that nothing changes without any links or, in data that has none, with a few."""
        if len(links := self._whole.links):
            return not self._moves(self._whole._replace(links=links[np.arange(0)]))
        added = LinkEdits.joined(link_trials(self._data, 0, self._rng))
        return not self._moves(self._viewer.whole(Edit(links=added)))

    def reads_features(self) -> bool:
        return self._moves(self._whole._replace(x=self._whole.x.roll(1, 0) + 1))

    def node_attributes(self) -> list[str]:
        """List what the module reads of a scored node beside its features."""

        def needs(keys: list[str]) -> bool:
            data = self._viewer.built(self._whole)
            store = self._data.scored(data)
            for key in keys:
                del store[key]
            try:
                return not self._own.agree(self._own.as_scores(self._viewer.output(data)), self._scores)
            except OwnModelError:
                return True

        keys = self._data.node_keys[0]
        return [key for key in keys if needs([key])] if keys and needs(keys) else []

    def settable(self) -> Iterator[tuple[int, int, tuple[float, ...]]]:
        """Yield each link type and attribute that the module reads, with its least, median and greatest."""
        read: set[int] = set()
        for kind in self._data.link_types:
            for number, values in self._varying(kind).items():
                if number in read or self._moves(self._with_all(kind, number, values.max())):
                    read.add(number)
                    tried = np.unique([values.min(), kind.typical[number], values.max()])
                    yield kind.number, number, tuple(tried.tolist())

    def _varying(self, kind: LinkType) -> dict[int, np.ndarray]:
        """Find the attributes of a type that could be set singly, with their values off the self-loops."""
        links, (numbers,) = self._whole.links, np.isfinite(kind.typical).nonzero()
        own = links[(links.types == kind.number) & (links.senders != links.receivers)]
        if kind.follows or not (len(numbers) and len(own)):
            return {}
        values = self._data.attributes_of(own)[:, numbers]
        grouped = {column for group in one_hot_groups(values) for column in group.tolist()}
        single = {
            int(n): v[np.isfinite(v)]
            for c, (n, v) in enumerate(zip(numbers, values.T, strict=True))
            if c not in grouped
        }
        return {n: v for n, v in single.items() if len(single) <= FEW_ATTRIBUTES and len(v) and np.ptp(v)}

    def _with_all(self, kind: LinkType, attribute: int, value: float) -> Piece:
        """Give every link of a type that value of one attribute."""
        table, written = self._whole.links.table.copy(), np.full((1, len(kind.typical)), np.nan)
        links = LinkList(table, written)
        links.written[np.isin(links.types, (kind.number, kind.mirror))], written[0, attribute] = 0, value
        return self._whole._replace(links=links)

    def _moves(self, piece: Piece, looseness: float = 1.0) -> bool:
        try:
            return not self._own.agree(self._viewer.scores(piece), self._scores, looseness)
        except OwnModelError:
            return True


def why_no_links(holds_link_data: bool, stale: list[str], holds_links: bool) -> str | None:
    """Say why a model cannot follow link edits, and how to change that, if it cannot."""
    if stale:
        return (
            f"{quote(stale[0])} is counted from the links, and nothing counts it again. Compute "
            "it in a 'transform'"
        )
    if holds_link_data:
        return (
            "it depends on the order or the number of the links, as a module does that holds its own weight "
            "or type for each. Put those in the data, as edge_weight, edge_attr or edge_type, and pass them "
            "in 'call'"
        )
    if holds_links:
        return "it does not read the data's links. If it holds its own, pass it the data's in 'call' instead"
    return None
