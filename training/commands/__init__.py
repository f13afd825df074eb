"""The training commands. Each imports its heavy libraries when it runs, so that `--help` is quick."""

import typer

from training.commands import (
    adopt,
    dynamic,
    evaluate,
    explain,
    extend,
    inspect,
    living,
    models,
    reproduce,
    train,
)

app = typer.Typer()
app.command()(train.train)
app.command()(adopt.adopt)
app.command()(inspect.inspect)
app.command()(explain.explain)
app.command()(extend.extend)
app.command()(living.report)
app.command()(living.recheck)
app.command()(living.audit)
app.command()(evaluate.evaluate)
app.command()(reproduce.reproduce)
app.add_typer(models.app, name="models")
app.add_typer(dynamic.app, name="dynamic")
