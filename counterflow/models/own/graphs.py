"""`OwnGraphs`, a user's module that scores whole graphs, with its views."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import USER_FAULTS, OwnModelError, summarise
from counterflow.graphs.edit import Edit, LinkEdits, Subject
from counterflow.graphs.edit_index import EditIndex
from counterflow.graphs.graph import Graph
from counterflow.graphs.to_pyg import whole_data
from counterflow.models.base import MOST_ELEMENTS, LinkView, RowEdits
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.bound import MESSAGE_WIDTH, Cut
from counterflow.models.own.factories import imported_function
from counterflow.models.own.model import Own
from counterflow.models.own.pieces import Piece
from counterflow.models.own.view import OwnViewer, finite
from counterflow.models.registry import register_classifier
from counterflow.models.task import Readout
from counterflow.support.interruption import checkpoint

if TYPE_CHECKING:
    from torch_geometric.data import Data

Possible = Callable[["Data"], object]
"""The user's own test of an edited graph, such as a chemistry toolkit's."""
_COLLATED = 32
"""How many graphs are batched at a time, where each is built by itself."""


class GraphsViewer(OwnViewer):
    """The viewer of a model of whole graphs. Its `cut` says how variants are batched.

    That is `joined` where one `Batch` can be built at once, `plain` where each graph must be built and
    transformed alone, and `whole` where the graphs of a batch affect each other.
    """

    @property
    def on_whole_graph(self) -> bool:
        return True

    def scene(self, graph: Graph, readout: Readout | None = None) -> "GraphScene":
        return GraphScene(self, graph)


@register_classifier(rank=32)
class OwnGraphs(Own):
    """A user's module as a classifier of whole graphs. It always gets a `Batch`.

    Attributes:
        keep_shape: The default of a request's `keep_shape`.
        read: The attributes of a graph that the module needs, as an inline graph names them.
    """

    kind = "own_graphs"
    subject = "graph"
    viewer = GraphsViewer
    local = False
    keep_shape = True
    read: Sequence[str] = ()
    tests: tuple[Possible, ...] = ()

    @classmethod
    def restored(cls, width: int, classes: int, settings: Mapping[str, Any], *, trusted: bool) -> Self:
        own = super().restored(width, classes, settings, trusted=trusted)
        own.keep_shape, own.read = settings["keep_shape"], settings["read"]
        if name := settings["recipe"].get("possible"):
            own.tests = (imported_function("possible", name),)
        return own

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"keep_shape": self.keep_shape, "read": list(self.read)}

    def prepared(self, data: "Data | list[Data]") -> "Data":
        """Transform each graph and batch them. A `Batch` is taken to need no transform."""
        from torch_geometric.data import Batch

        if isinstance(data, Batch):
            return super().prepared(data)
        graphs = [Own.prepared(self, each) for each in (data if isinstance(data, list) else [data])]
        return Batch.from_data_list(graphs)

    def is_possible(self, graph: Graph, edit: Edit) -> bool:
        """Put an edited graph to the user's `possible`, if there is one."""
        for test in self.tests:
            checkpoint()
            data = whole_data(graph.as_pyg, graph.edited(edit), self.abilities.norm)
            try:
                return bool(test(data))
            except USER_FAULTS as error:
                raise OwnModelError(
                    f"'possible' raised {summarise(error)}. It must take one edited graph, and return False "
                    "for one that it rejects."
                ) from error
        return True


class GraphScene(OwnViewer):
    """The viewer of one whole graph."""

    def __init__(self, viewer: GraphsViewer, graph: Graph) -> None:
        super().__init__(viewer.model, GraphTensors(graph, viewer.graph.scaler), viewer.traits)
        self.of_all = viewer

    @property
    def on_whole_graph(self) -> bool:
        return True

    def question(self) -> tuple[int, tuple[Tensor, ...]]:
        return 1, ()

    def scores(self, piece: Piece, rows: Tensor | None = None) -> Tensor:
        return self.of_batch([self.built(piece)], 1, piece.x.requires_grad)

    def of_batch(self, graphs: "Data | list[Data]", count: int, gradients: bool) -> Tensor:
        checkpoint()
        output = self.model.run(graphs, count).cpu()
        return self.model.as_scores(output if gradients else output.detach())

    def whole_scores(self, subject: Subject) -> Tensor:
        return self.scores(self.whole(subject.given))

    def score(self, subject: Subject) -> Tensor:
        return finite(self.whole_scores(subject)[0])

    def standing(self, subject: Subject) -> None:
        return None

    def link_view(self, subject: Subject, candidates: LinkEdits, *, rows: bool = False) -> "GraphRunner":
        return GraphRunner(self, subject, candidates, self.of_all.traits.cut)


class GraphRunner(LinkView):
    """Runs the module on many edited copies of one graph, batched as `cut` says."""

    def __init__(self, scene: GraphScene, subject: Subject, candidates: LinkEdits, cut: Cut) -> None:
        self._scene, self._cut, self._piece = scene, cut, scene.whole(subject.given)
        self._index, piece = EditIndex(self._piece.links, candidates), self._piece
        fitting = MOST_ELEMENTS // (piece.x.numel() + (len(piece.nodes) + len(piece.links)) * MESSAGE_WIDTH)
        self.at_a_time = (
            1 if cut == "whole" else max(1, fitting if cut == "joined" else min(fitting, _COLLATED))
        )

    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        scene, piece, count = self._scene, self._piece, len(sets)
        size, gradients = len(piece.nodes), rows is not None and rows.x.requires_grad
        if self._cut == "joined":
            joined = Piece(
                np.tile(piece.nodes, count), piece.x.repeat(count, 1), self._index.copies(sets, size)
            )
            if rows is not None:
                joined = scene.cutter.rewritten(joined, rows.variant * size + rows.node, rows.x)
            return scene.of_batch(self._as_batch(scene.built(joined), count), count, gradients)
        pieces = (piece._replace(links=self._index.copies(each[None], size)) for each in sets)
        graphs = [scene.built(scene.cutter.with_rows(each, rows, k)) for k, each in enumerate(pieces)]
        parts = [graphs] if self._cut == "plain" else [[each] for each in graphs]
        return torch.cat([scene.of_batch(part, len(part), gradients) for part in parts])

    def agrees(self, chosen: np.ndarray, final: Tensor, rows: RowEdits | None = None) -> bool:
        viewer = self._scene.of_all
        if self._cut == "whole" or viewer.model.agree(self.logits(chosen[None], rows)[0], final):
            return True
        viewer.distrust_subgraphs()
        return False

    def _as_batch(self, joined: "Data", count: int) -> "Data":
        """Make a `Batch` of `count` copies that lie side by side, far quicker than PyG's collation would."""
        from torch_geometric.data import Batch

        data, batch = self._scene.cutter.data, Batch(_base_cls=type(joined))
        sizes = dict(zip(data.node_types, np.diff(data.starts).tolist(), strict=True))
        for store in joined.stores:
            own = batch.stores[0] if store._key is None else batch[store._key]
            listed = {"x", "edge_index", "num_nodes", *data.listed_keys(store._key)}
            for key, value in store.items():
                if key not in listed and isinstance(value, Tensor | int | float):
                    value = torch.cat([torch.atleast_1d(torch.as_tensor(value))] * count)
                own[key] = value if key in listed or isinstance(value, Tensor) else [value] * count
            if (size := sizes.get(store._key)) is not None:
                own.batch, own.ptr = (
                    torch.arange(count).repeat_interleave(size),
                    torch.arange(count + 1) * size,
                )
        batch._num_graphs = count
        return batch
