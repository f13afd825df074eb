"""Finding out, by trying it, what a user's module returns and how little of the graph it needs."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError, nearest, quote
from counterflow.graphs.edit import ADD, NO_EDIT, REMOVE, Edit, Subject, edits_at
from counterflow.graphs.matrices import to_torch
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.model import Own
from counterflow.models.own.view import Cut, Output, OwnViewer, SubjectRunner, Traits, agree

MOST_HOPS = 16
_SAMPLE, _EDITED = 12, 3
_CHEAPEST_FIRST: tuple[Cut, ...] = ("joined", "joined_with_degrees", "plain")
_GRADIENT_NODES = 3


class _Case(NamedTuple):
    """A node, an edit to its features and links, and the logits that the whole edited graph gives it."""

    subject: Subject
    edit: Edit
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
    differentiable = any(_has_gradient(viewer, case.subject) for case in cases[:_GRADIENT_NODES])
    own.traits = viewer.traits._replace(differentiable=differentiable)
    return logits


def _output_of(output: Tensor) -> Output:
    def near_one(values: Tensor) -> bool:
        return bool(((values - 1).abs() < 1e-3).all())

    if ((output >= 0) & (output <= 1)).all() and (output.shape[1] == 1 or near_one(output.sum(1))):
        return "probabilities"
    return "log_probabilities" if output.shape[1] > 1 and near_one(output.exp().sum(1)) else "logits"


def _ignores_strangers(viewer: OwnViewer, logits: Tensor) -> bool:
    """Test that new nodes without links change nothing. A small graph's subgraphs may hide that."""
    x, edge_index = viewer.whole_inputs()
    grown = torch.cat([x, x.amax(0).expand(1 + len(x) // 8, -1)])
    try:
        return agree(viewer.logits(grown, edge_index, slice(len(x))), logits)
    except OwnModelError:
        return False


def _least_hops(viewer: OwnViewer, cases: list[_Case]) -> int:
    """Find how many hops a gradient travels, if any. It shows even hops that weigh too little to measure."""
    least, graph = 0, viewer.graph.source
    with torch.enable_grad(), suppress(OwnModelError, RuntimeError):
        x, edge_index = viewer.whole_inputs()
        nodes = [case.subject.node for case in cases[:_GRADIENT_NODES]]
        for node, own in zip(nodes, viewer.logits(x.requires_grad_(), edge_index, nodes), strict=True):
            (gradient,) = torch.autograd.grad(own.max() - own.min(), x, retain_graph=True)
            felt = np.flatnonzero(gradient.nan_to_num().any(1).cpu().numpy())
            while least < MOST_HOPS and not np.isin(felt, graph.subgraph((node,), least).nodes).all():
                least += 1
    return least


def _ways(traits: Traits, counts: Iterable[int]) -> list[Traits]:
    """List the traits to try, fewest hops first. A plain subgraph holds one more, and ranks with the next."""
    ways = [traits._replace(hops=count, cut=cut) for count in counts for cut in _CHEAPEST_FIRST]
    return sorted(ways, key=lambda way: (way.hops + (way.cut == "plain"), _CHEAPEST_FIRST.index(way.cut)))


def _cases(viewer: OwnViewer, logits: Tensor) -> list[_Case]:
    """Draw nodes of all degrees. A few come again with another's features, a new link and one link fewer."""
    rng, graph = np.random.default_rng(0), viewer.graph.source
    drawn = np.sort(rng.choice(graph.size, min(graph.size, 16 * _SAMPLE), replace=False))
    drawn = drawn[graph.degrees(drawn).argsort(kind="stable")[::-1]]
    nodes = drawn[np.unique(np.linspace(0, len(drawn) - 1, _SAMPLE).astype(int))].tolist()
    cases = [_Case(Subject((node,)), NO_EDIT, logits[[node]]) for node in nodes]
    for place in range(0, len(nodes), -(-len(nodes) // _EDITED)):
        node = nodes[place]
        own, other, neighbours = graph.row(node), graph.row(nodes[place - 1]), graph.neighbours(node)
        strangers = rng.permutation(np.setdiff1d(drawn, [node, *neighbours]))
        links = np.vstack([edits_at(node, strangers[:1], ADD), edits_at(node, neighbours[1:2], REMOVE)])
        edit = Edit({node: other if (other != own).any() else own + 1}, links)
        with suppress(OwnModelError):  # The module need not take such a row.
            whole = viewer.whole_logits(Subject((node,), edit))
            if whole.isfinite().all():
                cases.append(_Case(Subject((node,)), edit, whole))
    return cases


def _holds(viewer: OwnViewer, case: _Case) -> bool:
    """Test a case on the viewer's subgraphs, beside the unedited variant, which must not leak into it."""
    (subject, edit, expected), graph = case, viewer.graph
    rows = np.stack([graph.source.edited(edit).row(subject.node), graph.source.row(subject.node)])
    sets = np.array([np.arange(len(edit.links)), np.full(len(edit.links), -1)])
    try:
        runner = SubjectRunner(viewer, subject.edited(Edit(links=edit.links)))
        if not agree(runner.with_rows(to_torch(rows, graph.device)[: runner.at_a_time])[:1], expected):
            return False
        runner = SubjectRunner(viewer, subject.edited(Edit(edit.rows)), edit.links)
        return not len(edit.links) or agree(runner.logits(sets)[:1], expected)
    except OwnModelError:
        return False


def _has_gradient(viewer: OwnViewer, subject: Subject) -> bool:
    with torch.inference_mode(False), torch.enable_grad():
        row = to_torch(viewer.graph.source.row(subject.node)[None], viewer.graph.device).requires_grad_()
        try:
            logits = SubjectRunner(viewer, subject).with_rows(row)
            (gradient,) = torch.autograd.grad(logits.max() - logits.mean(), row)
        except (OwnModelError, RuntimeError):
            return False
    return bool(gradient.nan_to_num().any())
