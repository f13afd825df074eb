"""Finding out which feature columns a user's module has no gradient for, and which follow from the links."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import NO_EDIT
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import dense
from counterflow.models.own.abilities import FEW_ATTRIBUTES
from counterflow.models.own.calls import all_same, tensors_in
from counterflow.models.own.model import Own
from counterflow.models.own.pieces import Piece
from counterflow.models.own.view import OwnViewer

_MOST_COLUMNS = 64
"""The most columns without a gradient that are looked at one by one."""
_MOST_VALUES = 1_024
"""The most values that a search tries in all such columns together."""
_LEAST_NODES, _SAMPLE, _CORRELATION = 20, 2_000, 0.9999
"""A column counts as a statistic of the links if it correlates so with one, over enough nodes of a sample."""
_FEW_TYPES = 8


class ColumnFindings(NamedTuple):
    """What is known of the feature columns.

    Attributes:
        stepwise: The columns that a search must try value by value, each with its known values.
        fixed: The features that no answer may change, since they follow from the links or name the node.
        stale: The features and link attributes that are counted from the links, but by no transform.
    """

    differentiable: bool
    stepwise: list[tuple[int, list[float]]]
    fixed: list[str]
    stale: list[str]


def find_columns(own: Own, viewer: OwnViewer, tried_on: Sequence[OwnViewer] = ()) -> ColumnFindings:
    """Look at the `viewer`'s columns. A model of whole graphs is run on a few of those, `tried_on`."""
    graph, x = viewer.cutter.graph, viewer.whole(NO_EDIT).x
    owners = [feature for feature in graph.features for _ in range(feature.width)]
    trials = [(each, each.whole(NO_EDIT)) for each in tried_on or [viewer]]
    felt = np.any([_has_gradient(*trial) for trial in trials], 0)
    blind = [
        j for j in np.flatnonzero((x != x[:1]).any(0).numpy() & ~felt).tolist() if not owners[j].categories
    ]
    overwritten = blind if own.pipeline.transform else []
    for trial in trials:
        overwritten = overwritten and _overwritten(own, *trial, overwritten)
    stale = _counted(graph, [j for j, owner in enumerate(owners) if owner.gradual and j not in overwritten])
    stale += _one_hot_degrees(
        graph, [j for j, owner in enumerate(owners) if not owner.gradual and j not in overwritten]
    )
    numbering = [
        j for j in blind if owners[j].gradual and x[:, j].sort().values.equal(torch.arange(len(x)).to(x))
    ]
    fixed = {*overwritten, *stale, *numbering}
    blind = [j for j in blind if j not in fixed]
    differentiable = bool(felt.any()) and len(blind) <= _MOST_COLUMNS
    # Without any gradient, a search tries each column's two bounds, which leaves out only codes.
    tried = [j for j in blind if differentiable or (owners[j].kind == "count" and not owners[j].word)][
        :_MOST_COLUMNS
    ]
    return ColumnFindings(
        differentiable,
        [(j, _known_values(x[:, j], _MOST_VALUES // len(tried))) for j in tried],
        list(dict.fromkeys(owners[j].name for j in sorted(fixed))),
        [owners[j].name for j in stale] + ([] if own.pipeline.transform else _degree_weights(graph)),
    )


def _has_gradient(viewer: OwnViewer, whole: Piece) -> np.ndarray:
    """Mask the columns in which some node's scores have a gradient."""
    x = whole.x.clone().requires_grad_()
    with torch.enable_grad(), suppress(OwnModelError, RuntimeError):
        scores = viewer.scores(whole._replace(x=x))
        weights = torch.from_numpy(np.random.default_rng(0).normal(size=scores.shape)).to(scores)
        return torch.autograd.grad((scores * weights).sum(), x)[0].nan_to_num().any(0).numpy()
    return np.zeros(x.shape[1], bool)


def _overwritten(own: Own, viewer: OwnViewer, whole: Piece, columns: list[int]) -> list[int]:
    """Find those `columns` whose values make no difference to what the transform gives."""

    def transformed(x: Tensor) -> list[Tensor]:
        return list(tensors_in(own.prepared(viewer.built(whole._replace(x=x))).to_dict()))

    def ignores(some: list[int]) -> bool:
        x = whole.x.clone()
        x[:, some] = x[:, some].roll(1, 0)
        with suppress(OwnModelError):
            return all_same(transformed(x), usual)
        return False

    usual = transformed(whole.x)
    return columns if ignores(columns) else [j for j in columns[:_MOST_COLUMNS] if ignores([j])]


def _counted(graph: Graph, columns: list[int]) -> list[int]:
    """Find those `columns` that hold a count, sum or mean over each node's links, on some scale."""
    nodes, found = (
        np.random.default_rng(0).permutation(graph.num_nodes)[:_SAMPLE],
        np.zeros(len(columns), bool),
    )
    x = dense(graph.x[nodes])[:, columns].astype(np.float64)
    for statistic in _link_statistics(graph) if columns else ():
        known = np.isfinite(values := statistic[nodes])
        if known.sum() >= _LEAST_NODES and len(np.unique(values[known])) > 2:
            one, others = values[known] - values[known].mean(), x[known] - x[known].mean(0)
            found |= np.abs(one @ others) > _CORRELATION * np.linalg.norm(one) * np.linalg.norm(
                others, axis=0
            )
    return np.array(columns, int)[found].tolist()


def _one_hot_degrees(graph: Graph, columns: list[int]) -> list[int]:
    """Find those `columns` that are 1 just at the nodes of one degree, if such columns cover most nodes."""
    nodes = np.random.default_rng(0).permutation(graph.num_nodes)[:_SAMPLE]
    ones = dense(graph.x[nodes])[:, columns] != 0
    for ends in graph.as_pyg.links.table[:2] if len(nodes) >= _LEAST_NODES else ():
        degrees = np.bincount(ends, minlength=graph.size)[nodes]
        found = (ones == (degrees[:, None] == degrees[ones.argmax(0)])).all(0)
        if len(np.unique(degrees[covered := ones[:, found].any(1)])) > 2 and covered.mean() > 0.5:
            return np.array(columns)[found].tolist()
    return []


def _degree_weights(graph: Graph) -> list[str]:
    """Name the link attributes that are a normalisation by degrees, as GCNNorm's weights are."""
    data = graph.as_pyg
    if not len(links := data.links) or len(data.default_names) > FEW_ATTRIBUTES:
        return []
    sent, heard = (np.bincount(ends, minlength=data.size).clip(1) for ends in links.table[:2])
    usual = [
        (heard[links.senders] * heard[links.receivers]) ** -0.5,
        1 / heard[links.receivers],
        1 / sent[links.senders],
    ]
    return [
        name
        for name, values in zip(data.attribute_names, data.attributes_of(links).T, strict=True)
        if np.ptp(values) > 0 and any(np.allclose(values, each, 1e-3) for each in usual)
    ]


def _link_statistics(graph: Graph) -> Iterator[np.ndarray]:
    """Yield the usual statistics of each scored node's links: in, out and both, in all and for each type."""
    data, size = graph.as_pyg, graph.num_nodes
    kinds = range(len(data.link_types)) if 1 < len(data.link_types) <= _FEW_TYPES else ()
    for links in (data.links, *(data.links[data.links.types == kind] for kind in kinds)):
        attributes = data.attributes_of(links).T if len(data.default_names) <= FEW_ATTRIBUTES else ()
        for ends in (links.table[:1], links.table[1:2], links.table[:2]):
            yield (degrees := np.bincount(ends.ravel(), minlength=size)[:size].astype(np.float64))
            yield np.log1p(degrees)
            for values in attributes:
                yield (sums := np.bincount(ends.ravel(), np.tile(values, len(ends)), size)[:size])
                yield sums / np.where(degrees > 0, degrees, np.nan)


def _known_values(column: Tensor, most: int) -> list[float]:
    values = column.unique()
    return values[torch.linspace(0, len(values) - 1, min(most, len(values))).round().long()].tolist()
