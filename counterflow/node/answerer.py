"""Answering cases: in batches where the cost is fixed, and one by one where it is a search."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

from counterflow.answers import Classification, Explanation
from counterflow.explain.goal import TOLERANCE
from counterflow.explain.problem import Effort
from counterflow.explain.solver import Result
from counterflow.node.alternatives import find_alternatives
from counterflow.node.cases import Case
from counterflow.node.diagnosis import describe_attempt, find_cause
from counterflow.node.engine import Engine
from counterflow.node.report import Reporter, Verdict, judge
from counterflow.node.trained import Trained


class Answerer:
    def __init__(self, model: str, trained: Trained, engine: Engine, reporter: Reporter) -> None:
        self._model = model
        self._trained = trained
        self._engine = engine
        self._reporter = reporter
        self._owner = engine.solver.columns.owner.cpu().numpy()

    def classify(self, cases: Sequence[Case]) -> list[Classification]:
        started = perf_counter()
        batch = self._engine.classify(cases)
        timing = _timing(started, 1)
        return [
            Classification.model_validate(self._heading(case, timing) | self._reporter.prediction(logits))
            for case, logits in zip(cases, batch, strict=True)
        ]

    def quick_ecinn(self, cases: Sequence[Case]) -> list[Explanation | None]:
        """`None` for a case whose goal the fixed-cost pass did not meet."""
        started, effort = perf_counter(), Effort()
        results = self._engine.quick_ecinn(cases, effort)
        timing = _timing(started, effort.passes)
        answers: list[Explanation | None] = []
        for case, result in zip(cases, results, strict=True):
            verdict = judge(case, result)
            done = verdict.already or (verdict.valid and result.slack >= -TOLERANCE)
            answers.append(self._explanation(case, result, verdict, timing) if done else None)
        return answers

    def search(self, case: Case, deadline: float | None) -> Explanation:
        started, effort, engine = perf_counter(), Effort(deadline), self._engine
        solver = engine.solver_for(case)

        def solve(variant: Case) -> Result:
            return engine.search(solver, [variant], effort)[0]

        result = solve(case)
        verdict = judge(case, result)
        fields: dict[str, Any] = {}
        if not verdict.valid:
            status, cause = "deadline", "Time ran out. Allow more with 'deadline_ms'."
            if not effort.ran_out:
                status, cause = "not_found", find_cause(case, result, self._trained, engine, solver, effort)
            fields = {"status": status, "detail": f"{cause} {describe_attempt(case, result, self._trained)}"}
        elif not verdict.already:
            others = []
            if case.alternatives:
                others = find_alternatives(case, result, solve, self._reporter, self._owner, effort)
            fields = {"alternatives": [self._reporter.alternative(other) for other in others]}
            if effort.ran_out:
                fields["detail"] = "The answer is valid, but time ran out before the search had finished."
            elif len(others) < case.alternatives:
                fields["detail"] = f"Only {len(others)} of {case.alternatives} alternatives were found."
        return self._explanation(case, result, verdict, _timing(started, effort.passes), **fields)

    def valid_answers(self, cases: Sequence[Case]) -> list[Explanation]:
        """Search for all the cases at once, and keep what was found."""
        started, effort = perf_counter(), Effort()
        results = self._engine.search(self._engine.solver, cases, effort)
        timing = _timing(started, effort.passes)
        judged = ((case, result, judge(case, result)) for case, result in zip(cases, results, strict=True))
        return [
            self._explanation(case, result, verdict, timing)
            for case, result, verdict in judged
            if verdict.valid
        ]

    def _heading(self, case: Case, timing: dict[str, float]) -> dict[str, Any]:
        query = case.query
        return {
            "model": self._model,
            "node_id": query.node_id,
            "classifier": query.classifier,
            "timing": timing,
            **case.notes,
        }

    def _explanation(
        self, case: Case, result: Result, verdict: Verdict, timing: dict[str, float], **fields: Any
    ) -> Explanation:
        if verdict.already:  # A node within ε of the boundary was nudged, which it does not need.
            result = result._replace(x=result.original, logits=result.original_logits)
        has_w = case.method != "wachter"
        return Explanation.model_validate(
            {
                **self._heading(case, timing),
                **self._reporter.alternative(result),
                "method": case.method,
                "w": case.w if has_w else None,
                "w_achieved": verdict.w_achieved if has_w else None,
                "target_class": self._trained.graph.classes[result.target],
                "valid": verdict.valid,
                "status": "already_target" if verdict.already else "found",
                "detail": None,
                "original": self._reporter.prediction(result.original_logits.tolist()),
                "alternatives": [],
                **fields,
            }
        )


def _timing(started: float, passes: int) -> dict[str, float]:
    elapsed = (perf_counter() - started) * 1000
    return {"compute_ms": elapsed, "total_ms": elapsed, "model_passes": passes}
