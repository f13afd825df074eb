"""The `counterflow` command."""

import sys
from typing import Annotated

import typer

from counterflow.errors import CounterflowError
from counterflow.support.terminal import DEFAULT_STORE, DeviceOption, StoreOption, printable
from service import commands as service_commands
from training import commands as training_commands

app = typer.Typer(
    help="Explain graph classifiers with verified counterfactuals.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(training_commands.app)
app.add_typer(service_commands.app)


@app.command()
def demo(
    store: StoreOption = DEFAULT_STORE,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8000. 0 takes any free port.")] = None,
    device: DeviceOption = "auto",
    serve: Annotated[bool, typer.Option(help="Go on to serve the store.")] = True,
) -> None:
    """Train the built-in synthetic papers if the store lacks them, then serve."""
    from counterflow.store import Store
    from service import server
    from service.settings import Settings
    from training.commands.train import train_and_publish
    from training.pipeline import Recipe
    from training.sources import SourceOptions

    settings = Settings.read(store=store, host=host, port=port, device=device)
    if not Store(store).versions("papers"):
        train_and_publish("papers", SourceOptions(), "papers", store, Recipe(), device)
    if serve:
        server.serve(settings)


def main() -> None:
    """Run a command. An error that the user can mend is one message, not a traceback."""
    try:
        app()
    except CounterflowError as error:
        sys.exit(f"Error: {printable(str(error))}")
