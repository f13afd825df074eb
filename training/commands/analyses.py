"""`counterflow report` and `recheck`: a bundle's answers for many nodes, with no server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from counterflow.errors import InvalidRequestError
from counterflow.render.terminal import print_result, printable
from counterflow.support.options import DEFAULT_STORE, DeviceOption, JsonOption, StoreOption
from training.commands.models import RefArgument
from training.commands.printing import plain_warnings

if TYPE_CHECKING:
    from counterflow.model import Model

ToClassOption = Annotated[
    str | None, typer.Option(metavar="CLASS", help="The class to get. Default: the desired one.")
]
RequestOption = Annotated[
    str | None,
    typer.Option(
        metavar="JSON", help="""Options of a query for every node, such as {"method": "nearest"}."""
    ),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Run on this many processes here. It needs the extra 'cluster'."),
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
_NO_PROFILE = (
    "The model has no profile, so these letters use the data's own names, without units, and may advise what "
    "nobody can do. A profile gives the wording of details and decisions, units, round steps, bounds, the "
    "direction in which each detail may move, costs, formulas and rules. Draft one with "
    "`counterflow inspect DATA --write-profile profile.toml`, and give it to `train --profile`."
)


def report(
    reference: RefArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet, .jsonl or .html file.")],
    to_class: ToClassOption = None,
    predicted: Annotated[str | None, typer.Option(metavar="CLASS", help="Only nodes predicted so.")] = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Only nodes with this label. Of labels or values: which output."),
    ] = None,
    pairs: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="For a model of pairs: a table with the columns source and target."
        ),
    ] = None,
    request: RequestOption = None,
    template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For letters: your own Jinja template.")
    ] = None,
    deadline_ms: Annotated[float | None, typer.Option(metavar="MS", help="Each answer's time limit.")] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
) -> None:
    """Write an answer for each chosen node, pair or graph: as a table, the API's replies or letters.

    If it is interrupted, the same command goes on where it stopped.
    """
    from counterflow import GraphModel, LinkModel, NodeModel

    model = open_model(store, reference, device)
    if isinstance(model, LinkModel) != (pairs is not None):
        raise InvalidRequestError(
            f"A model of pairs needs --pairs, and no other takes it. {model.ref} scores {model.subject}s."
        )
    how: dict[str, Any] = {
        "request": request,
        "deadline_ms": deadline_ms,
        "workers": workers,
        "scheduler": scheduler,
    }
    if isinstance(model, NodeModel):
        statuses = model.report(out, to_class, predicted=predicted, label=label, template=template, **how)
    elif template or (pairs and predicted):
        raise InvalidRequestError(
            f"{'--template' if template else '--predicted'} is not for a model of {model.subject}s."
        )
    elif isinstance(model, LinkModel) and pairs:
        from counterflow.analyses.table_files import read_pairs

        with plain_warnings():
            chosen = read_pairs(pairs)
        statuses = model.report(out, to_class, pairs=chosen, label=label, **how)
    else:
        statuses = cast(GraphModel, model).report(out, to_class, predicted=predicted, label=label, **how)
    tally = ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in statuses.items())
    typer.echo(printable(f"Wrote {out} from {model.ref}: {tally or f'no {model.subject} was chosen'}."))
    declared = model.profile.as_json().keys() if model.profile else set()
    if out.suffix.lower() == ".html" and declared <= {"desired", "threshold"}:
        typer.echo(_NO_PROFILE, err=True)


def recheck(
    file: Annotated[Path, typer.Argument(metavar="FILE.jsonl", help="Answers, as `report` saves them.")],
    reference: RefArgument,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Put saved answers to another version, and list those that no longer hold."""
    print_result(open_model(store, reference, device).recheck(file), as_json)


def open_model(store: Path, reference: str, device: str, *, compiled: bool = True) -> "Model":
    """Load a bundle, and say so on standard error if its data was synthetic."""
    from counterflow import opening
    from counterflow.store import Store

    bundle = Store(store).open(reference)
    if bundle.manifest.synthetic:
        typer.echo(f"{bundle.ref} was trained on synthetic data.", err=True)
    return opening.open_model(bundle, device, compiled=compiled)
