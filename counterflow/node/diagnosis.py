"""Saying why no answer was found. Each cause is tested before it is named."""

from dataclasses import replace

import numpy as np

from counterflow.errors import quote
from counterflow.explain.problem import Effort
from counterflow.explain.solver import Result, Solver
from counterflow.node.cases import Case
from counterflow.node.engine import Engine
from counterflow.node.report import judge, probabilities
from counterflow.node.trained import Trained


def describe_attempt(case: Case, result: Result, trained: Trained) -> str:
    reached = probabilities(result.logits.tolist())[result.target]
    asked = f", and {case.min_probability} was asked for" if case.min_probability else ""
    target = quote(trained.graph.classes[result.target])
    return f"The best attempt gives {target} a probability of {reached:.3g}{asked}."


def find_cause(
    case: Case, result: Result, trained: Trained, engine: Engine, solver: Solver, effort: Effort
) -> str:
    """Take away one obstacle at a time, for as long as there is time, and see which one it was."""

    def succeeds(changed: Case, on: Solver) -> bool:
        if effort.out_of_time():
            return False
        return judge(changed, engine.search(on, [changed], effort)[0]).valid

    probe = replace(case, method="sparse", w=1.0, target=result.target)
    if case.method == "wachter" and succeeds(probe, solver):
        return "Wachter's descent ended short of the target. Method 'sparse' reaches it."
    free = replace(probe, bounds=None)
    if case.bounds is not None and (succeeds(free, solver) or effort.ran_out):
        return "No answer was found within the constraints. Loosen them."
    neighbours, weights = _neighbours(case, engine)
    if len(neighbours) and not effort.out_of_time():
        alone = replace(free, node=0, row=result.original, links=np.array([], dtype=np.int64))
        if succeeds(alone, engine.solver_for(alone)):
            names = _most_opposed(neighbours, weights, result.target, case, trained)
            return f"The node's neighbours outweigh its own features. The most influential: {names}."
    limits = " and the constraints" if case.bounds is not None or trained.immutable else ""
    return f"No answer was found within the values seen in training{limits}."


def _neighbours(case: Case, engine: Engine) -> tuple[np.ndarray, np.ndarray]:
    """The node's neighbours, and their weights in Â up to a common factor."""
    graph = engine.solver.graph
    if case.links is None:
        return graph.neighbours(case.node)
    links = np.unique(case.links)
    return links, (graph.adjacency.indptr[links + 1] - graph.adjacency.indptr[links] + 1.0) ** -0.5


def _most_opposed(
    neighbours: np.ndarray, weights: np.ndarray, target: int, case: Case, trained: Trained
) -> str:
    """Those whose link weight times their own lead over the target is greatest."""
    logits = trained.logits[case.query.classifier].numpy()[neighbours]
    strongest = (-weights * (logits.max(1) - logits[:, target])).argsort(kind="stable")[:3]
    graph = trained.graph
    return ", ".join(
        f"{quote(graph.ids[neighbours[i]])} ({graph.classes[logits[i].argmax()]})" for i in strongest
    )
