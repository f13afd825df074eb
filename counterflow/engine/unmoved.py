"""The result of changing no feature, for a node whose logits are known."""

from math import inf
from typing import cast

import torch

from counterflow.engine.constraints import excluded
from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.parse import ParsedQuery
from counterflow.engine.result import Result
from counterflow.fast.layout import OWN, RUNNER_UP
from counterflow.models.base import FlowView
from counterflow.models.bound import BoundClassifiers, SituatedClassifiers
from counterflow.models.flow import Flow, log_density
from counterflow.support.precision import full_precision


def is_forced(query: ParsedQuery, dispatcher: Dispatcher) -> bool:
    """Whether the constraints exclude the node's own values."""
    if query.bounds is None:
        return False
    return bool(excluded(query.bounds, query.row_in(dispatcher.parts.graph)).any())


def unmoved(
    query: ParsedQuery,
    logits: list[float],
    dispatcher: Dispatcher,
    situated: SituatedClassifiers | None,
    passes: int,
) -> Result:
    """What `STAY` would give, with no pass of the classifier. Its slack is left for the caller to set."""
    parts, resident, density = dispatcher.parts, dispatcher.host.bound, 0.0
    ranking = sorted(range(len(logits)), key=lambda each: -logits[each])
    target = ranking[1] if query.target == RUNNER_UP else query.target
    if Flow.name in parts.classifiers:
        bound: BoundClassifiers | SituatedClassifiers = situated or resident
        nodes = torch.tensor([query.node])
        x = resident.graph.rows(nodes) if query.row is None else torch.from_numpy(query.row).view(1, 1, -1)
        with full_precision(x.device), torch.no_grad():
            encoding = cast(FlowView, bound.viewer(Flow.name).view(nodes)).encode(x)
            density = float(log_density(encoding, parts.flow.means[target]))
    return Result(target, -inf, density, 0.0, OWN, passes, logits, logits, [], [], [], None)
