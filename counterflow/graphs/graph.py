"""`Graph`: nodes with features and labels, and the links between them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from counterflow.features import Feature
from counterflow.graphs.edit import NO_EDIT, Edit, Subject
from counterflow.graphs.edited import EditedGraph, LinkIndex
from counterflow.graphs.matrices import normalised_adjacency

UNLABELLED = -1


class Split(IntEnum):
    """What a node's label is used for."""

    UNUSED = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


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
        edge_index: Set by `NodeModel.from_pyg`: the links as the user's module gets them, in their order.
        listed: The links as the source lists them, if it was read for `adopt` or is a PyG `Data`.
        x: Finite values in the user's units, (N, D), float32 or float64. A categorical feature is one-hot.
        labels: Positions in `classes`, or `UNLABELLED`, (N,).
        split: A `Split` for each node, (N,). Without one, training draws its own.
        texts: The text from which each node's word features were made.
        source: What the graph is called, for the model card. Never a full path.
        reading: How its files were read, as JSON's types: the `options` given, the role of each of the
            `columns`, any `decimal_marks`, and the `leaks`: columns that give the label away, with the
            share that each gets right.
        truth: What a generator planted, for judging explanations. Training never reads it.
    """

    ids: Sequence[str]
    edges: np.ndarray
    features: tuple[Feature, ...]
    x: np.ndarray | csr_array
    classes: tuple[str, ...]
    labels: np.ndarray
    edge_index: np.ndarray | None = None
    listed: ListedLinks | None = None
    split: np.ndarray | None = None
    titles: Sequence[str] | None = None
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
        for name, count in Counter(feature.name for feature in self.features).most_common(1):
            if count > 1:
                raise InvalidDataError(f"{count} features are called {quote(name)}. Give each its own name.")

    @property
    def num_nodes(self) -> int:
        return len(self.ids)

    @cached_property
    def adjacency(self) -> csr_array:
        """The normalised adjacency matrix Â, (N, N), with a self-loop at every node."""
        return normalised_adjacency(self.edges, self.num_nodes)

    def edited(self, edit: Edit = NO_EDIT) -> EditedGraph:
        """Apply an edit, without copying the graph."""
        return EditedGraph(self.x, self._index, edit)

    def row_of(self, subject: Subject) -> np.ndarray:
        """Return a copy of a subject's features as its request gives them, (D,)."""
        return self.edited(subject.given).row(subject.node)

    def as_given(self) -> EditedGraph:
        """Index the links as a model gets them: by `edge_index`, or else each in both directions."""
        if self.edge_index is None:
            return self.edited()
        return EditedGraph(self.x, LinkIndex.of_edge_index(self.edge_index, self.num_nodes))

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
