"""`counterflow reproduce`."""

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
    from training.reproduction.folder import reproduce_into
    from training.reproduction.plan import FULL, QUICK

    study = reproduce_into(out, QUICK if quick else FULL, data, partial(typer.echo, err=True))
    lines = [*tables.notes(study), "", tables.headline(study).text(), "", f"Tables and figures: {out}"]
    typer.echo(printable("\n".join(lines), lines=True))
