"""Results as Arrow columns. It is `result.judge` and `report` for a whole batch at once."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from counterflow.engine.notices import Notices
from counterflow.engine.parse import ParsedQuery
from counterflow.engine.replies import link_edits
from counterflow.engine.result import Result
from counterflow.errors import ContradictoryConstraintsError
from counterflow.fast import layout
from counterflow.fast.base import Results
from counterflow.graphs.matrices import dense
from counterflow.methods.tuning import TOLERANCE
from counterflow.models.parts import BundleParts
from counterflow.queries import LinkChange

_STATUSES = pa.array(["not_found", "found", "already_target", ContradictoryConstraintsError.code])
_NAME = pa.dictionary(pa.int32(), pa.string())
_CHANGE = pa.struct(
    {
        "feature": _NAME,
        "before": pa.float64(),
        "after": pa.float64(),
        "category_before": _NAME,
        "category_after": _NAME,
    }
)
_COLUMNS = {
    "node_id": pa.string(),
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
    "link_changes": pa.list_(pa.struct(dict.fromkeys(LinkChange.model_fields, pa.string()))),
    "minimal": pa.bool_(),
}
"""For methods that edit links."""


class Tabulator:
    def __init__(self, model: str, parts: BundleParts, notices: Notices, query: ParsedQuery) -> None:
        graph, self._parts, self._query = parts.graph, parts, query
        about = {
            "model": model,
            "classifier": query.classifier,
            "method": query.explainer and query.explainer.name,
        }
        columns = _COLUMNS | (_LINK_COLUMNS if query.link_limits else {})
        self.schema = pa.schema(columns, about | ({"w": str(query.w)} if query.w else {}))
        self._ids, self._x = graph.ids, graph.x
        self._notices, self._doubtful = notices, np.fromiter(notices.doubtful, np.int64)
        self._classes = pa.array(graph.classes, pa.string())
        self._names = pa.array([feature.name for feature in graph.features], pa.string())
        self._densities = parts.statistics.densities.numpy()
        # Features may share a category's name, and pandas wants a dictionary to hold each name once.
        names, self._category = np.unique(
            np.array([name for feature in graph.features for name in feature.categories] or [""], object),
            return_inverse=True,
        )
        self._categories = pa.array(names, pa.string())
        widths = np.array([len(feature.categories) for feature in graph.features])
        self._is_categorical, self._first_category = widths > 0, widths.cumsum() - widths

    def record_batch(
        self, nodes: np.ndarray, results: Results, starts: np.ndarray, with_links: Sequence[Result] = ()
    ) -> pa.RecordBatch:
        """`starts` is where each node's changes begin. A method that edits links also gives each result."""
        query = self._query
        table, least, w = results.table, query.min_probability, query.w or 1.0
        target, (before, after) = (
            table[:, layout.TARGET].astype(np.int32),
            np.hsplit(table[:, layout.LOGITS :], 2),
        )
        predicted, (deficit, chance_before) = before.argmax(1), _standing(before, target)
        deficit = -deficit
        impossible, enough = (
            table[:, layout.START] == layout.IMPOSSIBLE,
            np.inf if query.hopeless else query.least_margin,
        )
        already = (predicted == target) & (chance_before >= least) & (-deficit >= enough)
        already &= table[:, layout.START] == layout.OWN
        unchanged = already | impossible
        margin, chance = _standing(np.where(unchanged[:, None], before, after), target)
        valid = already | ((margin > TOLERANCE) & (margin >= enough) & (chance >= least) & ~impossible)
        reached = 1 + np.divide(margin, deficit, out=np.full(len(nodes), -1.0), where=deficit > 0)
        whole = already | (valid & ((table[:, layout.SLACK] >= -TOLERANCE) | (deficit <= 0)))

        counts = np.where(unchanged, 0, table[:, layout.CHANGED]).astype(np.int32)
        offsets = np.concatenate([[0], counts.cumsum()], dtype=np.int32)
        owners = np.repeat(np.arange(len(nodes)), counts)
        kept = np.arange(offsets[-1]) + (starts - offsets[:-1])[owners]
        changes, sizes = self._changes(results.features[kept], results.values[kept] + 0.0)
        plausibility = np.zeros(len(nodes))
        for c in np.unique(target) if self._densities.size else ():
            ranks = self._densities[c].searchsorted(table[target == c, layout.LOG_DENSITY], side="right")
            plausibility[target == c] = ranks / self._densities.shape[1]
        columns = {
            "node_id": list(map(self._ids.__getitem__, nodes.tolist())),
            "predicted_class": _named(predicted, self._classes),
            "target_class": _named(target, self._classes),
            "status": _named(np.where(impossible, 3, valid.astype(int) + already), _STATUSES),
            "valid": valid,
            "probability_before": chance_before,
            "probability_after": chance,
            "w_achieved": pa.array(np.where(whole, w, reached.clip(0, w)), mask=impossible | (not query.w)),
            "changed": counts,
            "l1": np.bincount(owners, sizes, len(nodes)),
            "l2": np.sqrt(np.bincount(owners, sizes**2, len(nodes))),
            "plausibility": pa.array(plausibility, mask=impossible | (not self._densities.size)),
            "effort": np.where(unchanged, 0, table[:, layout.EFFORT]),
            "survival": pa.nulls(len(nodes), pa.float64())
            if query.survival is None
            else pa.array(np.interp(margin, *query.survival), mask=impossible | (margin < 0)),
            "changes": pa.ListArray.from_arrays(offsets, changes),
            "warnings": self._warnings(nodes),
        }
        if with_links:
            columns["minimal"] = [result.minimal for result in with_links]
            columns["link_changes"] = [
                [] if skipped else link_edits(self._parts, query.classifier, result)
                for result, skipped in zip(with_links, unchanged, strict=True)
            ]
        return pa.RecordBatch.from_pydict(columns, self.schema)

    def _warnings(self, nodes: np.ndarray) -> pa.Array:
        """Most nodes have only the model's."""
        of_model, choices = self._notices.of_model[self._query.classifier], np.zeros(len(nodes), np.int64)
        lists = [of_model]
        for place in np.flatnonzero(np.isin(nodes, self._doubtful)):
            choices[place] = len(lists)
            lists.append(of_model + self._notices.of_row(dense(self._x[[nodes[place]]])[0], ()))
        return pa.array([list(map(asdict, each)) for each in lists], _COLUMNS["warnings"]).take(choices)

    def _changes(self, features: np.ndarray, values: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """The changes, and their sizes."""
        categorical = self._is_categorical[features]
        places = np.where(categorical, self._first_category[features] + values.T, 0).astype(np.int64)
        fields = [
            _named(features, self._names),
            *(pa.array(numbers, mask=categorical) for numbers in values.T),
            *(_named(self._category[each], self._categories, ~categorical) for each in places),
        ]
        sizes = np.where(categorical, 1.0, np.abs(values[:, 1] - values[:, 0]))
        return pa.StructArray.from_arrays(fields, fields=list(_CHANGE)), sizes


def _standing(logits: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The target's margin, and its probability."""
    own = np.arange(logits.shape[1]) == target[:, None]
    return logits[own] - np.where(own, -np.inf, logits).max(1), softmax(logits, axis=1)[own]


def _named(places: np.ndarray, names: pa.Array, missing: np.ndarray | None = None) -> pa.Array:
    return pa.DictionaryArray.from_arrays(pa.array(places.astype(np.int32), mask=missing), names, safe=False)
