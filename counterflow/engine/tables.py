"""Writing a whole batch's results as Arrow columns, for `explain_many`."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from counterflow.engine.engine import Engine
from counterflow.engine.replies import link_fields, owners_of
from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.engine.verdict import decision, judge, logits_of, margin_of, probability_of, votes_of
from counterflow.errors import ContradictoryConstraintsError
from counterflow.fast import layout
from counterflow.fast.base import Results
from counterflow.graphs.matrices import dense
from counterflow.models.survival import Spread
from counterflow.models.task import RANK
from counterflow.queries import LinkChange

_STATUSES = pa.array(["not_found", "found", "already_target", ContradictoryConstraintsError.code, "deadline"])
_NAME = pa.dictionary(pa.int32(), pa.string())
_CHANGE = pa.struct(
    {
        "feature": _NAME,
        "before": pa.float64(),
        "after": pa.float64(),
        "category_before": _NAME,
        "category_after": _NAME,
        "node_id": pa.string(),
    }
)
_COLUMNS = {
    "predicted_class": _NAME,
    "target_class": _NAME,
    "status": _NAME,
    "valid": pa.bool_(),
    "probability_before": pa.float64(),
    "probability_after": pa.float64(),
    "w_achieved": pa.float64(),
    "changed": pa.int32(),
    "l1": pa.float64(),
    "l2": pa.float64(),
    "plausibility": pa.float64(),
    "effort": pa.float64(),
    "survival": pa.float64(),
    "changes": pa.list_(_CHANGE),
    "warnings": pa.list_(pa.struct({"code": pa.string(), "feature": pa.string(), "detail": pa.string()})),
}
_LINK_COLUMNS = {
    "link_changes": pa.list_(
        pa.struct(
            dict.fromkeys(LinkChange.model_fields, pa.string())
            | dict.fromkeys(("attributes", "attributes_before"), pa.map_(pa.string(), pa.float64()))
            | {"directed": pa.bool_()}
        )
    ),
    "minimal": pa.bool_(),
}
"""The further columns of methods that edit links."""
_CLASS_COLUMNS = ("predicted_class", "target_class", "probability_before", "probability_after")
_VALUE_COLUMNS = {"value_before": pa.float64(), "value_after": pa.float64()}
"""What a goal of values or ranks has in place of `_CLASS_COLUMNS`."""
_RANK_COLUMNS = {"rank_before": pa.int64(), "rank_after": pa.int64()}


class Tabulator:
    """Builds the record batches of one request's answers for many nodes."""

    def __init__(self, engine: Engine, request: Request) -> None:
        parts, parser, self._panel = engine.parts, engine.parser, engine.panel
        graph, self._parts, self._request = parts.graph, parts, request
        about = {
            "model": engine.name,
            "classifier": request.classifier_asked,
            "method": request.explainer and request.explainer.name,
        }
        self._subjects, readout = parser.subjects, request.goal.readout
        self._with_links = bool(request.link_limits or request.movable)
        columns = (
            dict.fromkeys(parser.subjects.columns, pa.string())
            | _COLUMNS
            | (_LINK_COLUMNS if self._with_links else {})
        )
        if readout and readout.span:
            columns = (
                {name: kind for name, kind in columns.items() if name not in _CLASS_COLUMNS}
                | _VALUE_COLUMNS
                | (_RANK_COLUMNS if readout.ranked else {})
            )
        if label := parts.task.label(request.goal.readout):
            about["label"] = label
        self.schema = pa.schema(columns, about | ({"w": str(request.goal.w)} if request.goal.w else {}))
        self._x = graph.x
        self._notices, self._vocabulary = parser.notices, parser.vocabulary
        self._classes = pa.array(graph.classes, pa.string())
        self._names = pa.array([feature.name for feature in graph.features], pa.string())
        self._densities = parts.statistics.densities.numpy()
        # Features may share a category's name, and pandas wants a dictionary to hold each name once.
        names, self._category = np.unique(
            np.array([name for feature in graph.features for name in feature.categories] or [""], object),
            return_inverse=True,
        )
        self._categories = pa.array(names, pa.string())
        widths = np.array([len(feature.categories) for feature in graph.features], np.int64)
        self._is_categorical, self._first_category = widths > 0, widths.cumsum() - widths

    def record_batch(
        self,
        nodes: np.ndarray,
        results: Results,
        starts: np.ndarray,
        reviewed: Sequence[Result] = (),
        requests: Sequence[Request] = (),
        ran_out: Sequence[bool] = (),
    ) -> pa.RecordBatch:
        """Tabulate `results`, in which each subject's changes begin at `starts`.

        Args:
            nodes: The subjects, as `Subjects` has its entries.
            reviewed: The same results with their links and the panel's review, if they have had one.
            requests: Theirs, if they have.
            ran_out: Whether each one's search met its deadline, if they had any.
        """
        request, table = self._request, results.table
        target, start = table[:, layout.TARGET].astype(np.int32), table[:, layout.START]
        before, after = np.hsplit(table[:, layout.LOGITS :], 2)
        slack, support = table[:, layout.SLACK], np.array([each.support for each in reviewed] or np.inf)
        valid, already, w_achieved = judge(request.goal, target, slack, start, before, after, support)
        impossible = start == layout.IMPOSSIBLE
        unchanged = impossible | already
        after = np.where(unchanged[:, None], before, after)
        readout = request.goal.readout
        margin = margin_of(votes_of(readout, after), target)

        counts = np.where(unchanged, 0, table[:, layout.CHANGED]).astype(np.int32)
        offsets = np.concatenate([[0], counts.cumsum()], dtype=np.int32)
        owners = np.repeat(np.arange(len(nodes)), counts)
        kept = np.arange(offsets[-1]) + (starts - offsets[:-1])[owners]
        features, missing = results.features[kept], self._parts.graph.missing
        node_ids, unknown = pa.nulls(len(kept), pa.string()), np.zeros(len(kept), bool)
        if request.movable:
            shown = (
                pair
                for pair, count in zip(zip(requests, reviewed, strict=True), counts, strict=True)
                if count
            )
            whose = [each for pair in shown for each in owners_of(self._parts, *pair)]
            node_ids, unknown[:] = (
                pa.array([name for name, _ in whose], pa.string()),
                [blank for _, blank in whose],
            )
        elif missing is not None and len(kept):
            unknown = missing[nodes[owners], features]
        changes, sizes = self._changes(features, results.values[kept], node_ids, unknown)
        survival = np.array([each.survival for each in reviewed] or [None] * len(nodes), float)
        if not reviewed and self._panel.asks_twins(request):
            aims = np.column_stack([nodes, target, counts]).astype(float)
            made = np.column_stack([results.features[kept], results.values[kept, 1]])
            survival[:] = Spread.of(
                self._panel.of_stored(request.classifier, readout, aims, made, None)
            ).survival()
        plausibility = np.zeros(len(nodes))
        for c in np.unique(target) if self._densities.size else ():
            ranks = self._densities[c].searchsorted(table[target == c, layout.LOG_DENSITY], side="right")
            plausibility[target == c] = ranks / self._densities.shape[1]
        status = np.where(np.array(ran_out or False) & ~valid, 4, np.add(valid, already, dtype=int))
        columns = {
            **self._subjects.table(nodes),
            "predicted_class": _named(np.asarray(decision(votes_of(readout, before))), self._classes),
            "target_class": _named(target, self._classes),
            "status": _named(np.where(impossible, 3, status), _STATUSES),
            "valid": valid,
            "probability_before": probability_of(logits_of(readout, before), target),
            "probability_after": probability_of(logits_of(readout, after), target),
            "w_achieved": pa.array(w_achieved, mask=impossible | (not request.goal.w)),
            "changed": counts,
            "l1": np.bincount(owners, sizes, len(nodes)),
            "l2": np.sqrt(np.bincount(owners, sizes**2, len(nodes))),
            "plausibility": pa.array(plausibility, mask=impossible | (not self._densities.size)),
            "effort": np.where(unchanged, 0, table[:, layout.EFFORT]),
            "survival": pa.array(survival, mask=impossible | (margin < 0) | np.isnan(survival)),
            "changes": pa.ListArray.from_arrays(offsets, changes),
            "warnings": [list(map(asdict, each.warnings)) for each in requests]
            if request.movable
            else self._warnings(nodes),
        }
        if readout and readout.span:
            columns |= {"value_before": readout.value(before.T), "value_after": readout.value(after.T)}
        if readout and readout.ranked:
            columns |= {"rank_before": before[:, RANK].astype(int), "rank_after": after[:, RANK].astype(int)}
        if self._with_links:
            columns["minimal"] = [result.minimal for result in reviewed]
            columns["link_changes"] = [
                [] if skipped else link_fields(self._parts, own, result)
                for own, result, skipped in zip(requests, reviewed, unchanged, strict=True)
            ]
        return pa.RecordBatch.from_pydict(columns, self.schema)

    def _warnings(self, nodes: np.ndarray) -> pa.Array:
        """Build the column of warnings. Most nodes have only the model's."""
        of_model, choices = self._request.warnings, np.zeros(len(nodes), np.int64)
        lists = [of_model]
        for place in np.flatnonzero(self._notices.doubtful[nodes]):
            choices[place] = len(lists)
            row, blanks = dense(self._x[[nodes[place]]])[0], self._parts.graph.blanks(nodes[place])
            lists.append(of_model + self._notices.of_row(row, (), self._vocabulary.values(row, blanks)))
        return pa.array([list(map(asdict, each)) for each in lists], _COLUMNS["warnings"]).take(choices)

    def _changes(
        self, features: np.ndarray, values: np.ndarray, node_ids: pa.Array, unknown: np.ndarray
    ) -> tuple[pa.Array, np.ndarray]:
        """Build the changes' structs, and return them with the changes' sizes."""
        categorical = self._is_categorical[features]
        places = np.where(categorical, self._first_category[features] + values.T, 0).astype(np.int64)
        fields = [
            _named(features, self._names),
            pa.array(values[:, 0], mask=categorical | unknown),
            pa.array(values[:, 1], mask=categorical),
            _named(self._category[places[0]], self._categories, ~categorical | unknown),
            _named(self._category[places[1]], self._categories, ~categorical),
            node_ids,
        ]
        sizes = np.where(categorical, 1.0, np.abs(values[:, 1] - values[:, 0]))
        return pa.StructArray.from_arrays(fields, fields=list(_CHANGE)), sizes


def _named(places: np.ndarray, names: pa.Array, missing: np.ndarray | None = None) -> pa.Array:
    return pa.DictionaryArray.from_arrays(pa.array(places.astype(np.int32), mask=missing), names, safe=False)
