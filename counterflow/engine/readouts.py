"""Parsing which of a model's outputs a query is about, and the range of values or ranks that it wants."""

import math

from counterflow.engine.request import Request
from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.graphs.graph import Graph
from counterflow.graphs.pairs import ranked_among
from counterflow.models.own.pairs import OwnPairs
from counterflow.models.parts import BundleParts
from counterflow.models.task import Readout, Task
from counterflow.queries import ClassifyQuery, CounterfactualQuery

_FOR_PAIRS = (
    " Or give 'min_rank' or 'max_rank'. If its output is the logit of a link, give `from_pyg` task='classes'."
)


def readout_of(query: ClassifyQuery, parts: BundleParts) -> Readout | None:
    """Check a query's `label`, and its range of values or ranks, against the model's task."""
    task = parts.task
    output, low, high = output_of(query.label, task), -math.inf, math.inf
    if isinstance(query, CounterfactualQuery):
        if query.min_rank or query.max_rank:
            return Readout(output, _ranks(query, parts), ranked=True)
        ends = query.min_value, query.max_value
        if task.kind != "value" and ends != (None, None):
            raise InvalidRequestError(
                "'min_value' and 'max_value' are for a model of values. Give 'target_class'."
            )
        if task.kind == "value":
            if ends == (None, None) or query.target_class is not None or query.min_probability:
                raise InvalidRequestError(
                    "The model gives values. Give 'min_value' or 'max_value', and no 'target_class' or "
                    "'min_probability'." + _FOR_PAIRS * (parts.subject == "pair")
                )
            low, high = (far if end is None else end for end, far in zip(ends, (low, high), strict=True))
            if low >= high:
                raise InvalidRequestError(
                    "'min_value' must be below 'max_value'. Leave some room between them."
                )
            if max(abs(end or 0) for end in ends) > 1e18:
                raise InvalidRequestError(
                    "'min_value' and 'max_value' must lie within ±1e18. Leave an open end out."
                )
    return task.readout(output, low, high)


def _ranks(query: CounterfactualQuery, parts: BundleParts) -> tuple[float, float, float]:
    if not isinstance(model := parts.classifiers[parts.default_classifier], OwnPairs):
        raise InvalidRequestError(
            f"'min_rank' and 'max_rank' are for a model of pairs, and this one scores {parts.subject}s."
        )
    if not model.spreads:
        raise InvalidRequestError(
            "The model gives each pair one of several classes, and so no rank. Give 'target_class'."
        )
    if (query.target_class, query.min_value, query.max_value, query.min_probability or None).count(None) < 4:
        raise InvalidRequestError(
            "A rank is a goal by itself. Leave out the class, the values and 'min_probability'."
        )
    if (low := query.min_rank or -math.inf) > (high := query.max_rank or math.inf):
        raise InvalidRequestError("'min_rank' must be at most 'max_rank'. Rank 1 is the best.")
    return low, high, 1.0


def check_rank(request: Request, graph: Graph) -> None:
    """Refuse a goal of rank for a pair that has none, or that has too few rivals to reach it."""
    if (readout := request.goal.readout) and readout.span and readout.ranked:
        source, target = request.subject.nodes
        if target not in (among := ranked_among(graph, source)):
            raise InvalidRequestError(
                f"'pair': {quote(graph.id_of(source))} is linked to {quote(graph.id_of(target))} already, so "
                "the pair has no rank. Ranks are among the targets that a source is not linked to."
            )
        if readout.span[0] > len(among):
            raise InvalidRequestError(f"'min_rank': The pair is ranked among only {len(among):,} targets.")


def output_of(label: str | None, task: Task) -> int:
    if label in task.outputs:
        return task.outputs.index(label)
    if label is None and len(task.outputs) < 2:
        return 0
    if not task.outputs:
        raise InvalidRequestError("'label' is for a model of several labels or values. Leave it out.")
    fault = "Say which output is meant." if label is None else f"The model has no output {quote(label)}."
    raise InvalidRequestError(f"'label': {fault} {nearest(label or '', task.outputs)}")
