"""Finding out, by trying it, which edits a user's module can follow, and which columns it has a gradient for."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError, quote
from counterflow.features import first_columns
from counterflow.graphs.edit import NO_EDIT, Edit, LinkEdits
from counterflow.graphs.link_types import is_one_hot
from counterflow.graphs.matrices import dense
from counterflow.models.own.calls import all_same, tensors_in
from counterflow.models.own.model import Own
from counterflow.models.own.pieces import Piece
from counterflow.models.own.probe import link_trials
from counterflow.models.own.view import OwnViewer

_MOST_COLUMNS = 64
"""The most columns without a gradient that are looked at one by one."""
_MOST_VALUES = 1_024
"""The most values that a search tries in all such columns together."""
_MOST_SETTABLE = 8
"""Links with more attributes than this hold a vector, whose entries nobody could change one by one."""
_LEAST_COUNTED, _SAMPLE, _CORRELATION = 20, 2_000, 0.9999


class ColumnFindings(NamedTuple):
    """What is known of the feature columns.

    Attributes:
        fixed: The features that no answer may change, since they follow from the links or name the node.
        stale: Those of them that are counted from the links, and that no transform counts again.
    """

    differentiable: bool
    stepwise: list[tuple[int, list[float]]]
    fixed: list[str]
    stale: list[str]


class Trial:
    """Runs a user's module on the whole graph with one thing changed, to see whether the `scores` move."""

    def __init__(self, own: Own, viewer: OwnViewer, scores: Tensor, looseness: float) -> None:
        self._own, self._viewer, self._scores, self._looseness = own, viewer, scores, looseness
        self._graph, self._data, self._whole = viewer.cutter.graph, viewer.cutter.data, viewer.whole(NO_EDIT)
        self._rng = np.random.default_rng(0)

    def holds_link_data(self) -> bool:
        """Test whether the module depends on the links' order or number, as one with its own weights does."""
        links = self._whole.links
        if self._moves(self._whole._replace(links=links[self._rng.permutation(len(links))]), self._looseness):
            return True
        node = int(self._graph.both_ways().index.degrees[: self._graph.num_nodes].argmax())
        edits = LinkEdits.joined(link_trials(self._data, node, self._rng))
        try:
            self._viewer.scores(self._viewer.whole(Edit(links=edits[:1])))
        except OwnModelError:
            return True
        return False

    def ignores_links(self) -> bool:
        links = self._whole.links
        return len(links) > 0 and not self._moves(self._whole._replace(links=links[np.arange(0)]))

    def node_attributes(self) -> list[str]:
        """List what the module reads of a scored node beside its features."""

        def needs(keys: list[str]) -> bool:
            data = self._viewer.built(self._whole)
            store = data if (node_type := self._data.form.node_type) is None else data[node_type]
            for key in keys:
                del store[key]
            try:
                return not self._own.agree(
                    self._own.as_scores(self._own.run(data, len(self._scores)).cpu()), self._scores
                )
            except OwnModelError:
                return True

        keys = self._data.node_keys[0]
        return [key for key in keys if needs([key])] if keys and needs(keys) else []

    def settable(self) -> Iterator[tuple[int, int, tuple[float, ...]]]:
        """Yield each link type and attribute that the module reads, with its least, median and greatest value."""
        data, links = self._data, self._whole.links
        read: dict[int, bool] = {}
        for kind in data.link_types:
            (numbers,) = np.isfinite(kind.typical).nonzero()
            columns = (
                {
                    n: values
                    for n in numbers.tolist()
                    if (values := data.attribute(n, kind.number)) is not None
                }
                if len(numbers) <= _MOST_SETTABLE
                else {}
            )
            if kind.follows or not columns or is_one_hot(np.column_stack(list(columns.values()))):
                continue
            for number, values in columns.items():
                values = values[
                    (links.senders != links.receivers)[links.types == kind.number] & np.isfinite(values)
                ]
                if not len(values) or values.min() == values.max():
                    continue
                if not read.get(number):
                    table, written = links.table.copy(), np.full((1, len(kind.typical)), np.nan)
                    table[4, np.isin(links.types, (kind.number, kind.mirror))], written[0, number] = (
                        0,
                        values.max(),
                    )
                    read[number] = self._moves(self._whole._replace(links=type(links)(table, written)))
                if read[number]:
                    yield (
                        kind.number,
                        number,
                        tuple({float(v): 0 for v in (values.min(), kind.typical[number], values.max())}),
                    )

    def columns(self) -> ColumnFindings:
        graph, x = self._graph, self._whole.x
        first, varies = first_columns(graph.features), (x != x[:1]).any(0).numpy()
        felt = self._has_gradient()
        blind = [
            f for f in graph.features if f.width == 1 and varies[first[f.name]] and not felt[first[f.name]]
        ]
        columns = [first[feature.name] for feature in blind]
        if self._own.pipeline.transform is None or not columns:
            overwritten = []
        elif self._is_overwritten(columns):
            overwritten = blind
        else:
            overwritten = [f for f in blind[:_MOST_COLUMNS] if self._is_overwritten([first[f.name]])]
        numbers = [f for f in graph.features if f.gradual and f not in overwritten]
        stale = self._counted([first[f.name] for f in numbers])
        counted = [f for f, is_counted in zip(numbers, stale, strict=True) if is_counted]
        naming = [
            f
            for f in blind
            if f.kind == "count"
            and len(x) > 2
            and torch.equal(x[:, first[f.name]].sort().values, torch.arange(len(x)).to(x))
        ]
        fixed = {f.name for f in (*overwritten, *counted, *naming)}
        blind = [f for f in blind if f.name not in fixed]
        differentiable = bool(felt.any()) and len(blind) <= _MOST_COLUMNS
        # Without any gradient, a search tries each column's two bounds, which leaves out only codes.
        tried = [f for f in blind if differentiable or (f.kind == "count" and not f.word)][:_MOST_COLUMNS]
        stepwise = [
            (first[f.name], _known_values(x[:, first[f.name]], _MOST_VALUES // len(tried))) for f in tried
        ]
        return ColumnFindings(
            differentiable,
            stepwise,
            [f.name for f in graph.features if f.name in fixed],
            [f.name for f in counted],
        )

    def _moves(self, piece: Piece, looseness: float = 1.0) -> bool:
        try:
            return not self._own.agree(self._viewer.scores(piece), self._scores, looseness)
        except OwnModelError:
            return True

    def _has_gradient(self) -> np.ndarray:
        """Mask the columns in which some node's scores have a gradient."""
        x = self._whole.x.clone().requires_grad_()
        with torch.enable_grad(), suppress(OwnModelError, RuntimeError):
            scores = self._viewer.scores(self._whole._replace(x=x))
            weights = torch.from_numpy(self._rng.normal(size=scores.shape)).to(scores)
            return torch.autograd.grad((scores * weights).sum(), x)[0].nan_to_num().any(0).numpy()
        return np.zeros(x.shape[1], bool)

    def _is_overwritten(self, columns: list[int]) -> bool:
        """Test whether the transform gives the same whatever these columns hold."""
        x = self._whole.x.clone()
        x[:, columns] = x[self._rng.permutation(len(x))][:, columns]
        with suppress(OwnModelError):
            one, other = (
                list(
                    tensors_in(self._own.prepared(self._viewer.built(self._whole._replace(x=each))).to_dict())
                )
                for each in (x, self._whole.x)
            )
            return all_same(one, other) and not torch.equal(x, self._whole.x)
        return False

    def _counted(self, columns: list[int]) -> np.ndarray:
        """Mask the `columns` that hold a count, sum or mean over each node's links, on some scale."""
        size, found = self._graph.num_nodes, np.zeros(len(columns), bool)
        nodes = self._rng.permutation(size)[:_SAMPLE]
        x = dense(self._graph.x[nodes])[:, columns].astype(np.float64)
        for counts in self._link_counts() if columns else ():
            known = np.isfinite(values := counts[nodes])
            if known.sum() >= _LEAST_COUNTED and len(np.unique(values[known])) > 2:
                one, others = values[known] - values[known].mean(), x[known] - x[known].mean(0)
                found |= np.abs(one @ others) > _CORRELATION * np.linalg.norm(one) * np.linalg.norm(
                    others, axis=0
                )
        return found

    def _link_counts(self) -> Iterator[np.ndarray]:
        """Yield the usual statistics of each scored node's links: in, out and both, for all and for each type."""
        data, size = self._data, self._graph.num_nodes
        kinds = range(len(data.link_types)) if 1 < len(data.link_types) <= _MOST_SETTABLE else ()
        for links in (data.links, *(data.links[data.links.types == kind] for kind in kinds)):
            attributes = data.attributes_of(links).T if len(data.default_names) <= _MOST_SETTABLE else ()
            for ends in (links.table[:1], links.table[1:2], links.table[:2]):
                yield (degrees := np.bincount(ends.ravel(), minlength=size)[:size].astype(np.float64))
                yield np.log1p(degrees)
                for values in attributes:
                    yield (sums := np.bincount(ends.ravel(), np.tile(values, len(ends)), size)[:size])
                    yield sums / np.where(degrees > 0, degrees, np.nan)


def _known_values(column: Tensor, most: int) -> list[float]:
    values = column.unique()
    return values[torch.linspace(0, len(values) - 1, min(most, len(values))).round().long()].tolist()


def why_no_links(holds_link_data: bool, stale: list[str], holds_links: bool) -> str | None:
    """Say why a model cannot follow link edits, and how to change that, if it cannot."""
    if stale:
        return (
            f"the feature {quote(stale[0])} is counted from the links, and nothing counts it again. Compute it "
            "in a 'transform'"
        )
    if holds_link_data:
        return (
            "it depends on the order or the number of the links, as a module does that holds its own weight or "
            "type for each. Put those in the data, as edge_weight, edge_attr or edge_type, and pass them in 'call'"
        )
    if holds_links:
        return "it does not read the links of the data. If it holds its own, pass those of the data in 'call' instead"
    return None
