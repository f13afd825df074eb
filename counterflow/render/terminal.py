"""Terminal output: text, tables and progress bars. Control characters in users' text are escaped."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import StringIO

import typer
from pydantic import BaseModel
from rich.console import Console
from rich.progress import Progress as Bars
from rich.progress import TaskID
from rich.table import Table

Progress = Callable[[str, int, int], None]
"""A function that is told the progress of a stage of work: its name, its steps done, and their total."""

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")


def console(*, stderr: bool = False) -> Console:
    """Return a Rich console that interprets neither markup nor emoji codes."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str, *, lines: bool = False) -> str:
    """Escape control and unencodable characters. `lines` keeps line breaks: use it for our own text only."""
    if lines:
        return "\n".join(map(printable, text.split("\n")))
    encoding = _encoding()
    return (
        _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
        .encode(encoding, "backslashreplace")
        .decode(encoding)
    )


def print_result(result: BaseModel, as_json: bool, text: str | None = None) -> None:
    """Print a result as `text`, by default its own, or as JSON: in ASCII unless stdout takes Unicode."""
    if as_json:
        text = result.model_dump_json(indent=2)
        if not _encoding().lower().startswith("utf"):
            text = _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text)
    typer.echo(text or result)


def _encoding() -> str:
    return (sys.stdout and sys.stdout.encoding) or "utf-8"


def no_progress(stage: str, done: int, total: int) -> None:
    """Report nothing."""


@contextmanager
def progress_bars(progress: bool | Progress = True) -> Iterator[Progress]:
    """Yield a callback that shows a bar for each stage. False gives a silent one, and a function itself."""
    if progress is not True:
        yield progress or no_progress
        return
    tasks: dict[str, TaskID] = {}
    with Bars(console=console(stderr=True)) as bars:

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done)

        yield report


def as_text(*parts: str | Sequence[Sequence[str]]) -> str:
    """Join lines and tables into plain text. A table's first row is its heading."""
    return "\n".join(printable(part) if isinstance(part, str) else _table(part) for part in parts if part)


def _table(rows: Sequence[Sequence[str]]) -> str:
    table = Table(box=None)
    for place, heading in enumerate(rows[0]):
        table.add_column(printable(heading), justify="right" if place else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    text = StringIO()
    Console(file=text, width=120, markup=False, emoji=False, color_system=None, force_jupyter=False).print(
        table
    )
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
