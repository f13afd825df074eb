"""Parsing which of a model's outputs a query is about, and the range of values that it wants."""

import math

from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.models.task import Readout, Task
from counterflow.queries import ClassifyQuery, CounterfactualQuery


def readout_of(query: ClassifyQuery, task: Task) -> Readout | None:
    """Check a query's `label`, `min_value` and `max_value` against the model's task."""
    output, low, high = output_of(query.label, task), -math.inf, math.inf
    if isinstance(query, CounterfactualQuery):
        ends = query.min_value, query.max_value
        if task.kind != "value" and ends != (None, None):
            raise InvalidRequestError(
                "'min_value' and 'max_value' are for a model of values. Give 'target_class'."
            )
        if task.kind == "value":
            if ends == (None, None) or query.target_class is not None or query.min_probability:
                raise InvalidRequestError(
                    "The model gives values. Give 'min_value' or 'max_value', and no 'target_class' or "
                    "'min_probability'."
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


def output_of(label: str | None, task: Task) -> int:
    if label in task.outputs:
        return task.outputs.index(label)
    if label is None and len(task.outputs) < 2:
        return 0
    if not task.outputs:
        raise InvalidRequestError("'label' is for a model of several labels or values. Leave it out.")
    fault = "Say which output is meant." if label is None else f"The model has no output {quote(label)}."
    raise InvalidRequestError(f"'label': {fault} {nearest(label or '', task.outputs)}")
