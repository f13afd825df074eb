"""Every run of a plan, in order, and what they add up to."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from itertools import product

import torch

from training.reproduction.citation import Citations, fingerprint
from training.reproduction.ours import FLOWS, FlowKind, run_citation, run_ours, run_papers
from training.reproduction.plan import Plan
from training.reproduction.published import PUBLISHED, choose_w
from training.reproduction.runs import Result, Runs, over_seeds, rows_of, select
from training.reproduction.thesis import run_thesis


@dataclass(frozen=True, kw_only=True)
class Study:
    """A reproduction's results, a row for each seed. Only `tuning` holds means. `w` is by σ."""

    plan: Plan
    w: dict[float, float]
    tuning: list[Result]
    thesis_runs: list[Result]
    answers: list[Result]
    classifiers: list[Result]
    papers: list[Result]
    not_run: dict[str, str]

    def means(self) -> dict[str, list[Result]]:
        return {
            "answers": _answer_means(self.answers),
            "classifiers": over_seeds(self.classifiers, "graph", "classifier"),
            "papers": over_seeds(self.papers, "method"),
        }

    def summary(self) -> Result:
        return {
            "plan": asdict(self.plan),
            "machine": {"platform": platform.platform(), "cores": os.cpu_count()},
            "libraries": {name: version(name) for name in ("counterflow", "torch", "torch-geometric")},
            "w": self.w,
            "published": [{"method": method, "w": w, **row} for (method, w), row in PUBLISHED.items()],
            **self.means(),
            "tuning": self.tuning,
            "not_run": self.not_run,
        }


def conduct(plan: Plan, citations: Citations, runs: Runs) -> Study:
    with _one_thread():
        thesis_runs = _thesis(plan, runs)
        tuning = _answer_means(_tuning(plan, runs))
        w = {sigma: choose_w(select(tuning, sigma=sigma)) for sigma in plan.sigmas}
        papers = {f"papers-seed{seed}": partial(run_papers, plan, seed) for seed in plan.seeds}
        return Study(
            plan=plan,
            w=w,
            tuning=tuning,
            thesis_runs=thesis_runs,
            answers=rows_of(thesis_runs) + _ours(plan, w, runs),
            papers=rows_of(runs.gather("Planted words", papers)),
            classifiers=_classifiers(plan, citations, runs),
            not_run=citations.missing,
        )


def _thesis(plan: Plan, runs: Runs) -> list[Result]:
    jobs = {
        f"thesis-{name}-sigma{sigma}-seed{seed}": partial(
            run_thesis, plan, sigma, seed, edges=name == "edges"
        )
        for seed, sigma, name in product(plan.seeds, plan.sigmas, ("edges", "bare"))
    }
    return runs.gather("The thesis's rows", jobs)


def _tuning(plan: Plan, runs: Runs) -> list[Result]:
    settings = [(True, w) for w in plan.candidate_w]
    jobs = {
        f"tuning-sigma{sigma}-seed{seed}": partial(run_ours, plan, sigma, seed, "conditional", settings)
        for seed, sigma in product(plan.tuning_seeds, plan.sigmas)
    }
    return rows_of(runs.gather("Choosing w", jobs))


def _ours(plan: Plan, chosen: dict[float, float], runs: Runs) -> list[Result]:
    def settings(flow: FlowKind, w: float) -> list[tuple[bool, float]]:
        # Only the default flow is drawn against w. The other's answers cost many times as much.
        curve = plan.candidate_w if flow == "conditional" else ()
        return list(product((True, False), sorted({1.0, w, 2.0, *curve})))

    jobs = {
        f"{flow}-w{w}-sigma{sigma}-seed{seed}": partial(
            run_ours, plan, sigma, seed, flow, settings(flow, w), w if flow == "conditional" else None
        )
        for flow, seed, (sigma, w) in product(FLOWS, plan.seeds, chosen.items())
    }
    return rows_of(runs.gather("Our rows", jobs))


def _classifiers(plan: Plan, citations: Citations, runs: Runs) -> list[Result]:
    jobs = {
        f"{name}-{fingerprint(graph)}-{flow}-seed{seed}": partial(run_citation, plan, name, graph, seed, flow)
        for (name, graph), flow, seed in product(citations.graphs.items(), FLOWS, plan.seeds)
    }
    return rows_of(runs.gather("Citation graphs", jobs))


def _answer_means(rows: list[Result]) -> list[Result]:
    return over_seeds(rows, "sigma", "method", "w")


@contextmanager
def _one_thread() -> Iterator[None]:
    """Use one thread. Times are the process's CPU time, which a second would fill with waiting."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
