"""`counterflow serve`."""

from pathlib import Path
from typing import Annotated

import typer

from counterflow.support.options import DEFAULT_STORE, DeviceOption, StoreOption

HostOption = Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")]
PortOption = Annotated[int | None, typer.Option(help="Default: 8000. 0 takes any free port.")]


def serve(
    store: StoreOption = DEFAULT_STORE,
    host: HostOption = None,
    port: PortOption = None,
    device: DeviceOption = "auto",
    default_model: Annotated[
        str | None, typer.Option(help="Answers requests that name no model. Default: the first published.")
    ] = None,
    whole_graph: Annotated[
        bool, typer.Option("--whole-graph", help="Answer through the slow reference view, for comparison.")
    ] = False,
    writable: Annotated[
        bool, typer.Option("--writable", help="Take changes to nodes. One server of a store may.")
    ] = False,
    letter_template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own Jinja template for POST /letter.")
    ] = None,
) -> None:
    """Serve a store's models over HTTP. Every setting is also a COUNTERFLOW_* variable."""
    from service.settings import Settings

    settings = Settings.read(
        store=store,
        host=host,
        port=port,
        device=device,
        default_model=default_model,
        whole_graph=whole_graph or None,
        writable=writable or None,
        letter_template=letter_template,
    )
    from service import server

    server.serve(settings)
