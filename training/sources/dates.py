"""Recognising a column of dates, whether they are written out or counted as numbers."""

import re
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.support.tables.names import called, key
from counterflow.support.tables.table import matches

# Before a whole year, any word may be a month. `18 bis 25` and `12 pack 330` are no dates.
_DAY = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[ -]\pL{3,12}[ -](19|20)\d\d)"
_DAY += r"(,?[ T].*)?$|^\d{8}T\d{4}|^/Date\(-?\d+"
# Without a letter, a point or a comma would make it a number.
_MAY_BE_DATE = r"^\d+[-/]\d+$|^\d+\. \d+\. \d{4}|^.{0,40}(\d\PL*\pL|\pL\PL*\d).{0,40}$"
# In English, German, French, Spanish, Portuguese, Italian and Dutch, without accents. Then the quarters.
_MONTH = (
    r"(?!^(gen|set|mag|out) \d\d$)"  # These are English words too.
    r"\b(jan(uary?|uari|v|vier|eiro)?|ene(ro)?|gen(naio)?|feb(ruary?|ruari|rero|braio)?|fev(r|rier|ereiro)?"
    r"|mar(ch|s|z|zo|co)?|mrz|mrt|maart|apr(ile?)?|avr(il)?|abr(il)?|ma[iy]o?|mag(gio)?|mei|jun(e|io?|ho)?"
    r"|juin|giu(gno)?|jul(y|io?|ho)?|juil(let)?|lug(lio)?|aug(ust|ustus)?|aout|ago(sto)?|o[ck]t(ober|obre)?"
    r"|se[pt]t?(i?embr[eo]|ember)?|octubre|out(ubro)?|ott(obre)?|nov(i?embr[eo]|ember)?"
    r"|d[ei][cz](i?embr[eo]|ember)?|q [1-4]|[1-4] q|w \d\d)\b"
)
_NO_PART = r"\d\d?:\d\d.*?(?= \d{4}$|$)|(?<=\d)(st|nd|rd|th|er)\b|\b(of|de|at)\b|^[^\W\d]+,(?= \D| \d+\W+\D)"
_NO_PART += r"|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_WRITTEN = ["%b %Y", "%b %y", "%Y %b", "%y %b", "%Y %m", "%m %Y", "%Y m %m", "%Y %b %d", "%Y %m %d"]
_WRITTEN += ["%d %m %Y", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y"]
_PACKED = {"%Y%m": 6, "%Y%m%d": 8, "%d%m%Y": 8, "%m%d%Y": 8, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
_EVENT = "(created|updated|modified|opened|closed|joined|issued|published|born)"
# `updates`, `validated_users` and `paid_to_date` are no dates, and `loans_issued` need not be.
_DATE_NAME = r"^date|(?<!to)_date|(?<!candi)(?<!man)(?<!to_)date(time)?$|(?<!up)(?<!candi)(?<!man)date_"
_DATE_NAME += r"|(^|_)(dob|ts|datum|fecha|timestamp|epoch|birth|birthday)(_|$)|_(at|dt)$"
_DATE_NAME += rf"|^((last|first)_)?{_EVENT}(_utc)?$|(ed|due|paid|born)_on$"
_DATE_HINT = rf"(^|_){_EVENT}(_|$)"
_TIME_NAME = r"(?<!run)(?<!life)(?<!up)(?<!down)(?<!over)time"
_AMOUNT_NAME = r"income|salary|wage|price|cost|amount|balance|revenue|sales|total|days|zip|post_?code"
_AMOUNT_NAME += r"|(^|_)(pay|rent|debt|profit|budget|value|limit|cap|count|bytes|population|postal|plz)(_|$)"
_DAY_SECONDS = 86_400


def holds_dates(cells: pa.ChunkedArray) -> bool:
    """Test whether most of these cells name a day, or a week, a month or a quarter of some year."""
    if matches(cells, _DAY).mean() > 0.5:
        return True
    # Each distinct value counts once, since one of a few ranges may look like a month: 1-2000, or Nov-50.
    distinct = pc.unique(cells)
    likely, needed = distinct.filter(matches(distinct, _MAY_BE_DATE)), 2 / 3 * len(distinct)
    if len(likely) < needed:
        return False
    plain = pd.Series(likely.to_pylist(), dtype=object).str.lower().str.normalize("NFD")
    plain = plain.str.replace("[\u0300-\u036f]", "", regex=True).str.replace(_NO_PART, " ", regex=True)
    # Only the shape matters, so every month becomes January.
    spaced = plain.str.findall(r"\d+|[^\W\d_年月日]+").str.join(" ").str.replace(_MONTH, "jan", regex=True)
    return bool(np.any([_fits(spaced, form) for form in _WRITTEN], axis=0).sum() >= needed)


def counts_dates(name: str, values: np.ndarray) -> Literal["surely", "maybe", "no"]:
    """Say whether numbers are dates: packed as 20240131, or counted from 1970 or a spreadsheet's 1900.

    A count's size alone proves nothing, so it is sure only under a name such as `created_at`.
    """
    if not ((values >= 10_000) & np.isfinite(values)).any():
        return "no"
    named, hinted = (re.search(pattern, key(name)) for pattern in (_DATE_NAME, _DATE_HINT))
    timed = named or re.search(_TIME_NAME, key(name))
    amount = re.search(_AMOUNT_NAME, key(name)) and not (timed or hinted)
    known = np.unique(values[np.isfinite(values) & (values != 0)])
    low, high, known = known[0], known[-1], known[:: len(known) // 200 + 1]
    digits = pd.Series([f"{value:.0f}" if value.is_integer() else "" for value in known.tolist()])
    may_be_packed = len(known) >= 5 and (not amount or called(name, ("day", "month", "period")))
    for form, size in _PACKED.items() if named or hinted or may_be_packed else ():
        padded = digits.str.zfill(size)
        if (padded.str.len() == size).mean() >= 0.9 and _fits(padded, form).mean() >= 0.9:
            return "surely"
    if amount:
        return "no"
    # Seconds to nanoseconds from 1980 to 2039, or from 2001 without a name. Days from 1927, or from 2000.
    first = 3e8 if timed or hinted else 1e9
    epoch = any(first <= low / unit and high / unit < 2.2e9 for unit in (1, 1e3, 1e6, 1e9))
    serial = low >= 10_000 and high < 55_000 if named or hinted else low >= 36_526 and high < 47_484
    if (serial and named) or (epoch and (timed or (len(known) >= 5 and not (known % _DAY_SECONDS).any()))):
        return "surely"
    return "maybe" if len(known) >= 10 and (epoch or (serial and (known % 10).any())) else "no"


def _fits(cells: pd.Series, form: str) -> np.ndarray:
    return pd.to_datetime(cells, format=form, errors="coerce").dt.year.between(1900, 2100).to_numpy()
