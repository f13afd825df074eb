"""Table 5.2 of the thesis, which states σ = 0.5 and calls `found` accuracy, and the `w` that matches it."""

from collections.abc import Sequence

from training.reproduction.ours import method_name
from training.reproduction.runs import Result

_METRICS = ("tp", "fp", "magnitude", "irrelevant", "found")
_ROWS = {
    ("ECINN", 1.0): (0.165, 0.000037, 0.22, 0.07, 1.0),
    ("ECINN", 2.0): (0.437, 0.00025, 0.44, 0.14, 1.0),
    ("Wachter (DC)", None): (0.9999, 0.259, 24.2, 23.35, 0.22),
    ("Wachter (DC, no edges)", None): (0.3, 0.122, 0.75, 0.7, 1.0),
    ("Wachter (GC)", None): (0.109, 0.079, 0.63, 0.625, 0.675),
    ("Wachter (GC, no edges)", None): (0.109, 0.04, 0.58, 0.55, 1.0),
}

PUBLISHED: dict[tuple[str, float | None], dict[str, float]] = {
    row: dict(zip(_METRICS, values, strict=True)) for row, values in _ROWS.items()
}
"""By method and `w`."""

FOCUSED = method_name("conditional", focus=True)
CONVINCING = PUBLISHED["ECINN", 2.0]


def choose_w(answers: Sequence[Result]) -> float:
    """Choose the largest `w` that changes a node no more than the thesis does. It needs no ground truth."""
    allowed = [row["w"] for row in answers if row["magnitude"] <= CONVINCING["magnitude"]]
    return max(allowed, default=min(row["w"] for row in answers))
