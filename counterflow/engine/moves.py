"""Running a search over moves: for a pair, for a whole graph, or for a node by other nodes' features."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import cast

import numpy as np
import torch

from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.request import Movable, Request
from counterflow.engine.result import Result
from counterflow.engine.verdict import objective_of
from counterflow.errors import ContradictoryConstraintsError
from counterflow.fast.base import UNLIMITED
from counterflow.fast.layout import FORCED, OWN
from counterflow.graphs.edit import NO_EDIT, NO_LINKS, Edit, LinkEdits
from counterflow.graphs.edit_index import EditIndex
from counterflow.graphs.matrices import dense
from counterflow.graphs.shape import Shape
from counterflow.methods.base import Explainer
from counterflow.methods.search.budget import Budget
from counterflow.methods.search.feasible import Limits
from counterflow.methods.search.graph_links import graph_link_edits
from counterflow.methods.search.link_limits import MOST_LINKS, USUAL_LINKS
from counterflow.methods.search.moves import OpenNodes
from counterflow.methods.search.objective import Objective
from counterflow.methods.several import MoveProblem, Plan, by_influence, search_moves
from counterflow.models.base import RowEdits, Unconfirmed
from counterflow.models.own.graphs import OwnGraphs
from counterflow.support.interruption import interrupting_at
from counterflow.support.precision import full_precision

_NO_ROWS = RowEdits(np.empty(0, np.int64), np.empty(0, np.int64), torch.empty(0, 0))


def most_moves(request: Request) -> int:
    """Count the changes that an answer may have. Words come in greater numbers than links do."""
    if (bounds := request.bounds) is not None and bounds.max_changes < UNLIMITED:
        return min(bounds.max_changes, MOST_LINKS)
    return USUAL_LINKS if request.link_limits and request.heading else MOST_LINKS


class MoveSearch:
    """The searches over moves for one request and its variants.

    Args:
        score_node: Scores a request about a node, as it stands.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        request: Request,
        budget: Budget,
        score_node: Callable[[Request], Result],
    ) -> None:
        self._dispatcher, self._budget, self._score_node = dispatcher, budget, score_node
        self._graph, self._subject = request.graph or dispatcher.parts.graph, request.subject
        self._scene = dispatcher.scene(request) if request.heading else None
        self._originals: dict[str, Result] = {}

    def unchanged(self, request: Request) -> Result:
        """Score the subject as it stands, however late it is."""
        if request.classifier not in self._originals:
            self._originals[request.classifier] = self._scored(request, NO_EDIT)
        original = self._originals[request.classifier]
        objective = objective_of(request.goal, original.logits)
        return _against(objective, original, original)._replace(passes=self._budget.passes)

    def run(self, request: Request) -> Result:
        """Search, or judge the proposal."""
        original = self.unchanged(request)
        objective = objective_of(request.goal, original.logits)
        if request.goal.searched and original.slack >= 0:
            return original
        with full_precision(torch.device("cpu")), torch.inference_mode(False), torch.no_grad():
            if not request.goal.searched:
                with interrupting_at(inf):
                    problem = self._problem(request, objective, original)
                    result = self._finished(request, problem, self._proposed(request, problem), original)
                return result._replace(
                    start=FORCED if result.features or len(result.links) else OWN, minimal=False
                )
            problem = self._problem(request, objective, original)
            plan = search_moves(problem)
            result = self._finished(request, problem, plan, original)
            if (result.features or len(result.links)) and not self._budget.out_of_time():
                with interrupting_at(inf):
                    if not problem.view.agrees(plan.links, torch.tensor(result.logits), plan.rows):
                        raise Unconfirmed
            return result

    def _problem(self, request: Request, objective: Objective, original: Result) -> MoveProblem:
        dispatcher, graph, subject = self._dispatcher, self._graph, self._subject
        model, movable = dispatcher.parts.classifiers[request.classifier], cast(Movable, request.movable)
        searched = request.goal.searched
        if searched and not (cast(Explainer, request.explainer).edits_features and model.abilities.features):
            movable = Movable(movable.nodes[:0], None)
        shape = Shape(dispatcher.usual_degrees, graph, subject.given) if request.keep_shape else None
        links, complete = (
            self._links(request, objective, shape) if searched else (request.proposed.links, False)
        )
        index, width = shape and shape.index(links), graph.x.shape[1]

        def keeps_shape(sets: np.ndarray, rows: RowEdits | None) -> np.ndarray:
            variant, node, x = rows or _NO_ROWS
            return cast(Shape, shape).kept(
                cast(EditIndex, index), sets, variant, node, x.reshape(len(x), width).numpy()
            )

        def possible(edit: Edit) -> bool:
            return cast(OwnGraphs, model).is_possible(graph, subject.given.then(edit))

        x = torch.from_numpy(dense(graph.edited(subject.given).rows(movable.nodes))).unsqueeze(1)
        limits = request.bounds and Limits(*map(torch.tensor, (*request.bounds.limits, *request.bounds[1:])))
        held = None if movable.held is None else torch.from_numpy(movable.held).unsqueeze(1)
        viewer = self._scene or dispatcher.host.viewers[request.classifier]
        return MoveProblem(
            objective=objective,
            start=torch.tensor(original.logits),
            most=most_moves(request)
            if searched
            else request.bounds.max_changes
            if request.bounds
            else UNLIMITED,
            budget=self._budget,
            view=viewer.link_view(subject, links, rows=True),
            links=links,
            open=OpenNodes(dispatcher.host.columns, movable.nodes, x, limits, held),
            complete=complete and movable.complete and not len(movable.barred),
            barred=movable.barred,
            retrained=model.trainable,
            differentiable=model.differentiable,
            stepwise=model.stepwise,
            fewest_nodes=request.graph is None,
            keeps_shape=keeps_shape if shape else None,
            possible=possible if isinstance(model, OwnGraphs) and model.tests else None,
        )

    def _links(self, request: Request, objective: Objective, shape: Shape | None) -> tuple[LinkEdits, bool]:
        """List the link edits that the search may use, and say whether those are all that are allowed."""
        parts, limits = self._dispatcher.parts, request.link_limits
        if limits is None:
            return NO_LINKS, True
        if request.graph is None:
            return self._dispatcher.link_edits(request, request.subject, limits, objective)
        names, settable = (
            parts.graph.attribute_names,
            parts.classifiers[request.classifier].abilities.settable,
        )
        named = [(kind, names[attribute], values) for kind, attribute, values in settable]
        return graph_link_edits(request.graph, request.subject.given, limits, named, shape)

    def _proposed(self, request: Request, problem: MoveProblem) -> Plan:
        """Turn the proposal into a plan, with what follows from it, or refuse it."""
        nodes, links, rows = problem.open.nodes, np.arange(len(problem.links)), None
        if len(nodes):
            x = torch.from_numpy(np.array([request.proposed.rows[node] for node in nodes.tolist()]))
            rows = problem.open.settled(RowEdits(np.zeros(len(nodes), np.int64), nodes, x))
            if ((rows.x != x) & (x != problem.open.before(rows))).any():
                raise ContradictoryConstraintsError("'proposal': It breaks a rule between features.")
        if problem.keeps_shape and not problem.keeps_shape(links[None], rows)[0]:
            raise ContradictoryConstraintsError(
                "'proposal': It splits the graph, or gives a node a number of links that is unusual for its "
                "category. To allow that, set 'keep_shape' to false."
            )
        if not problem.allowed(links[None], rows)[0]:
            raise ContradictoryConstraintsError("'proposal': It exceeds 'max_changes', or leaves a range.")
        if rows is not None and request.bounds and request.bounds.max_shift < 1:
            ranks = problem.open.columns.ranks
            if (
                (ranks.of(rows.x) - ranks.of(problem.open.before(rows))).abs()
                > request.bounds.max_shift + 1e-9
            ).any():
                raise ContradictoryConstraintsError("'proposal': It exceeds 'max_shift'.")
        if problem.possible and not problem.possible(problem.edit(links, rows)):
            raise ContradictoryConstraintsError(
                "'proposal': The model's 'possible' rejects the edited graph."
            )
        return Plan(links, rows, 0.0)

    def _finished(self, request: Request, problem: MoveProblem, plan: Plan, original: Result) -> Result:
        """Score a plan afresh, and list its changes."""
        edit, columns = problem.edit(plan.links, plan.rows), problem.open.columns
        if not (edit.rows or len(edit.links)):
            return original._replace(passes=self._budget.passes)
        row, feature = by_influence(problem, plan)
        request = replace(request, goal=request.goal._replace(target=int(problem.objective.target)))
        result = _against(problem.objective, self._scored(request, edit), original)
        result = result._replace(links=edit.links, effort=float(len(edit.links)), passes=self._budget.passes)
        if (rows := plan.rows) is not None:
            feasible = problem.open.feasible(problem.open.nodes.searchsorted(rows.node))
            before, after = (
                (columns.values(x)[row, feature] + 0.0).tolist() for x in (problem.open.before(rows), rows.x)
            )
            effort = result.effort + float(feasible.efforts(rows.x.unsqueeze(1)).sum())
            result = result._replace(
                features=feature.tolist(),
                nodes=rows.node[row].tolist(),
                before=before,
                after=after,
                effort=effort,
            )
        count = len(result.features) + len(result.links)
        return result._replace(
            minimal=result.met and (count == 1 or (plan.minimal and count == len(plan.links)))
        )

    def _scored(self, request: Request, edit: Edit) -> Result:
        """Make the final pass over the subject with `edit`. Only the logits and the density are filled in."""
        subject = self._subject if edit is NO_EDIT else self._subject.edited(edit)
        if self._scene is None:
            return self._score_node(
                replace(request, subject=subject, bounds=None, link_limits=None, movable=None)
            )
        self._budget.passes += 1
        with interrupting_at(inf), full_precision(torch.device("cpu")), torch.no_grad():
            logits = self._scene.score(subject).tolist()
        return Result(0, 0.0, 0.0, 0.0, OWN, 0, logits, logits, [], [], [], None)


def _against(objective: Objective, result: Result, original: Result) -> Result:
    """Set a final pass beside the `original` one, and measure its slack."""
    slack = float(objective.slack(torch.tensor([[result.logits]])))
    return result._replace(
        target=int(objective.target), slack=slack, original_logits=original.logits, nodes=[]
    )
