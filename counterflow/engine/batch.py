"""Parsed queries gathered into the batches that kernels take."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from counterflow.engine.parse import ParsedQuery
from counterflow.fast.base import Batch
from counterflow.methods.tuning import TOLERANCE
from counterflow.models.bound import SituatedClassifiers


def alike(queries: Mapping[int, ParsedQuery]) -> list[list[int]]:
    """The keys of `queries`, in groups that can run as one batch. One with other links is alone."""
    if len(queries) == 1:
        return [list(queries)]
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, query in queries.items():
        bounds = query.bounds and (query.bounds.limits.tobytes(), *query.bounds[1:])
        alone = query.situation is not None and (place,)
        groups[query.classifier, query.explainer, query.row is None, bounds, alone].append(place)
    return list(groups.values())


def aim(query: ParsedQuery) -> tuple[float, ...]:
    """Its row of `Batch.aims`."""
    # A search may miss its margin by the tolerance, and the last check may round otherwise.
    margin = query.least_margin and query.least_margin + 2 * TOLERANCE
    return (
        query.node,
        query.target,
        query.w or 1.0,
        query.focus,
        query.min_probability,
        margin,
        query.on_topic,
    )


def as_batch(
    queries: Sequence[ParsedQuery],
    situated: SituatedClassifiers | None = None,
    quick_only: bool = False,
    head_starts: np.ndarray | None = None,
) -> Batch:
    """Of queries that are `alike`."""
    first = queries[0]
    aims = np.array(list(map(aim, queries)), np.float64)
    rows = None if first.row is None else np.array([query.row for query in queries], np.float64)
    return Batch(
        first.classifier, first.explainer, aims, rows, first.bounds, situated, quick_only, head_starts
    )
