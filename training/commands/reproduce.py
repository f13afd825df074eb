"""`counterflow reproduce`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from counterflow.render.terminal import printable


def reproduce(
    out: Annotated[Path, typer.Option(help="The folder for tables, figures and finished runs.")] = Path(
        "reproduction"
    ),
    data: Annotated[
        Path | None,
        typer.Option(help="A folder with Cora, CiteSeer or PubMed in it. Default: download them."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Seconds, and no download: a check for CI.")] = False,
) -> None:
    """Rerun the experiments of Ohly's thesis beside this project's methods. It resumes where it stopped."""
    from training.reproduction import tables
    from training.reproduction.citation import find_citations
    from training.reproduction.figures import figures
    from training.reproduction.plan import FULL, QUICK
    from training.reproduction.runs import open_runs
    from training.reproduction.study import conduct

    plan, say = QUICK if quick else FULL, partial(typer.echo, err=True)
    citations = find_citations(data, download=plan.download)
    with open_runs(out, plan.name, say) as runs:
        for name in citations.missing:
            say(f"{name} was not found, and will be left out.")
        study = conduct(plan, citations, runs)
        (out / "results.json").write_text(json.dumps(study.summary(), indent=2), encoding="utf-8")
        (out / "results.md").write_text(tables.markdown(study), encoding="utf-8")
        for name, figure in figures(study):
            figure.savefig(out / f"figure-{name}", dpi=100)
    lines = [*tables.notes(study), "", tables.headline(study).text(), "", f"Tables and figures: {out}"]
    typer.echo(printable("\n".join(lines), lines=True))
