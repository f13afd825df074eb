"""Writing a result as a reply, in the user's ids, class names and units."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import sub
from typing import Any

from counterflow.answers import Change, Classification, Explanation, PlacedExplanation
from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.engine.verdict import Verdict, decision, margin_of, probabilities
from counterflow.graphs.edit import ADD, NO_LINKS
from counterflow.graphs.to_pyg import Placement
from counterflow.models.parts import BundleParts

# What `model_validate` calls, without its own microsecond.
_classification = Classification.__pydantic_validator__.validate_python
_explanation = Explanation.__pydantic_validator__.validate_python


class Replies:
    """Builds one model's replies. It fills dicts, which Pydantic turns into a reply in a single call."""

    def __init__(self, model: str, parts: BundleParts) -> None:
        self._model, self._parts = model, parts
        self._classes = parts.graph.classes
        self._names = [feature.name for feature in parts.graph.features]
        self._categories = {i: f.categories for i, f in enumerate(parts.graph.features) if f.categories}
        self._densities = parts.statistics.densities.tolist()

    def classification(self, request: Request, logits: list[float], milliseconds: float) -> Classification:
        return _classification(self._with_heading(self._prediction(logits), request, milliseconds, 1))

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
            result = result._replace(
                features=[], before=[], after=[], links=NO_LINKS, effort=0.0, logits=result.original_logits
            )
        reply = self._with_heading(self._alternative(request, result), request, milliseconds, result.passes)
        w = request.goal.w
        reply["method"] = (
            request.explainer and request.explainer.name if request.goal.searched else "proposal"
        )
        reply["w"], reply["w_achieved"] = w, w and verdict.w_achieved
        reply["target_class"], reply["valid"] = self._classes[result.target], verdict.valid
        reply["status"], reply["detail"] = "already_target" if verdict.already else status, detail
        reply["original"] = self._prediction(result.original_logits)
        reply["alternatives"] = [self._alternative(request, other) for other in alternatives]
        if self._parts.graph.edge_index is None:
            return _explanation(reply)
        answer = PlacedExplanation.model_validate(reply)
        answer._place = Placement(self._parts.graph.ids, self._names, request.subject.given)
        return answer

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
        densities, survival = self._densities[result.target], None
        if request.survival is not None and (margin := margin_of(result.logits, result.target)) >= 0:
            survival = request.survival.at(float(margin))
        fields: dict[str, Any] = {
            "changes": changes,
            "counterfactual": self._prediction(result.logits),
            "summary": {
                "changed": len(changes),
                "l1": sum(map(abs, sizes)),
                "l2": math.hypot(*sizes),
                "plausibility": bisect_right(densities, result.log_density) / len(densities)
                if densities
                else None,
                "effort": result.effort,
                "survival": survival,
            },
        }
        if request.link_limits is not None or len(result.links):
            fields["link_changes"] = link_fields(self._parts, request.classifier, result)
            fields["summary"] |= {"links_changed": len(result.links), "minimal": result.minimal}
        return fields

    def _with_heading(
        self, reply: dict[str, Any], request: Request, milliseconds: float, passes: int
    ) -> dict[str, Any]:
        subject = request.subject
        reply["node_id"] = None if subject.draft else self._parts.graph.ids[subject.node]
        reply["model"], reply["classifier"] = self._model, request.classifier
        reply["warnings"] = request.warnings
        reply["timing"] = {"compute_ms": milliseconds, "total_ms": milliseconds, "model_passes": passes}
        if subject.draft:
            reply["unknown_words"], reply["assumed_features"] = request.unknown_words, request.assumed
        return reply

    def _prediction(self, logits: list[float]) -> dict[str, Any]:
        return {
            "predicted_class": self._classes[decision(logits)],
            "probabilities": probabilities(self._classes, logits),
        }


def link_fields(parts: BundleParts, classifier: str, result: Result) -> list[dict[str, Any]]:
    """Fill the fields of each of a result's `LinkEdit`s. A draft's end has none."""
    graph, logits, edits = parts.graph, parts.logits[classifier], []
    for *ends, action in result.links.tolist():
        edits.append(fields := {"action": "add" if action == ADD else "remove"})
        for side, node in zip(("source", "target"), ends, strict=True):
            if node < graph.num_nodes:
                fields[side] = graph.ids[node]
                fields[f"{side}_class"] = graph.classes[decision(logits[node].tolist())]
                if graph.titles:
                    fields[f"{side}_title"] = graph.titles[node]
    return edits
