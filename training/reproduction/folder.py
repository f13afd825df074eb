"""A whole reproduction, into one folder."""

import json
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from counterflow.errors import InvalidDataError
from training.reproduction.citation import find_citations
from training.reproduction.figures import figures
from training.reproduction.plan import Plan
from training.reproduction.runs import Runs
from training.reproduction.study import Study, conduct
from training.reproduction.tables import markdown


def reproduce_into(out: Path, plan: Plan, data: Path | None, say: Callable[[str], None]) -> Study:
    """Do the runs that `out` lacks, then write `results.md`, `results.json` and the figures."""
    runs = Runs(out / "runs" / f"{plan.name}-{version('counterflow')}", say)
    citations = find_citations(data, download=plan.download)
    try:
        runs.folder.mkdir(parents=True, exist_ok=True)
        say(f"Finished runs are kept in {runs.folder}. After an interruption, give the same command again.")
        for name in citations.missing:
            say(f"{name} was not found, and will be left out.")
        study = conduct(plan, citations, runs)
        (out / "results.json").write_text(json.dumps(study.summary(), indent=2), encoding="utf-8")
        (out / "results.md").write_text(markdown(study), encoding="utf-8")
        for name, figure in figures(study):
            figure.savefig(out / f"figure-{name}", dpi=100)
    except OSError as error:
        path = error.filename or out
        raise InvalidDataError(f"Cannot write to {path}: {error.strerror}. Choose another --out.") from error
    return study
