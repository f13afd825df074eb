"""Output that several commands share."""

from collections.abc import Iterable
from typing import Any

from counterflow.render.terminal import console, printable


def say(*lines: str, stderr: bool = False, style: str | None = None) -> None:
    """Print each line unwrapped, with any control characters in a user's text escaped."""
    for line in lines:
        console(stderr=stderr).print(printable(line), style=style, soft_wrap=True)


def print_warnings(warnings: Iterable[str]) -> None:
    """Print warnings on standard error, so that they never mix with JSON."""
    say(*(f"Warning: {warning}" for warning in warnings), stderr=True, style="yellow")


def print_quality(metrics: dict[str, Any]) -> None:
    """Print a node bundle's held-out scores, with its calibration and caveats."""
    from training.evaluation.quality import calibration_note, caveats, quality_table

    if not metrics:
        say("No held-out scores were measured for this model.")
        return
    console().print(quality_table(metrics).text(), soft_wrap=True)
    say(calibration_note(metrics))
    say(*caveats(metrics), style="yellow")
