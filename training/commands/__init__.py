"""The training commands. Each imports its heavy libraries when it runs, so that `--help` is quick."""

import typer

from training.commands import (
    adopt,
    analyses,
    audit,
    dynamic,
    evaluate,
    explain,
    extend,
    inspect,
    models,
    reproduce,
    train,
    versions,
)

app = typer.Typer()
app.command()(train.train)
app.command()(versions.retrain)
app.command()(adopt.adopt)
app.command()(inspect.inspect)
app.command()(explain.explain)
app.command()(extend.extend)
app.command()(extend.forget)
app.command()(analyses.report)
app.command()(analyses.recheck)
app.command()(audit.audit)
app.command()(evaluate.evaluate)
app.command()(reproduce.reproduce)
models.app.command()(versions.revise)
app.add_typer(models.app, name="models")
app.add_typer(dynamic.app, name="dynamic")
