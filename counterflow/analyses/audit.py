"""An audit from end to end: who is refused, who has recourse, and what it costs them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.analyses.actions import Way, find_actions
from counterflow.analyses.audit_page import write_audit
from counterflow.analyses.gaps import estimates, find_gaps
from counterflow.analyses.groups import Groups, find_proxies
from counterflow.analyses.trials import Trials
from counterflow.audits import SMALLEST_GROUP, Action, Audit, Group
from counterflow.engine.bulk import BulkExplainer
from counterflow.engine.engine import Engine
from counterflow.engine.request import Request
from counterflow.errors import InvalidRequestError
from counterflow.graphs.graph import UNLABELLED
from counterflow.methods.base import Explainer
from counterflow.queries import Constraints
from counterflow.render.files import extension_of, replacing
from counterflow.render.terminal import Progress

_MOST_SWAPS = 12
"""A node is tried in this many of the largest groups."""
_KEPT = 32


class Auditor:
    """Runs one model's audits, and keeps the latest."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._kept = engine, dict[str, Audit]()

    def run(
        self,
        by: str | Sequence[str],
        options: Mapping[str, object],
        bands: Sequence[float] | None,
        groups: str | Path | None,
        max_nodes: int,
        out: str | Path | None,
        progress: Progress,
    ) -> Audit:
        key = json.dumps([by, options, max_nodes], default=repr)
        if out is not None:
            extension_of(Path(out), [".html"])
        with nullcontext() if out is None else replacing(Path(out)) as page:
            if (result := self._kept.get(key)) is None:
                result = audit(self._engine, str(by), options, max_nodes, progress)
                self._kept = dict(list(self._kept.items())[1 - _KEPT :]) | {key: result}
            if page is not None:
                write_audit(page, result, self._engine.parts.guidance.profile)
        return result.model_copy(deep=True)


def audit(
    engine: Engine, by: str, options: Mapping[str, object], max_nodes: int, progress: Progress
) -> Audit:
    """Compare the groups that the feature `by` makes. `options` are a query's, with its target."""
    _check_model(engine)
    graph, (feature, columns) = engine.parts.graph, engine.parser.vocabulary.feature(by)
    if max_nodes < 1:
        raise InvalidRequestError(f"'max_nodes' must be at least 1, and not {max_nodes}.")
    engine.parser.parse_shared(options)
    request = engine.parser.parse_shared(_holding(by, options))
    target, readout = request.goal.target, request.goal.readout
    nodes, x = np.arange(graph.num_nodes), graph.x
    if len(nodes) > max_nodes:
        nodes = np.sort(np.random.default_rng(0).choice(len(nodes), max_nodes, replace=False))
        x = x[nodes]
    groups, trials = Groups.of(feature, x[:, columns]), Trials(engine, request)
    refused, labels = engine.predicted(request.classifier, readout)[nodes] != target, graph.labels[nodes]
    efforts = np.full(len(nodes), np.nan)
    efforts[refused], ways = _recourse(engine, request, nodes[refused], progress)
    flipped = _flipped(trials, nodes, columns, groups, refused, progress)
    masks = {
        "nodes": np.ones(len(nodes), bool),
        "refused": refused,
        "labelled": labels != UNLABELLED,
        "label_refused": (labels != UNLABELLED) & (labels != target),
        "with_recourse": ~np.isnan(efforts),
        "flipped": flipped,
        "flipped_to_target": flipped & refused,
    }
    counts = {name: groups.tally(mask).tolist() for name, mask in masks.items()}
    by_group = [efforts[masks["with_recourse"] & (groups.codes == code)] for code in range(len(groups.names))]
    described = [_group(groups, code, counts, each) for code, each in enumerate(by_group)]
    most_changes = request.bounds.max_changes if request.bounds else len(graph.features)
    return Audit(
        model=engine.name,
        synthetic=graph.synthetic,
        classifier=request.classifier,
        method=cast(Explainer, request.explainer).name,
        by=by,
        label=engine.parts.task.label(readout),
        to_class=graph.classes[target],
        total=graph.num_nodes,
        nodes=len(nodes),
        refused=int(refused.sum()),
        flipped=int(flipped.sum()),
        groups=described,
        gaps=find_gaps(described, by_group),
        proxies=find_proxies(graph.features, x, by, groups.codes),
        actions=[
            Action(
                changes=changes,
                served=len(served),
                served_by_group=dict(
                    zip(groups.names, groups.tally(np.flatnonzero(refused)[served]).tolist(), strict=True)
                ),
                median_effort=np.median(spent),
            )
            for changes, served, spent in find_actions(trials, nodes[refused], ways, most_changes, progress)
        ],
        warnings=engine.parser.notices.of_model[request.classifier],
    )


def _check_model(engine: Engine) -> None:
    if engine.parts.task.kind == "value":
        raise InvalidRequestError(
            "An audit compares who is refused a class, and this model gives values. Use `report` with "
            "'min_value' or 'max_value' in its request, and compare the groups in its table."
        )
    if not engine.parts.graph.features:
        raise InvalidRequestError(
            "An audit groups nodes by a feature, and this model has none. Use `report`, and join its table "
            "to your groups by 'node_id'."
        )


def _holding(by: str, options: Mapping[str, object]) -> dict[str, object]:
    """Make the group's feature immutable, unless the request frees it. Leaving a group is no recourse."""
    given = Constraints.model_validate(options.get("constraints") or {})
    if by in (*(given.mutable or ()), *given.ranges, *(given.allowed or ())):
        return dict(options)
    return {**options, "constraints": given.model_copy(update={"immutable": [*given.immutable, by]})}


def _recourse(
    engine: Engine, request: Request, nodes: np.ndarray, progress: Progress
) -> tuple[np.ndarray, Counter[Way]]:
    """Find each node's effort, or NaN without a valid answer, and count the valid answers' changes."""
    efforts, ways = [np.empty(0)], Counter[Way]()
    for batch in BulkExplainer(engine, request, nodes).batches(partial(progress, "Finding recourse")):
        efforts.append(pc.if_else(batch["valid"], batch["effort"], np.nan).to_numpy())
        changes = batch["changes"].filter(batch["valid"]).flatten()
        sign = pc.sign(pc.subtract(changes.field("after"), changes.field("before"))).cast(pa.int8())
        fields = changes.field("feature"), changes.field("category_after"), sign
        table = pa.table(fields, names=["feature", "category", "sign"])
        for row in (
            table.group_by(table.column_names, use_threads=False).aggregate([([], "count_all")]).to_pylist()
        ):
            ways[row["feature"], row["sign"] or row["category"]] += row["count_all"]
    return np.concatenate(efforts), ways


def _flipped(
    trials: Trials, nodes: np.ndarray, columns: slice, groups: Groups, refused: np.ndarray, progress: Progress
) -> np.ndarray:
    """Find the nodes that get the other decision with the value of some other group."""
    largest = np.argsort(-np.bincount(groups.codes), kind="stable")[:_MOST_SWAPS]
    granted = trials.flips(nodes, columns, groups.typical[largest], partial(progress, "Swapping groups"))
    return ((granted == refused[:, None]) & (groups.codes[:, None] != largest)).any(1)


def _group(groups: Groups, code: int, counts: Mapping[str, list[int]], efforts: np.ndarray) -> Group:
    own = {name: each[code] for name, each in counts.items()}
    return Group(
        value=groups.names[code],
        low=groups.spans[code][0],
        high=groups.spans[code][1],
        small=own["nodes"] < SMALLEST_GROUP,
        median_effort=np.median(efforts) if len(efforts) else None,
        estimates=estimates(own, efforts),
        **own,
    )
