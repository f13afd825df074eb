"""The service commands. Each imports its heavy libraries when it runs, so that `--help` is quick."""

import typer

app = typer.Typer()
