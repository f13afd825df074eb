"""Looking up what a query is about: a node, a pair or a whole graph. Each model takes one of these kinds."""

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

import numpy as np
from torch import Tensor

from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidDataError, InvalidRequestError, UnknownGraphError, quote
from counterflow.graphs.edit import Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.graph_set import GraphSet, one_graph
from counterflow.graphs.inline import inline_graph
from counterflow.graphs.missing import with_codes
from counterflow.graphs.pairs import find_target, ranked_among
from counterflow.models.own.graphs import OwnGraphs
from counterflow.models.parts import BundleParts
from counterflow.queries import ClassifyQuery, as_id


class Found(NamedTuple):
    """A subject, with the `graph` and `heading` that a `Request` has for it."""

    subject: Subject
    graph: Graph | None = None
    heading: dict[str, object] | None = None


def subjects_of(parts: BundleParts, vocabulary: Vocabulary) -> "Subjects":
    return {"node": Subjects, "pair": Pairs, "graph": Graphs}[parts.subject](parts, vocabulary)


class Subjects:
    """A model's nodes. An *entry* is a stored subject as numbers: a row, two rows, or a graph's place.

    Attributes:
        field: The query's field that names a stored subject.
        columns: A table's columns that do.
    """

    field, columns = "node_id", cast(tuple[str, ...], ("node_id",))

    def __init__(self, parts: BundleParts, vocabulary: Vocabulary) -> None:
        self._parts, self._graph, self._vocabulary = parts, parts.graph, vocabulary

    def takes(self) -> str:
        """Say what the model scores, and how a request names that."""
        return "This model scores nodes. Give 'node_id' or 'draft'."

    def find(self, query: ClassifyQuery) -> Found:
        if query.node_id is None and query.draft is None:
            raise InvalidRequestError(self.takes())
        return Found(
            Subject((self._graph.size if query.node_id is None else self._vocabulary.node(query.node_id),))
        )

    def entries(self, names: Iterable[Any] | None) -> np.ndarray:
        """Look up many subjects. None means all, where there is such a thing."""
        return self._vocabulary.nodes(names)

    def names(self, entries: np.ndarray) -> list[Any]:
        """Write entries as values of `field`."""
        return list(map(self._graph.ids.__getitem__, entries.tolist()))

    def table(self, entries: np.ndarray) -> dict[str, list[Any]]:
        """Write entries as `columns`."""
        return {self.field: self.names(entries)}

    def example(self) -> Any:
        """Return a value of `field` that is quick to answer for."""
        return self._graph.ids[int(self._graph.edited().index.degrees[: self._graph.num_nodes].argmin())]


class Pairs(Subjects):
    field, columns = "pair", ("source", "source_title", "target", "target_title")

    def takes(self) -> str:
        return (
            f"This model scores pairs of nodes. Give 'pair', a source and a target, such as {self.example()}."
        )

    def find(self, query: ClassifyQuery) -> Found:
        if query.pair is None:
            raise InvalidRequestError(self.takes())
        nodes, graph = self._entry(query.pair), self._graph
        titles = list(map(graph.title_of, nodes)) if graph.titles else None
        return Found(
            Subject(nodes),
            None,
            {"subject": "pair", "pair": list(map(graph.id_of, nodes)), "pair_titles": titles},
        )

    def entries(self, names: Iterable[Any] | None) -> np.ndarray:
        if names is None or isinstance(names, str):
            raise InvalidRequestError(f"Give a list of pairs, such as [{self.example()}].")
        if isinstance(names, Tensor | np.ndarray) and (shape := tuple(names.shape))[1:] != (2,):
            raise InvalidRequestError(f"Give a row for each pair, as (P, 2), and not {shape}. Try its '.T'.")
        pairs = (cast(list[str], ClassifyQuery._of(None, {"pair": pair}).pair) for pair in names)
        return np.array(list(map(self._entry, pairs)), np.int64).reshape(-1, 2)

    def names(self, entries: np.ndarray) -> list[Any]:
        return [list(map(self._graph.id_of, pair)) for pair in entries.tolist()]

    def table(self, entries: np.ndarray) -> dict[str, list[Any]]:
        ways = self._graph.id_of, self._graph.title_of
        return dict(
            zip(
                self.columns,
                (list(map(way, ends)) for ends in entries.T.tolist() for way in ways),
                strict=True,
            )
        )

    def example(self) -> Any:
        graph, targets = self._graph, cast(np.ndarray, self._graph.targets)
        sources = np.setdiff1d(np.arange(graph.num_nodes), targets)
        source = int(next(iter(sources), 0))
        return [graph.id_of(source), graph.id_of(int(next(iter(ranked_among(graph, source)), targets[-1])))]

    def _entry(self, pair: list[str]) -> tuple[int, int]:
        graph = self._graph
        source, target = graph.find(pair[0]), find_target(graph, pair[1])
        if source is None or source >= graph.num_nodes:
            fault = f"{quote(pair[0])} is no source"
        elif target is None:
            fault = f"{quote(pair[1])} is not among the targets"
        elif source == target:
            fault = "Its two nodes are the same"
        else:
            return source, target
        raise InvalidRequestError(f"'pair': {fault}. {self.takes()}")


class Graphs(Subjects):
    field, columns = "graph_id", ("graph_id",)

    def __init__(self, parts: BundleParts, vocabulary: Vocabulary) -> None:
        super().__init__(parts, vocabulary)
        self._graphs = graphs = cast(GraphSet, parts.graphs)
        self._places = {name: place for place, name in enumerate(graphs.ids)}
        self._model = cast(OwnGraphs, parts.classifiers[parts.default_classifier])

    def takes(self) -> str:
        return (
            f"This model scores whole graphs. Give 'graph_id', such as {quote(self._graphs.ids[0])}, or a "
            f"'graph' with {', '.join(map(quote, self._model.read))}."
        )

    def find(self, query: ClassifyQuery) -> Found:
        if query.graph is not None:
            graph = inline_graph(query.graph, self._graphs.items[0], self._graph, self._model.read)
        elif query.graph_id is None:
            raise InvalidRequestError(self.takes())
        else:
            try:
                graph = one_graph(self._graphs.items[self._place(query.graph_id)], self._graph)
            except InvalidDataError as error:
                raise InvalidRequestError(
                    f"Graph {quote(query.graph_id)} cannot be explained: {error}"
                ) from error
        if profile := self._parts.guidance.profile:
            graph = with_codes(graph, profile, fill=False)
        return Found(
            Subject(tuple(range(graph.num_nodes))), graph, {"subject": "graph", "graph_id": query.graph_id}
        )

    def entries(self, names: Iterable[Any] | None) -> np.ndarray:
        if isinstance(names, str):
            raise InvalidRequestError(
                f"Give a list of graph ids, such as [{quote(names)}], and not one text."
            )
        if names is None:
            return np.arange(len(self._graphs))
        return np.fromiter((self._place(str(as_id(name))) for name in names), np.int64)

    def names(self, entries: np.ndarray) -> list[Any]:
        return [self._graphs.ids[place] for place in entries.tolist()]

    def example(self) -> Any:
        return self._graphs.ids[0]

    def _place(self, graph_id: str) -> int:
        if graph_id not in self._places:
            raise UnknownGraphError(
                f"There is no graph {quote(graph_id)}. /graphs lists them. {self.takes()}"
            )
        return self._places[graph_id]
