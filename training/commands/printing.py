"""Output that several commands share."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from counterflow.render.terminal import console, printable


def say(*lines: str, stderr: bool = False, style: str | None = None) -> None:
    """Print each line unwrapped, with any control characters in a user's text escaped."""
    for line in lines:
        console(stderr=stderr).print(printable(line), style=style, soft_wrap=True)


def print_warnings(messages: Iterable[str]) -> None:
    """Print warnings on standard error, so that they never mix with JSON."""
    say(*(f"Warning: {warning}" for warning in messages), stderr=True, style="yellow")


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print Python's warnings as the commands' own, without a file and a line of code."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_warnings([str(message)])
        yield


def print_quality(metrics: dict[str, Any]) -> None:
    """Print a node bundle's held-out scores, with its calibration and caveats."""
    from training.evaluation.quality import calibration_note, caveats, quality_table

    if not metrics:
        say("No held-out scores were measured for this model.")
        return
    console().print(quality_table(metrics).text(), soft_wrap=True)
    say(calibration_note(metrics))
    say(*caveats(metrics), style="yellow")
