"""Results as plain text, for `print`."""

import math
from collections.abc import Sequence
from io import StringIO

from rich.console import Console
from rich.table import Table

from counterflow.support.terminal import printable


def number(value: float | str | None, *, sign: bool = False) -> str:
    """A feature's value, with enough digits to type it back in."""
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:+z.8g}" if sign else f"{value:z.8g}"


def span(low: float, high: float) -> str:
    """A range in words. One of its ends may be infinite."""
    if math.isinf(low) or math.isinf(high):
        return f"{number(low)} or more" if math.isinf(high) else f"{number(high)} or less"
    return f"{number(low)} to {number(high)}"


def as_text(*parts: str | Sequence[Sequence[str]]) -> str:
    """Single lines, and tables whose first row is their heading."""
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
