"""Measuring how often an answer holds for a classifier's twins, by how far past the boundary it ends."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy.optimize import isotonic_regression

from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.held import Held
from counterflow.engine.request import Request, as_batch
from counterflow.engine.result import Result, each_result
from counterflow.engine.verdict import Goal, margin_of, meets, votes_of
from counterflow.graphs.edit import Subject
from counterflow.graphs.graph import Split
from counterflow.methods.base import Explainer
from counterflow.methods.registry import EXPLAINERS, explainers_for
from counterflow.methods.sparse import Sparse
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.parts import BundleParts
from counterflow.models.survival import SurvivalCurve
from counterflow.render.terminal import Progress
from counterflow.support.cost import Cost

_MARGINS = (0.0, 0.25, 0.5, 1.0, 1.5, 2.25, 3.25, 4.5, 6.5, 9.0, 13.0)
_ANSWERS = 48
"""The answers tried at each margin, or `_COSTLY_ANSWERS` where the cost grows with the neighbourhood."""
_COSTLY_ANSWERS = 16
_MOST_NODES = 256
_ENOUGH, _COSTLY_ENOUGH = 0.985, 0.95
"""Once a margin's answers hold this often, no higher one is tried."""
_LEAST_REACHED = 0.5
"""Nor once fewer than this share reach it."""
_LEAST_POINT = 16
"""The fewest answers behind a point of the curve."""


def measure_survival(
    parts: BundleParts,
    twins: Sequence[Mapping[str, GraphModule]],
    rng: np.random.Generator,
    progress: Progress,
) -> dict[str, dict[str, SurvivalCurve]]:
    """Measure every classifier's curves, by method. A method that searches for longer takes `sparse`'s."""
    nodes = rng.permutation(np.flatnonzero(parts.graph.split == Split.VALIDATION))[:_MOST_NODES]
    # The compiled kernels are used if they are cached, and never waited for.
    dispatcher = Dispatcher(parts, torch.device("cpu"), whole_graph=False, compiled=True)
    stand_in, curves = EXPLAINERS[Sparse.name], {}
    for name, model in parts.classifiers.items():
        trial = _Trial(parts, dispatcher, name, nodes, [twin[name] for twin in twins])
        methods = {key: each for key, each in explainers_for(model).items() if not each.edits_links}
        sources = {
            key: each if each.cost == Cost.QUICK and model.invertible else stand_in
            for key, each in methods.items()
        }
        measured = {each: trial.curve(each, rng) for each in dict.fromkeys(sources.values())}
        curves[name] = {key: curve for key, each in sources.items() if (curve := measured[each])}
        progress("Survival", len(curves), len(parts.classifiers))
    return curves


def rising_curve(margins: np.ndarray, shares: np.ndarray) -> SurvivalCurve:
    """Fit a rising curve to answers' margins, (P,), and the share of twins that each convinced, (P,).

    Isotonic regression on groups of answers, with each level placed at its own mean margin. Half an answer
    that fails is added to the highest group, since no sample shows that answers always hold.
    """
    groups = np.array_split(margins.argsort(), max(1, len(margins) // _LEAST_POINT))
    sizes = np.array([len(group) for group in groups])
    middles, held = (np.array([values[group].mean() for group in groups]) for values in (margins, shares))
    fitted = isotonic_regression(held, weights=sizes)
    firsts = fitted.blocks[:-1]
    places = np.add.reduceat(middles * sizes, firsts) / fitted.weights
    levels = fitted.x[firsts].clip(max=1 - 0.5 / (fitted.weights[-1] + 1))
    places, distinct = np.unique(places.round(4), return_index=True)
    return SurvivalCurve(places.tolist(), levels[distinct].round(4).tolist())


class _Trial:
    """One classifier's answers for some validation `nodes`, put to its twins."""

    def __init__(
        self,
        parts: BundleParts,
        dispatcher: Dispatcher,
        name: str,
        nodes: np.ndarray,
        twins: Sequence[GraphModule],
    ) -> None:
        self._parts, self._dispatcher, self._name, self._nodes = parts, dispatcher, name, nodes
        self._readout, self._held = parts.task.readout(), Held(parts)
        cheap = dispatcher.host.has_constant_cost(name)
        self._size, self._enough = (_ANSWERS, _ENOUGH) if cheap else (_COSTLY_ANSWERS, _COSTLY_ENOUGH)
        # The twins are bound only to what these nodes can feel, however large the graph is.
        self._near = parts.graph.edited().subgraph(nodes, parts.classifiers[name].reach)
        tensors = GraphTensors(self._near, parts.scales.scaler)
        self._twins = [twin.bind(tensors) for twin in twins]

    def curve(self, explainer: Explainer, rng: np.random.Generator) -> SurvivalCurve | None:
        """Fit survival against margin for one method. Return None if it finds no answers."""
        margins, shares, size = [], [], min(self._size, len(self._nodes))
        for rung, least in enumerate(_MARGINS):
            nodes = self._nodes.take(np.arange(size) + rung * size, mode="wrap")
            results = self._answers(explainer, nodes, least, rng)
            ends = np.array(
                [margin_of(votes_of(self._readout, each.logits), each.target) for each in results]
            )
            held = self._shares(nodes, results)
            margins.append(ends[ends > 0])
            shares.append(held[ends > 0])
            if np.mean(ends > least) < _LEAST_REACHED or shares[-1].mean() >= self._enough:
                break
        return (
            rising_curve(np.concatenate(margins), np.concatenate(shares)) if any(map(len, margins)) else None
        )

    def _answers(
        self, explainer: Explainer, nodes: np.ndarray, least: float, rng: np.random.Generator
    ) -> list[Result]:
        """Explain each node with at least this margin. Two in three target the runner-up, as by default."""
        ranking = votes_of(self._readout, self._parts.logits[self._name].numpy()[nodes]).argsort(1)[:, ::-1]
        places = np.where(np.arange(len(nodes)) % 3 < 2, 1, rng.integers(1, ranking.shape[1], len(nodes)))
        goal, on_topic = (
            Goal(min_margin=least, readout=self._readout),
            self._parts.guidance.topics is not None,
        )
        targets = ranking[np.arange(len(nodes)), places].tolist()
        requests = [
            Request(
                self._name,
                Subject((node,)),
                explainer,
                goal._replace(target=target),
                on_topic=on_topic,
                held=self._held.of(self._parts.graph.blanks(node)),
            )
            for node, target in zip(nodes.tolist(), targets, strict=True)
        ]
        return each_result(self._dispatcher.explain(as_batch(requests)))

    def _shares(self, nodes: np.ndarray, results: Sequence[Result]) -> np.ndarray:
        """Compute, for each result, the share of the twins that give its edited node the target."""
        pairs = zip(nodes.tolist(), results, strict=True)
        rows = np.array(
            [result.edit(self._parts.graph, Subject((node,))).rows[node] for node, result in pairs]
        )
        places, edited = torch.from_numpy(self._near.places(nodes)), torch.from_numpy(rows[:, None])
        logits = np.array([twin.view(places).logits(edited)[:, 0].numpy() for twin in self._twins])
        return np.mean(
            meets(Goal(readout=self._readout), logits, np.array([result.target for result in results])),
            axis=0,
        )
