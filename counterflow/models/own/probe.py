"""Finding out, by trying it, what a user's module returns and how little of the graph it needs."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError, nearest, quote
from counterflow.graphs.links import ADD, REMOVE, Situation, edits_at
from counterflow.graphs.matrices import dense
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.model import Cut, Output, Own, Traits
from counterflow.models.own.view import Inputs, OwnViewer, Surroundings, agree

MOST_HOPS = 16
_SAMPLE, _EDITED = 12, 3
_CHEAPEST_FIRST: tuple[Cut, ...] = ("joined", "joined_with_degrees", "plain")
_GRADIENT_NODES = 3


class _Case(NamedTuple):
    """A node, and what the whole graph gives it with the features `row` and the `edits`."""

    situation: Situation
    row: np.ndarray
    edits: np.ndarray
    logits: Tensor


def probe(own: Own, graph: GraphTensors, hops: int | None, output: Output | None) -> Tensor:
    """Set the model's traits, apart from those that are given, and return every node's logits, (N, C)."""
    if hops is not None and not 0 <= hops <= MOST_HOPS:
        raise OwnModelError(f"'hops' is a number from 0 to {MOST_HOPS}, and not {quote(hops)}.")
    if output not in (None, *get_args(Output)):
        raise OwnModelError(f"{quote(output)} is no kind of output. {nearest(str(output), get_args(Output))}")
    viewer = own.bind(graph)
    with torch.no_grad():
        # The whole graph comes first, since a layer that caches keeps the first graph that it sees.
        first = own.run(*viewer.whole_inputs())
        own.requires_grad_(False)  # A lazy layer has had no weights until now.
        own.traits = Traits(output or _output_of(first), Traits().hops if hops is None else hops)
        logits = own.all_logits(graph, {})
        if not agree(own.as_logits(first), logits):
            raise OwnModelError(
                "The model gives other outputs each time that it is called, even in evaluation mode, so no "
                "answer could be checked. A common cause is F.dropout without training=self.training."
            )
        cases = _cases(viewer, logits)
        counts = [hops] if hops is not None else range(_least_hops(viewer, cases), MOST_HOPS + 1)
        ways = _ways(own.traits, counts) if _ignores_strangers(viewer, logits) else []
        for viewer.traits in ways:
            if all(_holds(viewer, case) for case in cases):
                break
        else:
            viewer.traits = own.traits
            reach = f"within {hops} hops" if hops is not None else "near it"
            warnings.warn(
                f"The model is not local: a node's output depends on more than what lies {reach}. Global "
                "pooling, batch statistics, cached=True and a table of node embeddings all do that. "
                "Every candidate is run on the whole graph, which is slower.",
                stacklevel=4,
            )
    differentiable = any(_has_gradient(viewer, case.situation) for case in cases[:_GRADIENT_NODES])
    own.traits = viewer.traits._replace(differentiable=differentiable)
    return logits


def _output_of(output: Tensor) -> Output:
    def near_one(values: Tensor) -> bool:
        return bool(((values - 1).abs() < 1e-3).all())

    if ((output >= 0) & (output <= 1)).all() and (output.shape[1] == 1 or near_one(output.sum(1))):
        return "probabilities"
    return "log_probabilities" if output.shape[1] > 1 and near_one(output.exp().sum(1)) else "logits"


def _ignores_strangers(viewer: OwnViewer, logits: Tensor) -> bool:
    """Whether new nodes without links change nothing. In a small graph, a piece may hide that they do."""
    x, edge_index = viewer.whole_inputs()
    grown = torch.cat([x, x.amax(0).expand(1 + len(x) // 8, -1)])
    try:
        return agree(viewer.logits(Inputs(grown, edge_index, torch.arange(len(x), device=x.device))), logits)
    except OwnModelError:
        return False


def _least_hops(viewer: OwnViewer, cases: list[_Case]) -> int:
    """How far a gradient gets, if there is one. It shows even the hops that weigh too little to measure."""
    least = 0
    with torch.enable_grad(), suppress(OwnModelError, RuntimeError):
        x, edge_index = viewer.whole_inputs()
        nodes = [case.situation.node for case in cases[:_GRADIENT_NODES]]
        logits = viewer.logits(Inputs(x.requires_grad_(), edge_index, torch.tensor(nodes, device=x.device)))
        for node, own in zip(nodes, logits, strict=True):
            (gradient,) = torch.autograd.grad(own.max() - own.min(), x, retain_graph=True)
            felt = gradient.nan_to_num().any(1).cpu().numpy()
            rings = viewer.links.rings(node, 0)
            while len(rings) <= MOST_HOPS and felt[np.concatenate(rings)].sum() < felt.sum():
                rings = viewer.links.rings(node, len(rings))
            least = max(least, len(rings) - 1)
    return least


def _ways(traits: Traits, counts: Iterable[int]) -> list[Traits]:
    """The fewest hops first. A plain piece holds one hop more, so it ranks with the next."""
    ways = [traits._replace(hops=count, cut=cut) for count in counts for cut in _CHEAPEST_FIRST]
    return sorted(ways, key=lambda way: (way.hops + (way.cut == "plain"), _CHEAPEST_FIRST.index(way.cut)))


def _cases(viewer: OwnViewer, logits: Tensor) -> list[_Case]:
    """Nodes of all degrees, and a few with another's features, a new link and one link fewer."""
    rng, graph = np.random.default_rng(0), viewer.graph
    size, links = graph.structure.size, graph.structure
    drawn = np.sort(rng.choice(size, min(size, 16 * _SAMPLE), replace=False))
    drawn = drawn[links.degrees(drawn).argsort(kind="stable")[::-1]]
    nodes = drawn[np.unique(np.linspace(0, len(drawn) - 1, _SAMPLE).astype(int))]
    rows = dense(graph.x[nodes]).astype(np.float64)
    situations = [Situation(int(node), row) for node, row in zip(nodes, rows, strict=True)]
    cases = [_Case(each, each.row, each.edits, logits[[each.node]]) for each in situations]
    for place in range(0, len(nodes), -(-len(nodes) // _EDITED)):
        situation, neighbours = situations[place], links.neighbours(nodes[place])
        strangers = rng.permutation(np.setdiff1d(drawn, [situation.node, *neighbours]))
        edits = np.vstack(
            [edits_at(situation.node, strangers[:1], ADD), edits_at(situation.node, neighbours[1:2], REMOVE)]
        )
        row = rows[place - 1] if (rows[place - 1] != situation.row).any() else situation.row + 1
        centre = torch.tensor([situation.node], device=graph.device)
        with suppress(OwnModelError):  # The module need not take such a row.
            whole = viewer.logits(Inputs(*viewer.whole_inputs(Situation(situation.node, row, edits)), centre))
            if whole.isfinite().all():
                cases.append(_Case(situation, row, edits, whole))
    return cases


def _holds(viewer: OwnViewer, case: _Case) -> bool:
    """Each way of editing is tried beside another version, which must not leak into it."""
    situation, row, edits, expected = case
    try:
        rows = torch.from_numpy(np.stack([row, situation.row])).to(viewer.graph.device)
        surroundings = Surroundings(viewer, situation.edited(edits))
        if not agree(surroundings.with_rows(rows[: surroundings.at_a_time])[:1], expected):
            return False
        sets = np.array([np.arange(len(edits)), np.full(len(edits), -1)])
        return not len(edits) or agree(
            viewer.link_view(situation._replace(row=row), edits).logits(sets)[:1], expected
        )
    except OwnModelError:
        return False


def _has_gradient(viewer: OwnViewer, situation: Situation) -> bool:
    with torch.inference_mode(False), torch.enable_grad():
        row = torch.tensor(situation.row[None], device=viewer.graph.device, requires_grad=True)
        try:
            logits = Surroundings(viewer, situation).with_rows(row)
            (gradient,) = torch.autograd.grad(logits.max() - logits.mean(), row)
        except (OwnModelError, RuntimeError):
            return False
    return bool(gradient.nan_to_num().any())
