"""What the commands share: their common options, and printing that keeps users' text as text."""

import re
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

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def console(*, stderr: bool = False) -> Console:
    """A console that reads neither markup nor emoji codes in what it prints."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """`text` with the characters that would steer a terminal spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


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
