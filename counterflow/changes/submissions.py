"""Changes that arrive one node at a time: checking each, and folding those that wait into one extension."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, vstack

from counterflow.changes.extension import Changed, changed, check_extendable, extended
from counterflow.engine.drafts import DraftReader
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidDataError, InvalidRequestError, quote
from counterflow.graphs.changes import Rows
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.models.parts import BundleParts
from counterflow.queries import Draft, NodeChange
from counterflow.store import Ref, Store
from counterflow.store.journal import Entry, Journal

KEPT_VERSIONS = 2
"""How many of the versions that submissions have made stay in the store."""


class Node(NamedTuple):
    """All that a graph holds of one node, but for its links. A new one has the `position` -1."""

    position: int
    row: csr_array
    blanks: list[str]
    label: int = UNLABELLED
    title: str = ""
    text: str = ""


class Folded(NamedTuple):
    """The outcome of the waiting changes up to the number `last`.

    Attributes:
        ref: The version that holds them, unless all have `faults`.
    """

    ref: Ref | None
    last: int
    faults: dict[int, str]


class NodeWriter:
    """Applies a `NodeChange` to a node, by the rules of drafts and what-ifs."""

    def __init__(self, parts: BundleParts, vocabulary: Vocabulary) -> None:
        self._parts, self._graph, self._vocabulary = parts, parts.graph, vocabulary
        self._drafts = DraftReader(parts, vocabulary)
        self._takes_any_text = (
            parts.classifiers[parts.default_classifier].trainable and parts.formulas is None
        )

    def stored(self, node_id: str) -> Node | None:
        graph = self._graph
        if (node := graph.rows.get(node_id)) is None:
            return None
        row, text = csr_array(graph.edited().row(node)[None]), graph.texts[node] if graph.texts else ""
        return Node(node, row, graph.blanks(node), int(graph.labels[node]), graph.title_of(node) or "", text)

    def written(self, node: Node | None, change: NodeChange) -> Node:
        """Return the node after the change. None is a node that is not there yet."""
        given = change.features or {}
        self._check_form(change, new=node is None)
        if node is None:
            row, assumed, _, _ = self._drafts.read(Draft(text=change.text, features=given), {})
            node = Node(-1, csr_array(row[None]), [])
        else:
            row = node.row.toarray()[0]
            if change.text is not None:
                self._drafts.revise(row, node.text, change.text)
            assumed = self._drafts.suppose(row, given, node.blanks)
        return Node(
            node.position,
            csr_array(row[None]),
            list(assumed),
            node.label if change.label is None else self._vocabulary.class_index(change.label),
            node.title if change.title is None else change.title,
            node.text if change.text is None or not self._graph.texts else change.text,
        )

    def check(
        self, ref: Ref, node_id: str, change: NodeChange | None, will_exist: Callable[[str], bool | None]
    ) -> tuple[bool, Node | None]:
        """Refuse a change that could not follow those that wait.

        Return whether its node is there already, and that node after this change alone, if it was worked out.
        """

        def exists(name: str) -> bool:
            return name in self._graph.rows if (later := will_exist(name)) is None else later

        known = exists(node_id)
        try:
            check_extendable(self._parts, ref, links=not known or change is None or change.links is not None)
        except InvalidDataError as error:
            raise InvalidRequestError(str(error)) from error
        if change is None:
            return known, None
        for name in change.links or ():
            if name == node_id or not exists(name):
                fault = "is the node itself" if name == node_id else "is not in the graph"
                raise InvalidRequestError(f"'links': {quote(name)} {fault}. Leave it out.")
        self._check_form(change, new=not known)
        # No text can be refused here, and reading it would hold up the server's requests.
        if self._takes_any_text and not change.features:
            return known, None
        node = self.stored(node_id) if known else None
        if known and node is None:  # It waits to be added, and its values are not known here.
            node = self.written(None, NodeChange(node_id=node_id, features={}))
        return known, self.written(node, change)

    def _check_form(self, change: NodeChange, *, new: bool) -> None:
        if change.text is not None:
            self._drafts.check_reads_text()
        elif new and change.features is None and self._graph.features:
            raise InvalidRequestError(
                f"{quote(change.node_id)} is a new node, so it needs 'text' or 'features'."
            )
        if change.label is not None:
            self._vocabulary.class_index(change.label)


def fold(store: Store, name: str) -> Folded | None:
    """Publish a name's waiting changes as its next version, if any wait. The caller then settles them.

    Folding a change twice gives the same graph, so a kill before they are settled does no harm.
    """
    with store.revising(name, newest=True) as (parent, publish):
        with Journal.open(store.root) as journal:
            entries = journal.waiting(name)
        while entries:
            try:
                parts = BundleParts.load(parent, caches=False)
                check_extendable(parts, parent.ref, links=False)
                change, faults = _changed(parts, entries)
                revision = extended(change, parent, torch.device("cpu")).revision
                break
            except (InvalidDataError, InvalidRequestError) as error:  # Halving finds the change at fault.
                if len(entries) == 1:
                    return Folded(None, entries[0].number, {entries[0].number: str(error)})
                entries = entries[: len(entries) // 2]
        else:
            return None
        # An older version may hold a node that this one lacked already.
        removed = [entry.node_id for entry in entries if entry.change is None]
        ref = publish(revision._replace(removed=removed, submitted=True))
        store.prune(name, KEPT_VERSIONS, submitted=True)
    return Folded(ref, entries[-1].number, faults)


def _changed(parts: BundleParts, entries: Sequence[Entry]) -> tuple[Changed, dict[int, str]]:
    """Make the changes in order. Return the result, and why any could not be made."""
    graph, writer = parts.graph, NodeWriter(parts, Vocabulary(parts))
    nodes, gone, relinked, faults = dict[str, Node](), set[str](), set[str](), {}
    links: dict[str, set[str]] = {}

    def unlink(node_id: str) -> None:
        relinked.add(node_id)
        for other in links.pop(node_id, ()):
            links[other].discard(node_id)

    for number, node_id, change, known in entries:
        if change is None:
            nodes.pop(node_id, None)
            gone.add(node_id)
            unlink(node_id)
            continue
        try:
            before = nodes.get(node_id) or (None if node_id in gone else writer.stored(node_id))
            if known and before is None:
                raise InvalidRequestError(f"{quote(node_id)} has left the graph since this change was taken.")
            nodes[node_id] = writer.written(before, change)
        except InvalidRequestError as error:  # It was checked on an earlier version.
            faults[number] = str(error)
            continue
        if change.links is not None:
            unlink(node_id)
            for other in change.links:
                links.setdefault(node_id, set()).add(other)
                links.setdefault(other, set()).add(node_id)

    def positions(ids: set[str]) -> np.ndarray:
        return np.array(sorted(graph.rows[each] for each in ids if each in graph.rows), np.int64)

    def new_links(new: Graph) -> list[np.ndarray]:
        pairs = [(new.find(one), new.find(other)) for one, others in links.items() for other in others]
        return [np.array([pair for pair in pairs if None not in pair], np.int64).reshape(-1, 2).T]

    cut = graph.edges[:, np.isin(graph.edges, positions(relinked)).any(0)]
    return changed(parts, _rows(graph, nodes) if nodes else None, positions(gone), cut, new_links), faults


def _rows(graph: Graph, nodes: dict[str, Node]) -> Rows:
    positions, rows, blanks, labels, titles, texts = zip(*nodes.values(), strict=True)
    x = vstack(rows, format="csr", dtype=graph.x.dtype)
    places = {feature.name: place for place, feature in enumerate(graph.features)}
    cells = np.array([(row, places[name]) for row, names in enumerate(blanks) for name in names], np.int32)
    return Rows(
        ids=list(nodes),
        positions=np.array(positions),
        x=x.toarray() if isinstance(graph.x, np.ndarray) else x,
        missing=csr_array((np.ones(len(cells), bool), cells.reshape(-1, 2).T), (len(nodes), len(places))),
        labels=np.array(labels, graph.labels.dtype),
        titles=titles if graph.titles or any(titles) else None,
        texts=texts if graph.texts else None,
    )
