"""The service commands. Each imports its heavy libraries when it runs, so that `--help` is quick."""

import typer

from service.commands.loadtest import loadtest
from service.commands.serve import serve

app = typer.Typer()
app.command()(serve)
app.command()(loadtest)
