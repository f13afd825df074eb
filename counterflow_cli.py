"""The `counterflow` command."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

from counterflow.errors import CounterflowError, OwnModelError
from counterflow.render.terminal import print_result, printable
from counterflow.support.options import (
    DEFAULT_STORE,
    DEMO,
    DeviceOption,
    JsonOption,
    StoreOption,
    quieten_libraries,
)
from service import commands as service_commands
from service.commands.serve import HostOption, PortOption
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
    host: HostOption = None,
    port: PortOption = None,
    device: DeviceOption = "auto",
    serve: Annotated[bool, typer.Option(help="Go on to serve the store.")] = True,
) -> None:
    """Train the built-in synthetic papers if the store lacks them, then serve."""
    from counterflow.fast.cpu.compiler import COMPILER

    if serve:  # While the libraries load and the model trains.
        COMPILER.fill_cache()
    from counterflow.profile import Profile
    from counterflow.store import Store
    from service import server
    from service.settings import Settings
    from training.commands.train import train_and_publish
    from training.pipeline import Recipe
    from training.sources import SourceOptions

    settings = Settings.read(store=store, host=host, port=port, device=device)
    if not Store(store).versions(DEMO):
        train_and_publish(
            "papers", SourceOptions(), DEMO, store, Recipe(profile=Profile(desired="accept")), device
        )
    if serve:
        server.serve(settings)


@app.command()
def selftest(device: DeviceOption = "auto", as_json: JsonOption = False) -> None:
    """Check this machine: train, serve, compare with the CPU, reload and time, all on synthetic graphs."""
    from service.selftest.run import Trainers, run
    from training import dynamic
    from training.pipeline import Recipe, train

    small = {"reading": dynamic.Reading(snapshots=1, graphs=40), "recipe": dynamic.Recipe(steps=30)}
    trainers = Trainers(
        node=lambda graph, flow, on: train(graph, Recipe(flow=flow, epochs=15), device=on),  # type: ignore[arg-type]
        dynamic=lambda store, name, on: dynamic.train("tree-cycles", name, store, device=on, **small),  # type: ignore[arg-type]
    )
    report = run(device, trainers, lambda name: typer.echo(f"Checking: {name}", err=True))
    print_result(report, as_json)
    raise typer.Exit(0 if report.ok else 1)


def main() -> None:
    """Run a command. An error that the user can mend is one message, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal has every character.
        sys.stdout.reconfigure(errors="backslashreplace")
    quieten_libraries()
    # The libraries make half a million lasting objects. Walking them as often as usual slows the imports.
    gc.set_threshold(50_000)
    # OpenMP's threads spin between operations. On a busy machine that takes the core from the thread that
    # they wait for, and training is many times slower. It reads this once, when PyTorch is imported.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    try:
        app()
    except CounterflowError as error:
        sys.exit(f"Error: {printable(str(error), lines=isinstance(error, OwnModelError))}")
    except OSError as error:  # Such as a full disk, under any command.
        sys.exit(f"Error: {printable(str(error))}.")
