"""Telling a column of dates from one of categories."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.support.tables.table import matches

_DAY = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[ -]\pL{3,9}[ -]\d{2,4})([ T].*)?$"
# Without a letter, a point or a comma would make it a number.
_MAY_BE_MONTH = r"^\d+[-/]\d+$|^\PL{0,6}\pL{1,9}\PL{1,12}$|^\d+\PL?\pL{3,9}$"
# For cells whose words and numbers are set apart by single spaces.
_MONTH_FORMATS = (
    *(f"{month} {year}" for month in ("%b", "%B") for year in ("%Y", "%y", "%d %Y")),
    *("%Y %b", "%Y %B", "%y %b", "%Y %m", "%m %Y", "%Y m %m"),
)
_YEARS = (1900, 2100)


def holds_dates(cells: pa.ChunkedArray) -> bool:
    """Test whether most of these cells name a day, or a month or a quarter of some year."""
    if matches(cells, _DAY).mean() > 0.5:
        return True
    # Each distinct value counts once, since one of a few ranges may look like a month: 1-2000, or Nov-50.
    distinct = pc.unique(cells)
    likely = distinct.filter(matches(distinct, _MAY_BE_MONTH)).to_pylist()
    needed = 2 / 3 * len(distinct)
    return len(likely) >= needed and _count_months(likely) >= needed


def _count_months(cells: list[str]) -> int:
    spaced = pd.Series(cells).str.lower().str.findall(r"\d+|[^\W\d_]+").str.join(" ")
    # Any month will do for a quarter, and `strptime` knows only three letters of September.
    spaced = spaced.str.replace(r"\b(q [1-4]|[1-4] q|sept)\b", "sep", regex=True)
    years = (pd.to_datetime(spaced, format=form, errors="coerce").dt.year for form in _MONTH_FORMATS)
    return int(np.any([year.between(*_YEARS) for year in years], axis=0).sum())
