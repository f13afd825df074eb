"""Numbers and ranges as text, for messages."""

import math


def number(value: float | str | None, *, sign: bool = False) -> str:
    """Format a feature's value, with enough digits to type it back in."""
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:+z.8g}" if sign else f"{value:z.8g}"


def span(low: float, high: float) -> str:
    """Format a range in words. One of its ends may be infinite."""
    if math.isinf(low) or math.isinf(high):
        return f"{number(low)} or more" if math.isinf(high) else f"{number(high)} or less"
    return f"{number(low)} to {number(high)}"
