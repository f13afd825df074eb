"""Which of a node table's columns are features, and of which kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from counterflow.features import Feature
from counterflow.graphs.kinds import BAG_DENSITY, BAG_WIDTH, kind_of
from training.sources import lists
from training.sources.blocks import Block, fill_gaps, matrix_block
from training.sources.categories import read_categories
from training.sources.names import id_like, is_index, may_identify
from training.sources.numbers import Numbers
from training.sources.table import Table, counted, is_missing, mask, matches

MAX_CATEGORIES = 100
MAX_NAMED_CATEGORIES = 1000
"""For a column that the user names with --categorical."""
_FEW_CATEGORIES = 20
_WORDS_IN_TEXT = 4
# Excel writes TRUE and FALSE in the user's language.
TRUE = ["true", "yes", "t", "y", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"]
FALSE = ["false", "no", "f", "n", "0", "falsch", "faux", "falso", "onwaar"]
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[ -]\pL{3,9}[ -]\d{2,4})([ T].*)?$"
# The years 2000 to 2029, in days from 1900.
_SERIAL_DATES = (36_526, 47_484)
_ROUGHLY_A_NUMBER = r"^\PL*\pN\PL*([eE][+-]?\d+)?$|^[+-]?[iI]nf(inity)?$"
# A leading zero marks a postcode or the like.
_CODE = r"^\s*0\d+\s*$"


@dataclass
class ColumnReader:
    """Turns columns into blocks of features, and notes what it took each one for.

    Attributes:
        lists_nodes: Whether a column lists ids.
        kinds: For each column that was read: a feature kind, `vector`, `indices`, `links`, `text`, or
            `unused` with the reason.
    """

    table: Table
    numbers: Numbers
    warnings: list[str]
    keep_columns: bool
    lists_nodes: Callable[[str], bool]
    kinds: dict[str, str] = field(default_factory=dict)

    def read(self, named: Mapping[str, str | None]) -> list[Block]:
        """The blocks of these columns, each of the kind given or else guessed. Bags of words come last."""
        found = (
            self._guess(name)
            if kind is None
            else self._categories(name, MAX_NAMED_CATEGORIES)
            if kind == "categorical"
            else self._lists(name, kind)
            for name, kind in named.items()
        )
        blocks = self._gather_words([block for block in found if block])
        self.kinds |= {f.name: f.kind for block in blocks for f in block.features if f.name in named}
        return blocks if self.keep_columns else sorted(blocks, key=lambda block: block.features[0].word)

    def _guess(self, name: str) -> Block | None:
        # Tables with thousands of columns hold plain numbers, and would spend their time on the tests below.
        values = None if id_like(name) else self.numbers.plain(name)
        if values is not None and ((values > np.floor(values)).any() or not self._has_codes(name)):
            return self._numbers(name, values)
        if is_index(name):
            return self._unused(name, "row index")
        if not len(sample := self.table.filled(name)):
            return self._numbers(name, np.full(len(self.table), np.nan))
        if self.lists_nodes(name):
            self.kinds[name] = "links"
            return None
        if id_like(name):
            return self._unused(name, "named like an id", "Rename it, or name it with --categorical.")
        if lists.holds_numbers(self.numbers, name):
            try:
                return self._lists(name, None)
            except InvalidDataError as error:
                return self._unused(name, "lists of numbers", str(error))
        if matches(sample, _DATE).mean() > 0.5:
            return self._unused(name, "dates", "Give a year or an age as a number instead.")
        cells = self.table.text(name)
        if matches(sample, _ROUGHLY_A_NUMBER).mean() > 0.25 and not self._has_codes(name):
            values, other = self.numbers.read(name)
            if not other.any():
                return self._numbers(name, values)
            if other.sum() < np.isfinite(values).sum():
                self._report_mixture(name, cells, int(other.argmax()))
        if (flags := _flags(cells)) is not None:
            return self._numbers(name, flags)
        return self._labels(name, cells)

    def _lists(self, name: str, kind: str | None) -> Block | None:
        self.kinds[name], called, x = lists.spread(self.numbers, name, kind, self.warnings, self.keep_columns)
        return (
            matrix_block(x, called, self.table.where, self.warnings)
            if called
            else self._unused(name, "empty")
        )

    def _has_codes(self, name: str) -> bool:
        cells = self.table.columns[name]
        is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
        return (
            is_text and not self.keep_columns and bool(pc.any(pc.match_substring_regex(cells, _CODE)).as_py())
        )

    def _numbers(self, name: str, values: np.ndarray) -> Block | None:
        if (not self.keep_columns or name.startswith("unnamed ")) and (fault := _useless(name, values)):
            return self._unused(name, *fault)
        x = values[:, None].copy()
        fill_gaps(x, [name], self.table.where, self.warnings)
        if len(x) >= 10 and _SERIAL_DATES[0] <= x.min() < x.max() < _SERIAL_DATES[1]:
            self.warnings.append(
                f"Column {quote(name)} is read as numbers, but may be dates as a spreadsheet counts them. "
                "If so, name it with --ignore."
            )
        return Block((Feature(name, kind_of(x)),), x)

    def _report_mixture(self, name: str, cells: pa.ChunkedArray, row: int) -> None:
        """Grades such as 1, 2 and 3+ are categories, but a typo among measurements is an error."""
        fault = (
            f"{self.table.where(row)}: {quote(cells[row].as_py())} in column {quote(name)} is not a number"
        )
        if len(pc.unique(cells)) > min(_FEW_CATEGORIES, len(cells) / 2):
            raise InvalidDataError(
                f"{fault}, as most others are. Correct or empty it, or name the column with --categorical, "
                "--indices or --ignore."
            )
        self.warnings.append(f"{fault}, so the column is read as categories.")

    def _labels(self, name: str, cells: pa.ChunkedArray) -> Block | None:
        """A column that is not numbers: free text, categories, or something that only tells rows apart."""
        filled = cells.filter(pc.not_equal(cells, ""))
        distinct = len(pc.unique(filled))
        if distinct < len(filled) and distinct <= np.clip(len(filled) / 2, _FEW_CATEGORIES, MAX_CATEGORIES):
            return self._categories(name, MAX_CATEGORIES)
        if pc.mean(pc.count_substring_regex(self.table.filled(name), r"\S+")).as_py() >= _WORDS_IN_TEXT:
            self.kinds[name] = "text"
            return None
        return self._unused(
            name, f"{distinct:,} different values", "Name it with --text or --categorical to use it."
        )

    def _categories(self, name: str, limit: int) -> Block | None:
        if len(pc.unique(self.table.text(name))) > limit + 1:
            raise InvalidDataError(
                f"Column {quote(name)} has more than {limit:,} categories, which is the limit. "
                "Merge the rare ones, or name it with --ignore."
            )
        found = read_categories(self.table, name, self.warnings)
        if len(found.names) < 2 and self.keep_columns:
            return self._numbers(name, (found.codes == 0).astype(float))
        if len(found.names) < 2:
            return self._unused(name, "one value only" if found.names else "empty")
        codes, gaps = found.codes, found.codes < 0
        if gaps.any():
            codes = np.where(gaps, commonest := np.bincount(codes[~gaps]).argmax(), codes)
            self.warnings.append(
                f"{counted(gaps.sum(), 'missing value')} replaced by {quote(found.names[commonest])}, the "
                f"commonest, such as {quote(name)} in {self.table.where(int(gaps.argmax()))}."
            )
        rows = len(codes)
        one_hot = csr_array((np.ones(rows), codes, np.arange(rows + 1)), shape=(rows, len(found.names)))
        return Block((Feature(name, "categorical", categories=found.names),), one_hot)

    def _unused(self, name: str, reason: str, remedy: str = "") -> Block | None:
        self.kinds[name] = f"unused: {reason}"
        if reason != "row index" and not (reason == "empty" and name.startswith("unnamed ")):
            self.warnings.append(f"Column {quote(name)} is not used as a feature: {reason}. {remedy}".strip())
        return None

    def _gather_words(self, blocks: list[Block]) -> list[Block]:
        """Very many columns that are mostly zero are a bag of words that was written out in full."""
        is_word = [
            isinstance(x, np.ndarray)
            and x.shape[1] == 1
            and x.min() >= 0
            and np.count_nonzero(x) <= BAG_DENSITY * len(x)
            for _, x in blocks
        ]
        if sum(is_word) < BAG_WIDTH:
            return blocks
        if all(block.features[0].kind == "binary" for block in compress(blocks, is_word)):
            # The commonest words are not mostly zero.
            is_word = [
                x.shape[1] == 1 and features[0].kind == "binary" and isinstance(x, np.ndarray)
                for features, x in blocks
            ]
        if self.keep_columns and is_word != sorted(is_word):
            return blocks
        words = list(compress(blocks, is_word))
        x, names = np.hstack([block.x for block in words]), [block.features[0].name for block in words]
        others = [block for block, word in zip(blocks, is_word, strict=True) if not word]
        return [*others, matrix_block(csr_array(x), names, self.table.where, self.warnings)]


def _flags(cells: pa.ChunkedArray) -> np.ndarray | None:
    """1, 0 or NaN for each cell, if some say yes, some no, and the rest nothing."""
    true, false = (mask(pc.is_in(pc.utf8_lower(cells), pa.array(words))) for words in (TRUE, FALSE))
    gaps = ~true & ~false
    if not (true.any() and false.any()) or not is_missing(cells.filter(gaps)).all():
        return None
    return np.where(gaps, np.nan, true)


def _useless(name: str, values: np.ndarray) -> tuple[str, str] | None:
    """Why a column of numbers is no feature, and what to do about it."""
    if np.isnan(values).all():
        return "empty", ""
    if _counts_rows(values):
        return "numbers the rows", ""
    if may_identify(name) and kind_of(values) == "count" and 10 <= len(values) == len(np.unique(values)):
        return "looks like an id", "Rename it if it is a measurement."
    return None


def _counts_rows(values: np.ndarray) -> bool:
    """Whether these are consecutive, in any order. A short run must start at 0 or 1: it may be ages."""
    start = values.min()
    return (
        len(values) >= (10 if start in (0, 1) else 200)
        and values.max() == start + len(values) - 1
        and np.array_equal(np.sort(values), start + np.arange(len(values)))
    )
