"""The `counterflow` command."""

import sys

import typer

from counterflow.errors import CounterflowError
from counterflow.terminal import printable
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


def main() -> None:
    """Run a command. An error that the user can mend is one message, not a traceback."""
    try:
        app()
    except CounterflowError as error:
        sys.exit(f"Error: {printable(str(error))}")
