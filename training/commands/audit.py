"""`counterflow audit`."""

from pathlib import Path
from typing import Annotated

import typer

from counterflow.audits import MAX_AUDITED, read_bands
from counterflow.errors import InvalidRequestError
from counterflow.render.terminal import print_result
from counterflow.support.options import DEFAULT_STORE, DeviceOption, JsonOption, StoreOption
from training.commands.analyses import (
    RequestOption,
    SchedulerOption,
    ToClassOption,
    WorkersOption,
    open_model,
)
from training.commands.models import RefArgument
from training.commands.printing import plain_warnings


def audit(
    reference: RefArgument,
    by: Annotated[
        str, typer.Option(metavar="FEATURE", help="What the groups differ in. A,B gives their intersections.")
    ],
    to_class: ToClassOption = None,
    bands: Annotated[str | None, typer.Option(metavar="25,40,60", help="Where to cut a number.")] = None,
    groups: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of node ids, with columns that --by may name."),
    ] = None,
    request: RequestOption = None,
    max_nodes: Annotated[int, typer.Option(min=1, help="A larger graph is sampled.")] = MAX_AUDITED,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page.")] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Compare groups by who is refused, who has recourse, and at what effort."""
    from counterflow.node_model import NodeModel

    if not isinstance(model := open_model(store, reference, device), NodeModel):
        raise InvalidRequestError(f"An audit compares groups of nodes. {model.takes()}")
    with plain_warnings():
        result = model.audit(
            by,
            to_class,
            bands=read_bands(bands),
            groups=groups,
            request=request,
            max_nodes=max_nodes,
            out=out,
            workers=workers,
            scheduler=scheduler,
        )
    print_result(result, as_json, result.worded(model.profile))
