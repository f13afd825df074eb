"""`counterflow extend` and `counterflow forget`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from counterflow.render.terminal import print_result
from counterflow.support.options import DEFAULT_STORE, DeviceOption, JsonOption, StoreOption
from training.commands.models import RefArgument
from training.commands.printing import print_warnings
from training.commands.source_options import with_source_options

if TYPE_CHECKING:
    from training.sources import SourceOptions


@with_source_options
def extend(
    context: typer.Context,
    reference: RefArgument,
    options: "SourceOptions",
    nodes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Nodes to add. A known id updates that node.")
    ] = None,
    remove_nodes: Annotated[Path | None, typer.Option(metavar="FILE", help="Ids, one a line.")] = None,
    remove_edges: Annotated[Path | None, typer.Option(metavar="FILE", help="An edge table.")] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Ids that count up from 0 or 1 do mean the stored nodes.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Publish the next version: the same weights, on a graph with nodes and links added or removed."""
    from counterflow.store import Store
    from training.extension import extend

    # A flag that is left out means what it did at training, and not its default.
    given = {
        name: value
        for name, value in vars(options).items()
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"
    }
    result = extend(
        Store(store),
        reference,
        nodes=nodes,
        remove_nodes=remove_nodes,
        remove_edges=remove_edges,
        update=update,
        device=device,
        **given,
    )
    print_warnings(result.warnings)
    print_result(result, as_json)


def forget(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model, without a version.")],
    nodes: Annotated[Path, typer.Option(metavar="FILE", help="Ids, one a line or in a table.")],
    id_column: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="The table's ids.")] = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Erase nodes: no version of the name serves them again, and no file of the store keeps their rows."""
    from counterflow.store import Store
    from training.extension import forget

    reading: dict[str, Any] = {"id": id_column} if id_column else {}
    print_result(forget(Store(store), name, nodes=nodes, **reading), as_json)
