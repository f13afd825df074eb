"""`counterflow evaluate`."""

import json
from typing import Annotated

import typer

from counterflow.errors import InvalidRequestError
from counterflow.render.terminal import printable, progress_bars
from counterflow.support.options import DEFAULT_STORE, DeviceOption, JsonOption, StoreOption
from training.commands.models import RefArgument


def evaluate(
    reference: RefArgument,
    pairs: Annotated[int, typer.Option(min=1, help="The most answers to ask of each method.")] = 100,
    w: Annotated[float | None, typer.Option(help="From 1 to 10. Default: each method's own.")] = None,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Judge a node model's classifiers, and each method's answers, on its held-out nodes."""
    if w is not None and not 1 <= w <= 10:
        raise InvalidRequestError(f"--w takes a number from 1 to 10, not {w:g}.")
    from counterflow.store import Store
    from training.evaluation import report
    from training.evaluation.quality import calibration_note, caveats
    from training.evaluation.under_test import ModelUnderTest

    tested = ModelUnderTest(Store(store).open(reference), device)
    with progress_bars() as progress:
        result = report.evaluate(tested, pairs, w, progress)
    if as_json:
        typer.echo(json.dumps(result, indent=2))
        return
    source = f"{result['source']}{' (synthetic data)' if result['synthetic'] else ''}"
    heading = f"{result['model']}, trained on {source}, answering on {result['device']}."
    metrics = result["metrics"]
    unscored = "The bundle holds no held-out nodes, so only its answers are judged."
    remarks = [calibration_note(metrics), *caveats(metrics)] if metrics else [unscored]
    notes = map(printable, (heading, *remarks))
    typer.echo("\n\n".join([*notes, *(table.text() for table in report.tables(result))]))
