"""Results as replies, in the user's terms."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from operator import sub
from typing import Any

from counterflow.answers import Change, Classification, Explanation
from counterflow.engine.parse import ParsedQuery
from counterflow.engine.result import Result, Verdict, margin_of, probabilities
from counterflow.graphs.links import ADD, NO_EDITS
from counterflow.models.parts import BundleParts

# What `model_validate` calls, without its own microsecond.
_classification = Classification.__pydantic_validator__.validate_python
_explanation = Explanation.__pydantic_validator__.validate_python


class Reporter:
    def __init__(self, model: str, parts: BundleParts) -> None:
        self._model, self._parts = model, parts
        self._classes = parts.graph.classes
        self._names = [feature.name for feature in parts.graph.features]
        self._categories = {i: f.categories for i, f in enumerate(parts.graph.features) if f.categories}
        self._densities = parts.statistics.densities.tolist()

    def classification(self, query: ParsedQuery, logits: list[float], milliseconds: float) -> Classification:
        return _classification(self._with_heading(self._prediction(logits), query, milliseconds, 1))

    def explanation(
        self,
        query: ParsedQuery,
        result: Result,
        verdict: Verdict,
        milliseconds: float,
        *,
        status: str = "found",
        detail: str | None = None,
        alternatives: Sequence[Result] = (),
    ) -> Explanation:
        if verdict.already:  # A node within ε of the boundary was nudged, which it does not need.
            result = result._replace(
                features=[], before=[], after=[], links=NO_EDITS, effort=0.0, logits=result.original_logits
            )
        reply = self._with_heading(self._alternative(query, result), query, milliseconds, result.passes)
        reply["method"] = query.explainer and query.explainer.name
        reply["w"], reply["w_achieved"] = query.w, query.w and verdict.w_achieved
        reply["target_class"], reply["valid"] = self._classes[result.target], verdict.valid
        reply["status"], reply["detail"] = "already_target" if verdict.already else status, detail
        reply["original"] = self._prediction(result.original_logits)
        reply["alternatives"] = [self._alternative(query, other) for other in alternatives]
        return _explanation(reply)

    def _alternative(self, query: ParsedQuery, result: Result) -> dict[str, Any]:
        """The fields of an `Alternative`."""
        features, before, after = result.features, result.before, result.after
        sizes = list(map(sub, after, before))
        changes = list(map(Change, map(self._names.__getitem__, features), before, after, sizes))
        if self._categories:
            for place, feature in enumerate(features):
                if names := self._categories.get(feature):
                    values = names[int(before[place])], names[int(after[place])]
                    changes[place], sizes[place] = Change(self._names[feature], *values, None), 1.0
        densities, survival = self._densities[result.target], None
        if query.survival is not None and (margin := margin_of(result.logits, result.target)) >= 0:
            survival = query.survival.at(margin)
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
        if query.link_limits is not None:
            fields["link_changes"] = link_edits(self._parts, query.classifier, result)
            fields["summary"] |= {"links_changed": len(result.links), "minimal": result.minimal}
        return fields

    def _with_heading(
        self, reply: dict[str, Any], query: ParsedQuery, milliseconds: float, passes: int
    ) -> dict[str, Any]:
        reply["model"], reply["node_id"], reply["classifier"] = self._model, query.node_id, query.classifier
        reply["timing"] = {"compute_ms": milliseconds, "total_ms": milliseconds, "model_passes": passes}
        reply.update(query.notes)
        return reply

    def _prediction(self, logits: list[float]) -> dict[str, Any]:
        return {
            "predicted_class": self._classes[logits.index(max(logits))],
            "probabilities": dict(zip(self._classes, probabilities(logits), strict=True)),
        }


def link_edits(parts: BundleParts, classifier: str, result: Result) -> list[dict[str, Any]]:
    """The fields of each `LinkEdit`. A draft's end has none."""
    graph, logits, edits = parts.graph, parts.logits[classifier], []
    for *ends, action in result.links.tolist():
        edits.append(fields := {"action": "add" if action == ADD else "remove"})
        for side, node in zip(("source", "target"), ends, strict=True):
            if node < graph.num_nodes:
                fields[side], fields[f"{side}_class"] = (
                    graph.ids[node],
                    graph.classes[int(logits[node].argmax())],
                )
                if graph.titles:
                    fields[f"{side}_title"] = graph.titles[node]
    return edits
