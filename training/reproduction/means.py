"""Rows of single seeds, averaged."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev
from typing import Any

from training.reproduction.runs import Result


def rows_of(results: Iterable[Result]) -> list[Result]:
    return [row for result in results for row in result["rows"]]


def select(rows: Iterable[Result], **wanted: Any) -> list[Result]:
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def over_seeds(rows: Iterable[Result], *keys: str) -> list[Result]:
    """Group rows by `keys`, and give the total of `pairs` and each other number's mean and `sd`."""
    groups: dict[tuple[Any, ...], list[Result]] = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(key) for key in keys)].append(row)
    return [dict(zip(keys, values, strict=True)) | _mean(group, keys) for values, group in groups.items()]


def _mean(rows: Sequence[Result], keys: Sequence[str]) -> Result:
    columns: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            if isinstance(value, int | float) and name not in (*keys, "seed"):
                columns[name].append(value)
    total = {"pairs": sum(columns.pop("pairs"))} if "pairs" in columns else {}
    return {
        **total,
        **{name: fmean(values) for name, values in columns.items()},
        "sd": {name: stdev(values) for name, values in columns.items() if len(values) > 1},
    }
