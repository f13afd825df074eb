"""What the commands share: their common options, and printing that keeps users' text as text."""

import json
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress, TaskID

DEFAULT_STORE = Path("model_store")

StoreOption = Annotated[Path, typer.Option(envvar="COUNTERFLOW_STORE", help="The folder of bundles.")]
DeviceOption = Annotated[
    str, typer.Option(envvar="COUNTERFLOW_DEVICE", help="auto, cpu, cuda or cuda:N. auto prefers CUDA.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")


def console(*, stderr: bool = False) -> Console:
    """A console that reads neither markup nor emoji codes in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def quieten_libraries() -> None:
    """Hide what the dependencies say of each other, which no user can act on. For our own processes only."""
    warnings.filterwarnings("ignore", r"`torch\.jit\.script` is ")  # PyTorch Geometric calls it on import.
    warnings.filterwarnings("ignore", "'C' was deprecated")  # Older scikit-learn lacks its successor.
    warnings.filterwarnings("ignore", ".*invalid escape sequence", SyntaxWarning)  # FrEIA's docstrings.


def printable(text: str, *, lines: bool = False) -> str:
    """`text` on one line, with what would steer the terminal, or is not in its encoding, spelt out.

    Args:
        lines: Keep the line breaks, which are then the program's own and not a user's.
    """
    if lines:
        return "\n".join(map(printable, text.split("\n")))
    encoding = _encoding()
    return (
        _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
        .encode(encoding, "backslashreplace")
        .decode(encoding)
    )


def print_json(text: str) -> None:
    """JSON is UTF-8, so it is written as ASCII where the terminal or the pipe is anything else."""
    if not _encoding().lower().startswith("utf"):
        text = _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text)
    typer.echo(text)


def _encoding() -> str:
    return getattr(sys.stdout, "encoding", None) or "utf-8"


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """One bar for each stage that is reported, with its steps done and in all."""
    tasks: dict[str, TaskID] = {}
    with Progress(console=console(stderr=True)) as bars:

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=total)
            bars.update(tasks[stage], completed=done)

        yield report
