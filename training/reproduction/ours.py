"""This project's recipe and served methods, on the thesis's graphs and on `papers`."""

from collections.abc import Iterable
from time import process_time
from typing import Literal

import numpy as np
import torch

from counterflow.graphs.graph import Graph
from counterflow.methods.tuning import STANDARD_ERRORS
from counterflow.queries import ClassifyQuery
from counterflow.render.terminal import no_progress
from training.evaluation.methods import judge_method
from training.evaluation.truth import Pairs, other_classes
from training.evaluation.under_test import ModelUnderTest
from training.metrics import judge_classifier
from training.pipeline import Recipe, fit
from training.reproduction.plan import Plan
from training.reproduction.runs import Result
from training.reproduction.trial import Trial
from training.sources.papers import papers_graph

FlowKind = Literal["conditional", "graph"]

FLOWS: dict[FlowKind, str] = {"conditional": "Conditional flow", "graph": "Graph flow"}
WITHOUT_FLOW = "Class means, no flow"
_PAPERS_METHODS = ("ecinn", "ecinn, no focus", "sparse")


def method_name(flow: FlowKind, *, focus: bool) -> str:
    return f"{FLOWS[flow]}, {'focus' if focus else 'no focus'}"


def run_ours(
    plan: Plan,
    sigma: float,
    seed: int,
    flow: FlowKind,
    settings: Iterable[tuple[bool, float]],
    baseline_at: float | None = None,
) -> Result:
    """Measure served ECINN on a synthetic graph, for each `focus` and `w` of `settings`, and a baseline."""
    trial = Trial.of(sigma, seed)
    tested = ModelUnderTest.trained_on(
        trial.graph, Recipe(flow=flow, epochs=plan.epochs, seed=seed, twins=False)
    )
    pairs, rows = trial.pairs(tested.logits["flow"].argmax(1), plan.pairs), []
    for focus, w in settings:
        queries = tested.queries(pairs, w=w, focus=focus)
        started = process_time()
        answers = tested.answer(queries)
        seconds = process_time() - started
        row = trial.row(
            pairs,
            after := tested.rows(pairs, answers)[1],
            found=np.array([answer.valid for answer in answers]),
            valid=tested.reach_target(answers, "flow"),
            seconds=seconds,
        )
        rows.append({"method": method_name(flow, focus=focus), "w": w, **row})
        if focus and w == baseline_at:
            started = process_time()
            after, valid = _along_class_means(tested, pairs, after)
            row = trial.row(pairs, after, found=valid, valid=valid, seconds=process_time() - started)
            rows.append({"method": WITHOUT_FLOW, "w": w, **row})
    return {"rows": rows}


def _along_class_means(
    tested: ModelUnderTest, pairs: Pairs, ours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move nodes along the class means as far as `ours` do. Return the rows, and which are valid."""
    graph, statistics = tested.graph, tested.parts.statistics
    means, errors = statistics.feature_means.numpy(), statistics.squared_errors.numpy()
    own, before = tested.logits["flow"].argmax(1)[pairs.nodes], np.asarray(graph.x[pairs.nodes])
    gap = means[pairs.targets] - means[own]
    gap *= gap**2 > STANDARD_ERRORS**2 * (errors[pairs.targets] + errors[own])
    far, length = (np.abs(each).sum(1, keepdims=True) for each in (ours - before, gap))
    after = (before + gap * far / length.clip(min=1e-9)).clip(graph.x.min(0), graph.x.max(0))
    names = [feature.name for feature in graph.features]
    queries = [
        ClassifyQuery(node_id=graph.ids[node], features=dict(zip(names, row.tolist(), strict=True)))
        for node, row in zip(pairs.nodes, after, strict=True)
    ]
    given = [graph.classes.index(answer.predicted_class) for answer in tested.answer(queries)]
    return after, np.equal(given, pairs.targets)


def run_citation(plan: Plan, name: str, graph: Graph, seed: int, flow: FlowKind) -> Result:
    """Score a flow on a citation graph. A seed's GCN is the same beside either flow, and counts once."""
    recipe = Recipe(flow=flow, epochs=plan.epochs, seed=seed, twins=False)
    trained, rows = fit(graph, recipe, torch.device("cpu"), no_progress), []
    classifiers = ({"gcn": "GCN"} if flow == "conditional" else {}) | {"flow": FLOWS[flow]}
    for key, classifier in classifiers.items():
        scores = judge_classifier(trained.graph, trained.logits[key].numpy())
        kept = {metric: scores[metric] for metric in ("macro_f1", "mean_recall", "calibration_error")}
        rows.append({"graph": name, "classifier": classifier, "seed": seed, **kept})
    return {"rows": rows}


def run_papers(plan: Plan, seed: int) -> Result:
    """Measure each method at its default `w` on the synthetic papers."""
    tested = ModelUnderTest.trained_on(papers_graph(seed), Recipe(epochs=plan.epochs, seed=seed, twins=False))
    predicted = (logits.argmax(1) for logits in tested.logits.values())
    pairs, rows = other_classes(tested.graph, *predicted, seed=seed, most=plan.pairs), []
    for method in _PAPERS_METHODS:
        scores = judge_method(tested, method, pairs)
        kept = {metric: scores.get(metric) for metric in ("found", "edits", "transfer", "planted")}
        rows.append({"method": method, "seed": seed, "pairs": len(pairs.nodes), **kept})
    return {"rows": rows}
