"""Writing a result as a reply, in the user's ids, class names and units."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from operator import sub
from typing import Any

import numpy as np

from counterflow.answers import Change, Classification, Explanation, PlacedExplanation, Prediction, Sentence
from counterflow.engine.outlines import outline_of
from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.engine.verdict import Verdict, decision, logits_of, probabilities, votes_of
from counterflow.graphs.edit import ACTIONS, SET, LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import ONE_WAY
from counterflow.graphs.to_pyg import Placement
from counterflow.models.parts import BundleParts
from counterflow.models.task import RANK
from counterflow.models.viewer import Viewer

# What `model_validate` calls, without its own microsecond.
_classification = Classification.__pydantic_validator__.validate_python
_explanation = Explanation.__pydantic_validator__.validate_python
_ACTION_NAMES = {action: name for name, action in ACTIONS.items()}


class Replies:
    """Builds one model's replies. It fills dicts, which Pydantic turns into a reply in a single call."""

    def __init__(self, model: str, parts: BundleParts, viewers: Mapping[str, Viewer]) -> None:
        self._model, self._parts, self._viewers = model, parts, viewers
        self._placement = Placement.of(parts.graph) if parts.graph.data else None
        self._classes = parts.graph.classes
        self._names = [feature.name for feature in parts.graph.features]
        self._categories = {i: f.categories for i, f in enumerate(parts.graph.features) if f.categories}
        self._densities = parts.statistics.densities.tolist()

    def classification(self, request: Request, logits: list[float], milliseconds: float) -> Classification:
        return _classification(
            self._with_heading(self._prediction(logits, request), request, milliseconds, 1)
        )

    def explanation(
        self,
        request: Request,
        result: Result,
        verdict: Verdict,
        milliseconds: float,
        status: str = "found",
        detail: str | None = None,
        alternatives: Sequence[Result] = (),
    ) -> Explanation:
        if verdict.already:  # A node within ε of the boundary was nudged, which it does not need.
            result = result.unchanged()
        reply = self._with_heading(self._alternative(request, result), request, milliseconds, result.passes)
        w = request.goal.w
        reply["method"] = (
            request.explainer and request.explainer.name if request.goal.searched else "proposal"
        )
        reply["w"], reply["w_achieved"] = w, w and verdict.w_achieved
        reply["target_class"], reply["valid"] = self._classes[result.target], verdict.valid
        reply["status"], reply["detail"] = "already_target" if verdict.already else status, detail
        reply["original"] = self._prediction(result.original_logits, request)
        reply["alternatives"] = [self._alternative(request, other) for other in alternatives]
        if request.goal.min_survival:
            reply["min_survival"] = request.goal.min_survival
        if (readout := request.goal.readout) and readout.span:
            low, high = (end if math.isfinite(end) else None for end in readout.span[:2])
            noun = "rank" if readout.ranked else "value"
            reply |= {"target_class": None, f"min_{noun}": low, f"max_{noun}": high}
        if request.heading:
            reply["outline"] = outline_of(request.graph or self._parts.graph, request, result)
        if self._placement is None:
            return _explanation(reply)
        answer = PlacedExplanation.model_validate(reply)
        place = (
            replace(Placement.of(request.graph), like=self._parts.graph.data)
            if request.graph
            else self._placement
        )
        answer._place = replace(place, given=request.subject.given)
        return answer

    def sentence(self, request: Request, start: int, text: str, scores: list[float]) -> Sentence:
        return Sentence(start=start, text=text, without=Prediction(**self._prediction(scores, request)))

    def _alternative(self, request: Request, result: Result) -> dict[str, Any]:
        """Fill the fields of an `Alternative`."""
        features, before, after = result.features, result.before, result.after
        sizes = list(map(sub, after, before))
        changes = list(map(Change, map(self._names.__getitem__, features), before, after, sizes))
        if self._categories:
            for place, feature in enumerate(features):
                if names := self._categories.get(feature):
                    values = names[int(before[place])], names[int(after[place])]
                    changes[place], sizes[place] = Change(self._names[feature], *values, None), 1.0
        if request.assumed or result.nodes:
            for change, (node_id, unknown) in zip(
                changes, owners_of(self._parts, request, result), strict=True
            ):
                change.node_id = node_id
                if unknown:
                    change.before = change.delta = None
        densities = self._densities[result.target]
        fields: dict[str, Any] = {
            "changes": changes,
            "counterfactual": self._prediction(result.logits, request),
            "summary": {
                "changed": len(changes),
                "l1": sum(map(abs, sizes)),
                "l2": math.hypot(*sizes),
                "plausibility": bisect_right(densities, result.log_density) / len(densities)
                if densities
                else None,
                "effort": result.effort,
                "survival": result.survival,
            },
        }
        if request.link_limits or len(result.links) or request.movable:
            fields["link_changes"] = link_fields(self._parts, request, result)
            fields["summary"] |= {"links_changed": len(result.links), "minimal": result.minimal}
        return fields

    def _with_heading(
        self, reply: dict[str, Any], request: Request, milliseconds: float, passes: int
    ) -> dict[str, Any]:
        subject = request.subject
        if request.heading:
            reply |= {"node_id": None, **request.heading}
        else:
            reply["node_id"] = None if subject.draft else self._parts.graph.ids[subject.node]
        reply["model"], reply["classifier"] = self._model, request.classifier_asked
        reply["warnings"] = request.warnings
        reply["checked_on"] = "graph" if self._viewers[request.classifier].on_whole_graph else "piece"
        if readout := request.goal.readout:
            reply["checked_on"] = "graph" if readout.ranked else reply["checked_on"]
            reply["label"] = self._parts.task.label(readout)
        reply["timing"] = {"compute_ms": milliseconds, "total_ms": milliseconds, "model_passes": passes}
        if request.assumed is not None or request.unknown_words is not None:
            reply["unknown_words"], reply["assumed_features"] = request.unknown_words, request.assumed
        return reply

    def _prediction(self, scores: list[float], request: Request) -> dict[str, Any]:
        votes = logits = scores
        if readout := request.goal.readout:
            if readout.span:
                return {"value": readout.value(scores), "rank": int(scores[RANK]) if readout.ranked else None}
            votes, logits = votes_of(readout, scores), logits_of(readout, scores)
        return {
            "predicted_class": self._classes[decision(votes)],
            "probabilities": probabilities(self._classes, logits),
        }


def owners_of(parts: BundleParts, request: Request, result: Result) -> Iterator[tuple[str | None, bool]]:
    """Yield each change's `node_id`, or None for the subject's own, and whether its value was missing."""
    graph, own = request.graph or parts.graph, request.subject.node
    for node, feature in zip(result.nodes or repeat(own), result.features, strict=False):
        name = graph.features[feature].name
        if node == own and not request.graph:
            yield None, name in (request.assumed or ())
        else:
            yield graph.id_of(node), name in graph.blanks(node) and node not in request.subject.given.rows


def link_fields(parts: BundleParts, request: Request, result: Result) -> list[dict[str, Any]]:
    """Fill the fields of each of a result's `LinkEdit`s. A draft's end has none."""
    graph, scores, readout, edits = (
        request.graph or parts.graph,
        parts.logits[request.classifier],
        request.goal.readout,
        [],
    )
    for place, (*ends, action, kind, mirror) in enumerate(result.links.table.tolist()):
        own = graph.link_types[kind]
        fields: dict[str, Any] = {"action": _ACTION_NAMES[action], "type": own.name, "directed": own.directed}
        if mirror not in (ONE_WAY, kind):
            fields["mirror"] = graph.link_types[mirror].name
        for side, node in zip(("source", "target"), ends, strict=True):
            if node < graph.size:
                fields[side] = graph.id_of(node)
                fields[f"{side}_title"] = graph.title_of(node)
            if node < graph.num_nodes and not (request.heading or (readout and readout.span)):
                fields[f"{side}_class"] = graph.classes[decision(votes_of(readout, scores[node].tolist()))]
        if graph.attribute_names:
            fields |= _attribute_fields(graph, request.subject, result.links[place : place + 1])
        edits.append(fields)
    return edits


def _attribute_fields(graph: Graph, subject: Subject, edit: LinkEdits) -> dict[str, dict[str, float]]:
    """Name the attributes that one edit writes, and for `SET` the values that those had."""
    (written,) = np.isfinite(edit.values[0]).nonzero()
    if not len(written):
        return {}
    rows = {"attributes": edit.values[0]}
    if edit.actions[0] == SET:
        links = graph.edited(subject.given).links_into(edit.ends[:, 1])
        same = (links.table[:3] == edit.one_way()[0][:, :1]).all(0)
        rows["attributes_before"] = graph.as_pyg.attributes_of(links[same])[0]
    return {
        key: {graph.attribute_names[n]: row[n] for n in written if np.isfinite(row[n])}
        for key, row in rows.items()
    }
