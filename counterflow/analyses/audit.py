"""An audit from end to end: who is refused, who has recourse, and what it costs them."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.analyses.actions import Way, find_actions
from counterflow.analyses.audit_page import write_audit
from counterflow.analyses.dependence import Fields
from counterflow.analyses.gaps import ADJUSTMENT, CHANCE, TEST, approval_ratios, find_gaps, measures_of
from counterflow.analyses.group_tables import GroupSource
from counterflow.analyses.grouping import Grouping
from counterflow.analyses.groups import Groups
from counterflow.analyses.proxies import find_proxies
from counterflow.analyses.runner import Runner, unconverted
from counterflow.analyses.trials import Trials
from counterflow.audits import SMALL_GROUP, Action, Audit, Estimate, Group
from counterflow.engine.engine import Engine
from counterflow.engine.request import Request
from counterflow.errors import InvalidRequestError, nearest
from counterflow.graphs.graph import UNLABELLED
from counterflow.methods.base import Explainer
from counterflow.queries import BOTH, Constraints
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
        runner: Runner,
        by: str | Sequence[str],
        options: Mapping[str, object],
        bands: Sequence[float] | None,
        groups: GroupSource | None,
        max_nodes: int,
        out: str | Path | None,
        progress: Progress,
    ) -> Audit:
        _check_model(self._engine)
        grouping = Grouping(self._engine, by, bands, groups)
        asked = grouping.columns, grouping.bands, grouping.cells, grouping.unknown_ids, options, max_nodes
        key = sha256(json.dumps(asked, default=repr).encode()).hexdigest()
        if out is not None:
            extension_of(Path(out), [".html"])
        with nullcontext() if out is None else replacing(Path(out)) as page:
            if (result := self._kept.get(key)) is None:
                result = audit(runner, grouping, options, max_nodes, progress)
                self._kept = dict(list(self._kept.items())[1 - _KEPT :]) | {key: result}
            if page is not None:
                write_audit(page, result, self._engine.parts.guidance.profile)
        return result.model_copy(deep=True)


def audit(
    runner: Runner, grouping: Grouping, options: Mapping[str, object], max_nodes: int, progress: Progress
) -> Audit:
    """Compare groups. `options` are a query's, with its target."""
    if max_nodes < 1:
        raise InvalidRequestError(f"'max_nodes' must be at least 1, and not {max_nodes}.")
    engine = runner.engine
    request = _request(engine, grouping.features, options)
    graph, task, target = engine.parts.graph, engine.parts.task, request.goal.target
    nodes, x = np.arange(graph.num_nodes), graph.x
    if len(nodes) > max_nodes:
        nodes = np.sort(np.random.default_rng(0).choice(len(nodes), max_nodes, replace=False))
        x = x[nodes]
    (groups, parts), trials = grouping.groups(nodes, x), Trials(engine, request, runner)
    refused, labels = (
        ~trials.grants(engine.parts.logits[request.classifier].numpy()[nodes]),
        graph.labels[nodes],
    )
    efforts = np.full(len(nodes), np.nan)
    efforts[refused], ways = _recourse(runner, request, nodes[refused], progress)
    swapped = [name for name, part in parts.items() if len(part.typical) and name not in trials.worked_out]
    flipped = np.zeros(len(nodes), bool)
    for name in swapped:
        columns = engine.parser.vocabulary.feature(name)[1]
        flipped |= _flipped(trials, nodes, columns, parts[name], progress)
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
    measures = measures_of(Fields.on(graph.adjacency, nodes, progress), refused, labels, target, efforts)
    findings = {}
    for name, measure in measures.items():
        findings[name] = measure.compare(groups.codes)
        progress("Comparing groups", len(findings), len(measures))
    reference, ratios = approval_ratios(findings["refused"], groups.tally(masks["nodes"]))
    estimates = {name: {code: f.estimate for code, f in each.items()} for name, each in findings.items()}
    estimates["approval_ratio"] = ratios
    most_changes = request.bounds.max_changes if request.bounds else len(graph.features)
    shown = grouping.display_names(groups)
    return Audit(
        model=engine.name,
        date=datetime.now(UTC).date(),
        synthetic=graph.synthetic,
        classifier=request.classifier,
        method=cast(Explainer, request.explainer).name,
        by=",".join(grouping.columns),
        columns=grouping.columns,
        swapped=swapped,
        unknown_ids=grouping.unknown_ids,
        label=task.label(request.goal.readout),
        to_class=graph.classes[target],
        threshold=task.threshold,
        threshold_class=graph.classes[task.gated] if task.threshold else None,
        min_probability=request.goal.min_probability or None,
        min_survival=request.goal.min_survival or None,
        constraints=Constraints.model_validate(options.get("constraints") or {}).model_dump(
            exclude_defaults=True
        ),
        test=TEST.format(nodes=engine.terms.plural),
        adjustment=ADJUSTMENT,
        significance=CHANCE,
        total=graph.num_nodes,
        nodes=len(nodes),
        refused=int(refused.sum()),
        flipped=int(flipped.sum()),
        reference=None if reference is None else groups.names[reference],
        groups=[_group(groups, code, name, counts, estimates) for code, name in enumerate(shown)],
        gaps=find_gaps(findings, groups.names, shown, engine.terms.plural),
        proxies=find_proxies(graph.features, x, grouping.features, groups.codes),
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


def _request(engine: Engine, features: Sequence[str], options: Mapping[str, object]) -> Request:
    """Parse the options. Leaving a group is no recourse, so its `features` stay unless they are freed."""
    if options.get("target_class") is None and engine.parts.task.desired is None:
        raise InvalidRequestError(
            "The model has no desired class. Name the one that nodes want, with --to-class or 'to_class'. "
            + nearest("", engine.parts.graph.classes)
        )
    if options.get("classifier") == BOTH:
        raise InvalidRequestError("An audit compares one classifier's decisions. Name 'flow' or 'gcn'.")
    if options.get("deadline_ms") is not None:
        raise InvalidRequestError(
            "An audit would count a search that ran out of time as no recourse. Leave 'deadline_ms' out."
        )
    if (request := engine.parser.parse_shared(options)).movable:
        raise InvalidRequestError(
            "An audit is of what each node can do itself. Leave 'constraints.nodes' out."
        )
    if not (goal := request.goal).reachable:
        raise InvalidRequestError(
            f"No answer of this model has a survival of {goal.min_survival:g}, so nobody would have "
            "recourse. Give a lower 'min_survival' in the request."
        )
    given = Constraints.model_validate(options.get("constraints") or {})
    freed = {*(given.mutable or ()), *given.ranges, *(given.allowed or ())}
    immutable = [*given.immutable, *(name for name in features if name not in freed)]
    return engine.parser.parse_shared(
        {**options, "constraints": given.model_copy(update={"immutable": immutable})}
    )


def _recourse(
    runner: Runner, request: Request, nodes: np.ndarray, progress: Progress
) -> tuple[np.ndarray, Counter[Way]]:
    """Find each node's effort, or NaN without a valid answer, and count the valid answers' changes."""
    efforts, ways, done = [np.empty(0)], Counter[Way](), 0
    for batch in runner.answers(request, nodes, unconverted):
        progress("Finding recourse", done := done + len(batch), len(nodes))
        efforts.append(pc.if_else(batch["valid"], batch["effort"], np.nan).to_numpy())
        changes = batch["changes"].filter(batch["valid"]).flatten()
        sign = pc.sign(pc.subtract(changes.field("after"), changes.field("before"))).cast(pa.int8())
        fields = changes.field("feature"), changes.field("category_after"), sign
        table = pa.table(fields, names=["feature", "category", "sign"])
        for row in (
            table.group_by(table.column_names, use_threads=False).aggregate([([], "count_all")]).to_pylist()
        ):
            if (way := row["sign"] or row["category"]) is not None:  # A missing number goes no way.
                ways[row["feature"], way] += row["count_all"]
    return np.concatenate(efforts), ways


def _flipped(
    trials: Trials, nodes: np.ndarray, columns: slice, groups: Groups, progress: Progress
) -> np.ndarray:
    """Find the nodes that get the other decision with the value of some other group."""
    largest = np.argsort(-np.bincount(groups.codes)[: len(groups.typical)], kind="stable")[:_MOST_SWAPS]
    others = groups.codes[:, None] != largest
    return trials.flips(nodes, columns, groups.typical[largest], others, partial(progress, "Swapping groups"))


def _group(
    groups: Groups,
    code: int,
    shown: str,
    counts: Mapping[str, list[int]],
    estimates: Mapping[str, Mapping[int, Estimate]],
) -> Group:
    own = {name: each[code] for name, each in counts.items()}
    found = {measure: each[code] for measure, each in estimates.items() if code in each}
    values = {measure: estimate.value for measure, estimate in found.items()}
    return Group(
        value=groups.names[code],
        name=shown,
        low=groups.spans[code][0],
        high=groups.spans[code][1],
        small=own["nodes"] < SMALL_GROUP,
        approval_ratio=values.get("approval_ratio"),
        median_effort=values.get("median_effort"),
        estimates=found,
        **own,
    )
