"""`Graph`: nodes with features and labels, and the links between them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from counterflow.features import Feature
from counterflow.graphs.edit import ADD, NO_EDIT, Edit, LinkEdits, Subject
from counterflow.graphs.edited import EditedGraph
from counterflow.graphs.links import UNDIRECTED, LinkIndex, LinkType
from counterflow.graphs.matrices import normalised_adjacency
from counterflow.graphs.pyg_data import PygData
from counterflow.graphs.pyg_template import Form

UNLABELLED = -1


class Split(IntEnum):
    """What a node's label is used for. One that an extension has `ADDED` waits for a retraining."""

    UNUSED = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3
    ADDED = 4


PARTS = Split.TRAIN, Split.VALIDATION, Split.TEST


class ListedLinks(NamedTuple):
    """A graph's links as its source lists them, for a model that was trained elsewhere.

    Attributes:
        pairs: Node positions, sources first, (2, E), int64. Order, repeats and self-loops are kept.
        weights: (E,), float64, from the column `weight_name`.
        attributes: (E, A), float64, from the columns `attribute_names`.
        exact: Whether the format settles that a module gets just these directions, as a PyG `Data` does.
    """

    pairs: np.ndarray
    weights: np.ndarray | None = None
    attributes: np.ndarray | None = None
    attribute_names: tuple[str, ...] = ()
    weight_name: str | None = None
    exact: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Graph:
    """A graph of N nodes with F features, which take D columns.

    Attributes:
        edges: Each link once, as two node positions, (2, E), as `undirected` returns them.
        listed: The links as the source lists them, if it was read for `adopt` or is a PyG `Data`.
        data: For a user's model, the graph as that reads it: with its links' order, directions, types and
            attributes, and any nodes of other types. Without it, links are undirected and have no attributes.
        other_ids: The ids of those other nodes, which are numbered after the N that a model scores.
        x: Finite values in the user's units, (N, D), float32 or float64. A categorical feature is one-hot.
        missing: Which cells were not known, (N, F), bool, if any. `x` holds what the model reads for them.
        labels: Positions in `classes`, or `UNLABELLED`, (N,).
        split: A `Split` for each node, (N,). Without one, training draws its own.
        titles: One for each scored node or, from `from_pyg`, for the nodes of all types. Some may be empty.
        targets: For a model of pairs, the sorted nodes that may be a pair's second.
        texts: The text from which each node's word features were made.
        source: What the graph is called, for the model card. Never a full path.
        reading: How its files were read, as JSON's types: the `options` given, the role of each of the
            `columns`, their `decimal_marks` and `units`, those that are `zero_if_empty`, and the `leaks`:
            columns that give the label away, with the share that each gets right.
        truth: What a generator planted, for judging explanations. Training never reads it.
    """

    ids: Sequence[str]
    edges: np.ndarray
    features: tuple[Feature, ...]
    x: np.ndarray | csr_array
    classes: tuple[str, ...]
    labels: np.ndarray
    missing: csr_array | None = None
    listed: ListedLinks | None = None
    data: PygData | None = None
    other_ids: Sequence[str] = ()
    split: np.ndarray | None = None
    titles: Sequence[str] | None = None
    targets: np.ndarray | None = None
    texts: Sequence[str] | None = None
    source: str = ""
    synthetic: bool = False
    reading: Mapping[str, Any] | None = None
    truth: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        expected = (len(self.ids), sum(feature.width for feature in self.features))
        if self.x.shape != expected:
            raise InvalidDataError(
                f"The feature matrix has shape {self.x.shape}, but the nodes and features need {expected}."
            )
        if self.missing is not None and self.missing.shape != (len(self.ids), len(self.features)):
            raise InvalidDataError(f"The mask of missing cells has the wrong shape, {self.missing.shape}.")
        for name, count in Counter(feature.name for feature in self.features).most_common(1):
            if count > 1:
                raise InvalidDataError(f"{count} features are called {quote(name)}. Give each its own name.")

    @property
    def num_nodes(self) -> int:
        return len(self.ids)

    @property
    def size(self) -> int:
        """The number of nodes of all types, which is also a draft's number."""
        return len(self.ids) + len(self.other_ids)

    @cached_property
    def rows(self) -> dict[str, int]:
        """Each node's number, by its id."""
        return dict(zip([*self.ids, *self.other_ids], range(self.size), strict=True))

    def find(self, node_id: str) -> int | None:
        """Look up a node's number. Among several types of node, a bare id is of the scored type."""
        if (node := self.rows.get(node_id)) is None and self.data and self.data.form.node_type:
            return self.rows.get(f"{self.data.form.node_type}/{node_id}")
        return node

    def blanks(self, node: int) -> list[str]:
        """Name the features whose values are missing at a stored node."""
        if self.missing is None:
            return []
        start, end = self.missing.indptr[node : node + 2]
        return [self.features[place].name for place in self.missing.indices[start:end].tolist()]

    def id_of(self, node: int) -> str:
        return self.ids[node] if node < len(self.ids) else self.other_ids[node - len(self.ids)]

    def title_of(self, node: int) -> str | None:
        return self.titles[node] or None if self.titles and node < len(self.titles) else None

    def types_of(self, nodes: np.ndarray) -> np.ndarray:
        return self.data.types_of(nodes) if self.data else np.zeros(len(nodes), np.int64)

    @property
    def link_types(self) -> Sequence[LinkType]:
        return self.data.link_types if self.data else (UNDIRECTED,)

    @property
    def attribute_names(self) -> Sequence[str]:
        return self.data.attribute_names if self.data else ()

    @property
    def directed(self) -> bool:
        """Whether the order of some links' ends matters."""
        return any(kind.directed for kind in self.link_types)

    @property
    def num_links(self) -> int:
        """The number of links. One that goes both ways counts once."""
        if self.data is None:
            return self.edges.shape[1]
        links = self.data.links
        follows, both = np.array([(k.follows, k.undirected) for k in self.link_types], bool).reshape(-1, 2).T
        return int(np.sum(~follows[links.types] & ~(both[links.types] & (links.senders > links.receivers))))

    @cached_property
    def adjacency(self) -> csr_array:
        """The normalised adjacency matrix Â of the undirected `edges`, with a self-loop at every node."""
        return normalised_adjacency(self.edges, self.size)

    @cached_property
    def as_pyg(self) -> PygData:
        """The graph as a user's module reads it: `data`, or else float32 features and each link both ways."""
        from torch_geometric.data import Data

        if self.data is not None:
            return self.data
        receivers, senders = self.adjacency.tocoo().coords
        pairs = np.stack([senders, receivers])[:, senders != receivers].astype(np.int64)
        form = Form(directed=False, x_shape=self.x.shape[1:], unlisted=[(0, "num_nodes")])
        return PygData(Data(edge_index=torch.from_numpy(pairs), num_nodes=self.num_nodes), form)

    def edited(self, edit: Edit = NO_EDIT) -> EditedGraph:
        """Apply an edit, without copying the graph."""
        return EditedGraph(self.x, self.data.index if self.data else self._index, edit)

    def both_ways(self, edit: Edit = NO_EDIT) -> EditedGraph:
        """Apply an edit to the undirected `edges`, to find the nodes near one by any link.

        Where links have directions or types, a removed one stays, since another may join the same ends.
        """
        if len(self.link_types) > 1 or self.directed:
            added = edit.links.ends[edit.links.actions == ADD]
            edit = Edit(edit.rows, LinkEdits.of(added[:, 0], added[:, 1], ADD))
        return EditedGraph(self.x, self._index, edit)

    def row_of(self, subject: Subject) -> np.ndarray:
        """Return a copy of a subject's features as its request gives them, (D,)."""
        return self.edited(subject.given).row(subject.node)

    @cached_property
    def _index(self) -> LinkIndex:
        starts = self.adjacency.indptr
        return LinkIndex(starts, self.adjacency.indices, np.diff(starts) - 1)


def undirected(pairs: np.ndarray, num_nodes: int) -> np.ndarray:
    """List each distinct link of `pairs`, (2, P), once, with its smaller end first. Drop self-loops."""
    ends = np.asarray(pairs, dtype=np.int64).reshape(2, -1)
    low, high = ends.min(0), ends.max(0)
    # `np.unique` hashes, which takes many times as long for millions of links.
    keys = np.sort((low * num_nodes + high)[low != high])
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], num_nodes))
