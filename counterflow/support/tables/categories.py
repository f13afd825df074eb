"""Cells that name one of a few things: classes, categories and parts of a split."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import quote
from counterflow.support.tables import limits
from counterflow.support.tables.table import Table, counted

_INTEGER = re.compile(r"(-?[0-9]{1,18})(?:\.0+|,00?)?")


@dataclass(frozen=True)
class Categories:
    """A column's distinct values, and which of them each row has.

    Attributes:
        names: Whole numbers by value, then the others alphabetically, whatever the order of the rows.
        codes: Each row's position in `names`, or -1 for an empty cell, (R,).
    """

    names: tuple[str, ...]
    codes: np.ndarray


def read_categories(
    table: Table, column: str, warnings: list[str], gaps: Sequence[str] = (), known: Sequence[str] = ()
) -> Categories:
    """Read a column as categories. Values in `gaps` are read as an empty cell.

    Spellings that differ only in case, spacing, a full stop or `.0` are one. It is called as in
    `known`, or else by the commonest.
    """
    cells = table.text(column)
    counts = pc.value_counts(cells)
    limits.check(len(counts), limits.MAX_SPELLINGS, "different values", f"Column {quote(column)}")
    tally = sorted(counts.to_pylist(), key=lambda item: (-item["counts"], item["values"].swapcase()))
    spellings = [item["values"] for item in tally]
    chosen = {_fold(name): name for name in known} | dict.fromkeys(map(_fold, gaps), "")
    meant = [chosen.setdefault(_fold(spelling), _without_point(spelling)) for spelling in spellings]
    names = tuple(sorted(set(meant) - {""}, key=_order))
    position = {name: code for code, name in enumerate(names)}
    spelt = pc.index_in(cells, pa.array(spellings, cells.type)).to_numpy()
    respelt = np.array(
        [b not in ("", _without_point(a)) for a, b in zip(spellings, meant, strict=True)], bool
    )[spelt]
    if respelt.any():
        row = int(respelt.argmax())
        warnings.append(
            f"Column {quote(column)}: {counted(respelt.sum(), 'value')} read in another spelling, such as "
            f"{quote(spellings[spelt[row]])} as {quote(meant[spelt[row]])} ({table.where(row)})."
        )
    return Categories(names, np.array([position.get(name, -1) for name in meant], np.int64)[spelt])


def positions_in(known: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Find each name among `known`, or give -1. A last -1 serves the code of a gap."""
    places = {name: place for place, name in enumerate(known)}
    return np.array([*(places.get(name, -1) for name in names), -1])


def _without_point(text: str) -> str:
    return match[1] if (match := _INTEGER.fullmatch(text)) else text


def _fold(text: str) -> str:
    return (
        _without_point(" ".join(unicodedata.normalize("NFKC", text).casefold().split())).removesuffix(".")
        or text
    )


def _order(name: str) -> tuple[float, str]:
    return int(name) if _INTEGER.fullmatch(name) else np.inf, _fold(name)
