"""A whole reproduction, into one folder."""

import json
from collections.abc import Callable
from pathlib import Path

from training.reproduction.citation import find_citations
from training.reproduction.figures import figures
from training.reproduction.plan import Plan
from training.reproduction.runs import open_runs
from training.reproduction.study import Study, conduct
from training.reproduction.tables import markdown


def reproduce_into(out: Path, plan: Plan, data: Path | None, say: Callable[[str], None]) -> Study:
    """Do the runs that `out` lacks, then write `results.md`, `results.json` and the figures."""
    citations = find_citations(data, download=plan.download)
    with open_runs(out, plan.name, say) as runs:
        for name in citations.missing:
            say(f"{name} was not found, and will be left out.")
        study = conduct(plan, citations, runs)
        (out / "results.json").write_text(json.dumps(study.summary(), indent=2), encoding="utf-8")
        (out / "results.md").write_text(markdown(study), encoding="utf-8")
        for name, figure in figures(study):
            figure.savefig(out / f"figure-{name}", dpi=100)
    return study
