"""`Bench`, on which a copy of a user's module is tried: how it is called, and which edits it can follow."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.columns import Scales
from counterflow.graphs.edit import NO_EDIT
from counterflow.graphs.graph import Graph
from counterflow.graphs.graph_set import GraphSet, attribute_path, one_graph
from counterflow.graphs.normalised import norm_of
from counterflow.graphs.pyg_template import fresh_copy
from counterflow.graphs.to_pyg import device_of
from counterflow.models.base import Abilities
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.abilities import Trial, why_no_links
from counterflow.models.own.bound import Traits
from counterflow.models.own.calls import Pipeline, all_same, find_call, find_part
from counterflow.models.own.columns import find_columns
from counterflow.models.own.copying import guarding_originals, private_copies
from counterflow.models.own.graphs import GraphScene, GraphsViewer, OwnGraphs
from counterflow.models.own.model import Own, all_finite
from counterflow.models.own.outputs import find_output
from counterflow.models.own.pairs import OwnPairs, PairViewer
from counterflow.models.own.probe import draw_cases, find_batching, find_cut, find_pair_cut
from counterflow.models.own.setup import Setup
from counterflow.models.own.view import OwnViewer

if TYPE_CHECKING:
    from torch_geometric.data import Data

_REORDERED, _REORDERED_IN_HALF = 50.0, 2_000.0
"""How many times the usual rounding error another order of the links may bring, and in half precision."""
_TRIED_GRAPHS, _BATCH = 7, 256


def bench_for(module: Any, graph: Graph, setup: Setup, given: "Data | GraphSet | None") -> "Bench":
    if isinstance(given, GraphSet):
        return GraphBench(module, graph, setup, given)
    return (Bench if graph.targets is None else PairBench)(module, graph, setup, given)


class Bench:
    """A model of nodes, as copies of the module and functions on its device. The originals are never called.

    Attributes:
        y: The user's labels, if the data has any for the subjects.
    """

    kind: type[Own] = Own

    def __init__(self, module: Any, graph: Graph, setup: Setup, data: "Data | None") -> None:
        if not callable(module) and setup.call is None:
            raise OwnModelError(
                f"The model is a {type(module).__name__}, which cannot be called. Give a module, or 'call'."
            )
        (module, call, transform), self._layers = private_copies(module, setup.call, setup.transform)
        home, held = torch.device("cpu") if data is None else device_of(data), graph.as_pyg
        target_type = None if graph.targets is None else held.node_types[held.types_of(graph.targets[:1])[0]]
        pipeline = Pipeline(
            transform=transform, node_type=held.form.node_type, home=home, target_type=target_type
        )
        self.own = own = self.kind(
            module, pipeline._replace(call=call) if call else pipeline, confirm=setup.confirm
        )
        tensors = chain.from_iterable(chain(layer.parameters(), layer.buffers()) for layer in self._layers)
        own.temperature = own.temperature.to(next((each.device for each in tensors), home))
        own.abilities = Abilities(norm=None if setup.transform else norm_of(graph.x, held.x_dtype))
        self.viewer = own.eval().bind(GraphTensors(graph, Scales.fit(graph.features, graph.x).scaler))
        self.y = None if data is None or own.subject != "node" else held.scored(data).get("y")
        self._setup, self._data = setup, data

    def first_output(self) -> Tensor:
        """Settle how the module is called, and return its output on the user's own data."""
        own, setup, (count, pairs) = self.own, self._setup, self._question()

        def prepared() -> "Data":
            data = own.prepared(self._fresh())
            return own.pipeline.with_pairs(data, pairs[0].to(own.temperature.device)) if pairs else data

        with guarding_originals(self._layers):
            if setup.call is None:
                keys = self.viewer.cutter.data.link_keys
                call = find_call(own.module, prepared, keys, fill_all=setup.from_files, pairs=bool(pairs))
                own.pipeline = own.pipeline._replace(call=call)
            returned = own.called(own.prepared(self._fresh()), *pairs)
            own.pipeline = own.pipeline._replace(
                part=find_part(own.pipeline, returned, count, _widths(self.y))
            )
            output = self._output()
        all_finite(output.masked_fill(output.isneginf(), 0), own.subject)
        self._freeze()
        return output

    def check_repeats(self, scores: Tensor) -> None:
        """Refuse a module unless our form of the graph gives the scores of the user's own call."""
        own = self.own
        if all(own.agree(viewer.scores(viewer.whole(NO_EDIT)), its) for viewer, its in self._cases(scores)):
            return
        if self._data is not None and own.agree(own.as_scores(self._output()), scores):
            raise OwnModelError(
                "The model gives other outputs on a rebuilt copy of the data, so no edit could be checked. "
                "Give the data as plain tensors, with links in edge_index, and make any other form in "
                "'transform'."
            )
        raise OwnModelError(
            "The model gives other outputs each time that it is called, even in evaluation mode, so no "
            "answer could be checked. A common cause is F.dropout without training=self.training, or a "
            "transform that draws at random."
        )

    def probe(self, output: Tensor) -> list[str]:
        """Set the model's traits and abilities, and return the features that no answer may change."""
        own, viewer, hops, scores = self.own, self.viewer, self._setup.hops, self.own.as_scores(output)
        trials, columns = (
            self._trials(scores),
            find_columns(own, viewer, [each for each, _ in self._cases(scores)]),
        )
        holds_link_data = any(trial.holds_link_data() for trial in trials)
        viewer.traits = own.traits = own.traits._replace(
            hops=Traits().hops if hops is None else hops,
            differentiable=columns.differentiable,
            stepwise=columns.stepwise,
        )
        if self._halved:
            warnings.warn(
                "In half precision a piece of the graph rounds otherwise than the whole. So every candidate "
                "is run on the whole graph, which is slower.",
                stacklevel=5,
            )
        else:
            own.traits = self._cut(scores, links=not holds_link_data)
        ignores_links = not own.local and all(trial.ignores_links() for trial in trials)
        no_links = why_no_links(holds_link_data, columns.stale, ignores_links)
        settable: dict[tuple[int, int], set[float]] = {}
        for kind, attribute, values in chain.from_iterable(
            trial.settable() for trial in trials if not no_links
        ):
            settable.setdefault((kind, attribute), set()).update(values)
        own.abilities = own.abilities._replace(
            features=len(columns.fixed) < len(viewer.cutter.graph.features)
            and any(trial.reads_features() for trial in trials),
            settable=tuple((*key, tuple(sorted(values))) for key, values in settable.items()),
            no_links=no_links,
            no_drafts=self._why_no_drafts(trials[0]),
        )
        if no_links and not own.abilities.features:
            raise OwnModelError(
                "The model reads no feature of the data that may change, and cannot follow link edits: "
                f"{no_links}."
            )
        return columns.fixed

    def as_twin_of(self, model: Own, expected: Tensor) -> Tensor:
        """Try the module as a retraining of `model`, whose output is `expected`. Return its scores."""
        twin, setup = self.own, self._setup
        twin.pipeline = twin.pipeline._replace(part=model.pipeline.part)
        if setup.call is None:
            twin.pipeline = twin.pipeline._replace(call=model.pipeline.call)
        twin.task, twin.abilities = model.task, model.abilities
        self.viewer.traits = twin.traits = model.traits._replace(cut="whole")
        with guarding_originals(self._layers):
            output = self._output()
        self._freeze()
        kind = find_output(setup.output, output, model.task.kind, setup.spell)
        if output.shape != expected.shape or (kind == "probabilities") != (
            model.traits.output == "probabilities"
        ):
            raise OwnModelError("It must give the same outputs as the model: as many, and on the same scale.")
        scores, links = all_finite(twin.as_scores(output), twin.subject), not model.abilities.no_links
        self.check_repeats(scores)
        if links and any(trial.holds_link_data() for trial in self._trials(scores)):
            raise OwnModelError(
                "It holds data of its own for each link, so it cannot follow the model's link edits."
            )
        if model.local:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The model is not local")
                twin.traits = self._cut(scores, links=links)
            if not twin.local:
                raise OwnModelError(
                    "Its output for a node depends on distant nodes, and the model's does not."
                )
        return scores

    def _fresh(self) -> "Data":
        return self.viewer.built(self.viewer.whole(NO_EDIT)) if self._data is None else fresh_copy(self._data)

    def _question(self) -> tuple[int, tuple[Tensor, ...]]:
        return self.viewer.question()

    def _output(self) -> Tensor:
        return self.viewer.output(self._fresh())

    def _cases(self, scores: Tensor) -> Sequence[tuple[OwnViewer, Tensor]]:
        """List the viewers that the module is tried on, each with its part of the `scores`."""
        return [(self.viewer, scores)]

    def _trials(self, scores: Tensor) -> list[Trial]:
        looseness = _REORDERED_IN_HALF if self._halved else _REORDERED
        return [Trial(self.own, viewer, its, looseness) for viewer, its in self._cases(scores)]

    def _cut(self, scores: Tensor, *, links: bool) -> Traits:
        return find_cut(self.viewer, scores, draw_cases(self.viewer, scores, links=links), self._setup.hops)

    def _why_no_drafts(self, trial: Trial) -> str | None:
        if self.own.subject != "node":
            return f"it scores {self.own.subject}s"
        needed = " and ".join(f"data.{key}" for key in trial.node_attributes())
        return (
            f"it reads {needed}, which a draft cannot give. Add the node to the data instead"
            if needed
            else None
        )

    def _freeze(self) -> None:
        """Turn the weights' gradients off. A lazy layer has none until its first call."""
        weights = [each for layer in self._layers for each in layer.parameters()]
        for each in weights:
            each.requires_grad = False
        self._halved = any(each.dtype in (torch.float16, torch.bfloat16) for each in weights)


class PairBench(Bench):
    """A model of pairs, which is tried on a sample of them."""

    kind = OwnPairs

    def probe(self, output: Tensor) -> list[str]:
        own = cast(OwnPairs, self.own)
        if own.task.kind != "classes" or output.shape[1] <= 2:
            own.spreads = own.ranking_scores(output)[1].double().std(0, correction=0).tolist()
        return super().probe(output)

    def check_repeats(self, scores: Tensor) -> None:
        super().check_repeats(scores)
        viewer = cast(PairViewer, self.viewer)
        some = np.arange(len(scores))[::-2].copy()
        alone = viewer.scores(viewer.whole(NO_EDIT)._replace(centres=viewer.sample[some]))
        if not self.own.agree(alone, scores[some], _REORDERED_IN_HALF if self._halved else 1.0):
            raise OwnModelError(
                "A pair's score depends on which other pairs are asked about. Give a 'call' that scores each "
                "column of `pairs` by itself."
            )

    def as_twin_of(self, model: Own, expected: Tensor) -> Tensor:
        cast(OwnPairs, self.own).spreads = cast(OwnPairs, model).spreads
        return super().as_twin_of(model, expected)

    def _cut(self, scores: Tensor, *, links: bool) -> Traits:
        return find_pair_cut(cast(PairViewer, self.viewer), scores, self._setup.hops, links=links)


class GraphBench(Bench):
    """A model of whole graphs. It scores them all, and is tried on a few."""

    kind = OwnGraphs

    def __init__(self, module: Any, graph: Graph, setup: Setup, graphs: GraphSet) -> None:
        super().__init__(module, graph, setup, graphs.items[0])
        own, self._graphs = cast(OwnGraphs, self.own), graphs
        own.keep_shape, own.tests = setup.keep_shape, (setup.possible,) if setup.possible else ()
        self.y = graph.as_pyg.template.stores[0].get("y")
        self._places = np.unique(np.linspace(0, len(graphs) - 1, _TRIED_GRAPHS).astype(int)).tolist()

    def probe(self, output: Tensor) -> list[str]:
        fixed, own = super().probe(output), cast(OwnGraphs, self.own)
        example = self._graphs.items[0]
        own.read = [
            attribute_path(store._key, key)
            for store in example.stores
            for key in store
            if key in ("x", "edge_index", "edge_type")
            or (key != "num_nodes" and self._needs(store._key, key, output))
        ]
        return fixed

    def _needs(self, name: Any, key: str, output: Tensor) -> bool:
        graphs = [fresh_copy(self._graphs.items[place]) for place in self._places]
        for graph in graphs:
            store = graph.stores[0] if name is None else graph[name]
            if name in self.viewer.cutter.data.node_types and "x" not in store:
                store.num_nodes = store.num_nodes
            del store[key]
        try:
            return not all_same(
                [torch.cat([self.own.run([each], 1).cpu() for each in graphs])], [output[self._places]]
            )
        except OwnModelError:
            return True

    def _fresh(self) -> "list[Data]":
        """Copy the graphs that are tried. A lone one comes twice, so that the output's shape is clear."""
        return [
            fresh_copy(self._graphs.items[place]) for place in self._places * (1 + (len(self._places) == 1))
        ]

    def _question(self) -> tuple[int, tuple[Tensor, ...]]:
        return max(len(self._places), 2), ()

    def _output(self) -> Tensor:
        """Score all graphs: in batches, unless a batch's graphs affect each other."""
        own, items, count = self.own, self._graphs.items, len(self._graphs)
        together = own.run(self._fresh(), self._question()[0]).cpu()
        alone = torch.cat([own.run([each], 1).cpu() for each in self._fresh()])
        step = _BATCH if all_same([together], [alone]) else 1
        self._alone = step == 1
        parts = (
            [fresh_copy(items[n]) for n in range(first, min(first + step, count))]
            for first in range(0, count, step)
        )
        return torch.cat([own.run(part, len(part)).cpu() for part in parts])

    @cached_property
    def _scenes(self) -> list[GraphScene]:
        viewer = cast(GraphsViewer, self.viewer)
        return [
            viewer.scene(one_graph(self._graphs.items[place], viewer.cutter.graph)) for place in self._places
        ]

    def _cases(self, scores: Tensor) -> Sequence[tuple[OwnViewer, Tensor]]:
        return list(zip(self._scenes, scores[self._places].split(1), strict=True))

    def _cut(self, scores: Tensor, *, links: bool) -> Traits:
        transforms = self.own.pipeline.transform is not None
        cut = "whole" if self._alone else find_batching(self._scenes, links=links, transforms=transforms)
        return self.own.traits._replace(cut=cut)


def _widths(y: object) -> set[int]:
    """List the widths that scores for the labels `y` could have."""
    if not isinstance(y, Tensor) or not y.dim():
        return set()
    if y[0].numel() > 1 or y.is_floating_point():
        return {y[0].numel()}
    return {1, 2} if y.max() <= 1 else {int(y.max()) + 1}
