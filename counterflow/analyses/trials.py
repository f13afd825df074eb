"""Trying the same edits on many nodes, within each node's constraints, for an audit."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.analyses.runner import Runner, T, split
from counterflow.engine.engine import Engine
from counterflow.engine.request import Request
from counterflow.engine.verdict import logits_of, margin_of, meets, votes_of
from counterflow.graphs.formulas import formula_order
from counterflow.graphs.rules import FlagRules
from counterflow.methods.search.feasible import FeasibleSet, Limits
from counterflow.methods.search.flips import Flips
from counterflow.methods.tuning import TOLERANCE
from counterflow.models.survival import Spread
from counterflow.models.viewer import RAGGED_BATCH
from counterflow.profile import NO_PROFILE

_MOST_VALUES = 1 << 19
_BREACH = 10.0
"""The logits taken off the slack of a plan that breaks a rule, so that the search avoids it."""


class Outcomes(NamedTuple):
    """What K plans do for N nodes, (N, K) each.

    Attributes:
        slack: How many logits past the goal the edited node is, which guides the search for actions.
        served: The edited node obeys the constraints, and is a valid answer.
    """

    slack: np.ndarray
    effort: np.ndarray
    served: np.ndarray


class Trials:
    """Tries the same edits on many nodes.

    Args:
        runner: What runs them, unless they are cheap. Default: this process.

    Attributes:
        cheap: A trial costs the same at any node, and many run as one.
        worked_out: The features that have a formula, and so follow others and are never set.
    """

    def __init__(self, engine: Engine, request: Request, runner: Runner | None = None) -> None:
        host, self._goal = engine.dispatcher.host, request.goal
        self._graph, self._viewer, self.columns = host.graph, host.viewers[request.classifier], host.columns
        self._panel, self._classifier = engine.panel, request.classifier
        self.cheap = self._viewer.constant_cost
        self._request, self._runner = request, Runner(engine) if runner is None or self.cheap else runner
        self.worked_out = formula_order(engine.parts.guidance.profile or NO_PROFILE)
        self._held, self._freed, self._limits = engine.parser.held, request.freed, None
        if (bounds := request.bounds) is not None:
            numbers = torch.tensor([bounds.max_changes, bounds.max_shift], dtype=torch.float64)
            self._limits = Limits(*torch.from_numpy(bounds.limits), *numbers)

    def grants(self, scores: np.ndarray) -> np.ndarray:
        """Whether `scores`, (…, outputs), give the target, at any least probability of the request."""
        decided = self._goal._replace(reachable=True)
        return np.asarray(meets(decided, scores.astype(np.float64), decided.target))

    def feasible(self, nodes: np.ndarray) -> FeasibleSet:
        rows, held = self._graph.rows(torch.from_numpy(nodes)), self._held.of_nodes(nodes, self._freed)
        mask = None if held is None else torch.from_numpy(held)[:, None]
        return FeasibleSet.around(self.columns, rows, self._limits, mask)

    def run(
        self, nodes: np.ndarray, plans: Sequence[np.ndarray], done: Callable[[int, int], None]
    ) -> Outcomes:
        """Try each plan on each node. A plan is each column's least and greatest value, (2, D)."""
        bounds = np.stack(plans, 1)
        parts = self._in_chunks(partial(Trials._run, bounds=bounds), bounds[0].size, done, nodes)
        return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))

    def flips(
        self,
        nodes: np.ndarray,
        columns: slice,
        values: np.ndarray,
        others: np.ndarray,
        done: Callable[[int, int], None],
    ) -> np.ndarray:
        """Whether each node's decision changes with any of K `values`, (K, width), in `columns`.

        Args:
            others: Which of the values each node is tried with, (N, K).
        """
        work, each = (
            partial(Trials._flips, columns=columns, values=values),
            len(values) * len(self.columns.owner),
        )
        return np.concatenate(list(self._in_chunks(work, each, done, nodes, others)))

    def _in_chunks(
        self, work: Callable[..., T], each: int, done: Callable[[int, int], None], *by_node: np.ndarray
    ) -> Iterator[T]:
        """Run a method on chunks of arrays that have a row for each node. A node takes `each` values."""
        total = len(by_node[0])
        size = max(1, min(_MOST_VALUES // each, total if self.cheap else 4 * RAGGED_BATCH))
        chunks = list(zip(*(split(rows, size) for rows in by_node), strict=True))
        for count, result in enumerate(self._runner.map(partial(_tried, self._request, work), chunks), 1):
            done(min(count * size, total), total)
            yield result

    def _run(self, nodes: np.ndarray, *, bounds: np.ndarray) -> Outcomes:
        feasible = self.feasible(nodes)
        rows, breaks = self._followed(feasible, *torch.tensor(bounds))
        allowed = ~breaks
        if feasible.empty is not None and feasible.max_changes is not None:
            changed = self.columns.differ(rows, feasible.original).sum(2)
            allowed &= (changed <= feasible.max_changes) & ~feasible.empty[:, 0]
        scores = self._viewer.view(torch.from_numpy(nodes)).logits(rows).double().numpy()
        allowed &= torch.as_tensor(meets(self._goal, scores, self._goal.target, searched=True))
        support = self._support(nodes, rows)
        slack = self._slack(scores).minimum(support) - _BREACH * breaks
        return Outcomes(
            slack.numpy(), feasible.efforts(rows).sum(2).numpy(), (allowed & (support >= 0)).numpy()
        )

    def _flips(
        self, nodes: np.ndarray, others: np.ndarray, *, columns: slice, values: np.ndarray
    ) -> np.ndarray:
        original, rules = self._graph.rows(torch.from_numpy(nodes)), self.columns.rules
        rows = original.repeat(1, len(values), 1)
        rows[..., columns] = torch.from_numpy(values)
        rows = rows.where(torch.from_numpy(others[..., None]), original)
        if rules is not None and columns.start in rules.columns:
            rows = _with_flag_flipped(rules, original, columns.start)
        if (formulas := self.columns.formulas) is not None:
            rows = formulas.completed(original, rows)
            rows = rows.where(rows.isfinite().all(2, keepdim=True), original)
        scores = self._viewer.view(torch.from_numpy(nodes)).logits(torch.cat([original, rows], 1))
        granted = self.grants(scores.numpy())
        return np.any(granted[:, 1:] != granted[:, :1], 1)

    def _followed(self, feasible: FeasibleSet, floors: Tensor, ceilings: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rows that plans give, (B, K, D), and where a plan as printed breaks a rule, (B, K)."""
        printed = feasible.start.clamp(floors, ceilings)
        rows = feasible.settled(feasible.project(printed))
        if (settler := feasible.settler) is None:
            return rows, torch.zeros(rows.shape[:2], dtype=torch.bool)
        values = settler.formulas.gathered(printed).clip(settler.low, settler.high)
        return rows, torch.from_numpy(~settler.keeps(settler.formulas.following(settler.original, values)))

    def _support(self, nodes: np.ndarray, rows: Tensor) -> Tensor:
        """Return how many logits past any `min_survival` the `rows`, (B, K, D), are."""
        if not (goal := self._goal).min_survival:
            return rows.new_full(rows.shape[:2], torch.inf)
        aims = np.array([(node, goal.target, 0) for node in nodes.repeat(rows.shape[1])], float)
        flat = rows.flatten(0, 1).contiguous().numpy()
        margins = self._panel.of_stored(self._classifier, goal.readout, aims, np.empty((0, 2)), flat)
        return torch.as_tensor(Spread.of(margins).spare(goal.min_survival)).view(rows.shape[:2])

    def _slack(self, scores: np.ndarray) -> Tensor:
        goal = self._goal
        logits = torch.from_numpy(logits_of(goal.readout, scores))
        own, others = logits[..., goal.target], logits.index_fill(-1, torch.tensor(goal.target), -torch.inf)
        least_odds = torch.tensor(goal.min_probability, dtype=torch.float64).logit()
        by_margin = torch.as_tensor(margin_of(votes_of(goal.readout, scores), goal.target))
        return by_margin.minimum(own - others.logsumexp(-1) - least_odds) - TOLERANCE


def _tried(request: Request, work: Callable[..., T], engine: Engine, chunk: Sequence[np.ndarray]) -> T:
    with torch.inference_mode():
        return work(Trials(engine, request), *chunk)


def _with_flag_flipped(rules: FlagRules, original: Tensor, column: int) -> Tensor:
    """List the ways to flip one flag with what the rules imply, (B, K, D). One that fails leaves the row.

    A one-hot group's flag is turned off by turning on any other of the group.
    """
    flips = Flips(rules, original, torch.zeros_like(original), torch.ones_like(original), None)
    own = rules.columns == column
    tried = torch.eye(len(own), dtype=torch.bool)[own | (rules.groups[:, own].T @ rules.groups)[0].bool()]
    wanted = tried.expand(len(original), -1, -1)
    rows = flips.applied(original.expand(-1, len(tried), -1), wanted, wanted.double())
    return rows.where(rows[..., column, None] != original[..., column, None], original)
