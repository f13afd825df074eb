"""Guessing which of a node table's columns are features, and of which kind."""

from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from counterflow.features import EMPTY
from counterflow.graphs.kinds import BAG_DENSITY, BAG_WIDTH, kind_of
from counterflow.support.tables.ids import CODE
from counterflow.support.tables.names import id_like, is_index, key, listed, may_identify
from counterflow.support.tables.numbers import looks_numeric, read_flags
from counterflow.support.tables.table import as_text, is_missing, is_text, matches
from training.sources import lists
from training.sources.blocks import Block, RawBlock, as_features, joined_missing
from training.sources.dates import counts_dates, holds_dates
from training.sources.neighbours import lists_nodes
from training.sources.reader import NodeReader
from training.sources.schema import LISTS
from training.sources.words import is_free_text

MAX_CATEGORIES = 100
MAX_NAMED_CATEGORIES = 1000
"""For a column that the user names with --categorical."""
_FEW_CATEGORIES = 20
_EMPTY_SHARE = 0.05
"""In a column of one value, fewer empty cells than this may be mere gaps."""
_NUMERIC = "Name it with --numeric if it is a measurement."


def infer_features(reader: NodeReader, ids: pa.ChunkedArray) -> list[Block]:
    """Give every column a role in `reader.roles`, and return the features. Bags of words come last."""
    roles, options, warnings = reader.roles, reader.options, reader.warnings
    words_elsewhere = bool(reader.columns_with("text") or reader.parts.matrix)
    # A title may be text as well, but a name or a caption is only shown.
    if reader.title and (words_elsewhere or key(reader.title) != "title"):
        roles.setdefault(reader.title, "title")
    guessed = reader.columns_with(None)
    blocks = _Guesser(reader, ids).features()
    for name in (name for name in guessed if roles[name] == "links"):
        if not reader.parts.links:
            warnings.append(f"Column {quote(name)} lists ids, and is read as links. --ignore leaves it out.")
            continue
        roles[name] = "unused: lists of ids"
        if name not in (options.edge_source, options.edge_target):
            warnings.append(f"Column {quote(name)} lists ids, and is not used. --links adds them as links.")
    text = [name for name in guessed if roles[name] == "text"]
    if not words_elsewhere:
        reader.use_as_text(text)
    elif text:
        roles |= dict.fromkeys(text, "unused: free text")
        warnings.append(f"Free text in {listed(text)} is not used. Name it with --text to use its words.")
    return blocks


class _Guesser:
    """Guesses each column's kind, has the reader read it as that, and drops the columns that say nothing."""

    def __init__(self, reader: NodeReader, ids: pa.ChunkedArray) -> None:
        self.reader, self.ids, self.keep_columns = reader, ids, reader.options.keep_columns
        self.table, self.numbers, self.roles = reader.table, reader.numbers, reader.roles
        self.warnings = reader.warnings

    def features(self) -> list[Block]:
        columns = set(ordered := self.reader.columns_with(None, "categorical", "numeric", *LISTS))
        blocks = self._gather_words([block for block in map(self._block, ordered) if block])
        self.roles |= {f.name: f.kind for block in blocks for f in block.features if f.name in columns}
        return blocks if self.keep_columns else sorted(blocks, key=lambda block: block.features[0].word)

    def _block(self, name: str) -> Block | None:
        if (kind := self.roles.get(name)) is None:
            return self._guess(name)
        if kind == "numeric":
            return as_features(self.reader.read(name, "continuous"), self.warnings)
        return self._categories(name) if kind == "categorical" else self._lists(name, kind)

    def _guess(self, name: str) -> Block | None:
        # Tables with thousands of columns hold plain numbers, and would spend their time on the tests below.
        values = None if id_like(name) else self.numbers.plain(name)
        if values is not None and (
            (values > np.floor(values)).any()
            or not self._has_codes(name)
            or counts_dates(name, values) == "surely"
        ):
            return self._plain_numbers(name, values)
        if is_index(name):
            return self._unused(name, "row index")
        if not len(sample := self.table.filled(name)):
            return self._numbers(RawBlock([name], np.full((len(self.table), 1), np.nan), self.table.where))
        if lists_nodes(self.numbers, name, self.ids, has_edges=bool(self.reader.parts.links)):
            self.roles[name] = "links"
            return None
        if id_like(name):
            return self._unused(
                name, "named like an id", "Name it with --numeric or --categorical to use it."
            )
        if lists.holds_numbers(self.numbers, name):
            try:
                return self._lists(name, None)
            except InvalidDataError as error:
                return self._unused(name, "lists of numbers", str(error))
        if holds_dates(sample):
            return self._unused(name, "dates", "Give a year or an age as a number instead.")
        if looks_numeric(sample).mean() > 0.25 and not self._has_codes(name):
            values, other = self.numbers.read(name)
            if not other.any():
                return self._numbers(self.reader.read(name, "continuous"))
            if other.sum() < np.isfinite(values).sum():
                self._report_mixture(name, other)
        if self._is_filled_or_empty(name) and not (read_flags(sample) == 1).all():
            return self._categories(name)
        if _holds_flags(self.table.text(name), name in self.reader.zero_if_empty):
            return self._numbers(self.reader.read(name, "binary"))
        return self._strings(name)

    def _plain_numbers(self, name: str, values: np.ndarray) -> Block | None:
        """Read numbers that have no unit or grouping, and so may be dates or ticks."""
        dates = "no" if self.keep_columns else counts_dates(name, values)
        if dates == "surely":
            return self._unused(name, "dates", f"Give a year or an age instead. {_NUMERIC}")
        if dates == "maybe" and not _useless(name, values):
            raise InvalidDataError(
                f"{self.table.first_cell(name, values > 0)} may be a date, counted as a spreadsheet or Unix "
                "does. Name the column with --ignore if it is, or else with --numeric."
            )
        if 0 < (values == 1).sum() == (~np.isnan(values)).sum() < len(values):
            self._is_filled_or_empty(name)
        return self._numbers(self.reader.read(name, "continuous"))

    def _is_filled_or_empty(self, name: str) -> bool:
        """Whether a column has only one value and empty cells. If so, they are read as its other value."""
        cells = self.table.text(name)
        cells = pc.if_else(read_flags(cells) == 1, "yes", pc.utf8_lower(cells))
        found = len(pc.unique(cells)) == 2 and _EMPTY_SHARE <= matches(cells, "^$").mean() < 1
        if found and name not in self.reader.zero_if_empty:
            self.reader.zero_if_empty[name] = ""
            self.warnings.append(
                f"Column {quote(name)} has one value or none, so empty is read as its second value."
            )
        return found

    def _lists(self, name: str, kind: str | None) -> Block | None:
        block = self.reader.read(name, kind)
        self.roles[name] = "vector" if isinstance(block.x, np.ndarray) else "indices"
        return as_features(block, self.warnings) if block.names else self._unused(name, "empty")

    def _has_codes(self, name: str) -> bool:
        cells = self.table.columns[name]
        may_have = is_text(cells) and not self.keep_columns
        return may_have and bool(pc.any(pc.match_substring_regex(cells, CODE)).as_py())

    def _numbers(self, column: RawBlock) -> Block | None:
        (name,), values = column.names, column.x[:, 0]
        if (not self.keep_columns or name.startswith("unnamed ")) and (fault := _useless(name, values)):
            return self._unused(name, *fault)
        # An export that never writes 0 may leave it out.
        return self._features(column, (values > 0).any() and not (values <= 0).any())

    def _features(self, column: RawBlock, may_be_none: bool | np.bool_) -> Block:
        block = as_features(column, self.warnings)
        if may_be_none and block.missing is not None:
            self.warnings[-1] += " If an empty cell means 0 or none, name the column with --zero-if-empty."
        return block

    def _report_mixture(self, name: str, other: np.ndarray) -> None:
        """Warn of grades such as 1, 2 and 3+, which are categories. Refuse a typo among measurements."""
        fault = f"{self.table.first_cell(name, other)} is not a number"
        if len(pc.unique(self.table.text(name))) > min(_FEW_CATEGORIES, len(self.table) / 2):
            raise InvalidDataError(
                f"{fault}, as most others are. Correct or empty it, or name the column with --categorical, "
                "--indices or --ignore."
            )
        self.warnings.append(f"{fault}, so the column is read as categories.")

    def _strings(self, name: str) -> Block | None:
        """Take a column that is not numbers for categories, free text, or names that tell rows apart."""
        cells = self.table.text(name)
        filled = cells.filter(pc.not_equal(cells, ""))
        distinct = len(pc.unique(filled))
        if distinct < len(filled) and distinct <= np.clip(len(filled) / 2, _FEW_CATEGORIES, MAX_CATEGORIES):
            return self._categories(name)
        if is_free_text(self.table, name):
            self.roles[name] = "text"
            return None
        return self._unused(
            name, f"{distinct:,} different values", "Name it with --text or --categorical to use it."
        )

    def _categories(self, name: str) -> Block | None:
        if len(pc.unique(self.table.text(name))) > MAX_NAMED_CATEGORIES + 1:
            raise InvalidDataError(
                f"Column {quote(name)} has more than {MAX_NAMED_CATEGORIES:,} categories, which is the "
                "limit. Merge the rare ones, or name it with --ignore."
            )
        block = self.reader.read(name, "categorical")
        if self.keep_columns and len(values := set(block.categories) - {EMPTY}) <= 1:
            # A user's model has one column for it: whether the cell is filled, unless it says no.
            value = "".join(values)
            self.reader.zero_if_empty[name] = "" if read_flags(as_text([value]))[0] == 0 else value
            return self._numbers(self.reader.read(name, "binary"))
        if len(block.categories) > 1:
            return self._features(block, may_be_none=True)
        return self._unused(name, "one value only" if block.categories else "empty")

    def _unused(self, name: str, reason: str, remedy: str = "") -> Block | None:
        self.roles[name] = f"unused: {reason}"
        if reason != "row index" and not (reason == "empty" and name.startswith("unnamed ")):
            self.warnings.append(f"Column {quote(name)} is not used as a feature: {reason}. {remedy}".strip())
        return None

    def _gather_words(self, blocks: list[Block]) -> list[Block]:
        """Join very many columns that are mostly zero: they are a bag of words, written out in full."""
        is_word = [
            isinstance(x, np.ndarray)
            and x.shape[1] == 1
            and x.min() >= 0
            and np.count_nonzero(x) <= BAG_DENSITY * len(x)
            for _, x, _ in blocks
        ]
        if sum(is_word) < BAG_WIDTH:
            return blocks
        if all(block.features[0].kind == "binary" for block in compress(blocks, is_word)):
            # The commonest words are not mostly zero.
            is_word = [
                x.shape[1] == 1 and features[0].kind == "binary" and isinstance(x, np.ndarray)
                for features, x, _ in blocks
            ]
        if self.keep_columns and is_word != sorted(is_word):
            return blocks
        words = list(compress(blocks, is_word))
        x, names = np.hstack([block.x for block in words]), [block.features[0].name for block in words]
        others = [block for block, word in zip(blocks, is_word, strict=True) if not word]
        bag = as_features(RawBlock.of(csr_array(x), names, self.table.where), self.warnings)
        return [*others, bag._replace(missing=joined_missing(words))]


def _holds_flags(cells: pa.ChunkedArray, empty_is_no: bool) -> bool:
    """Whether some cells say yes, some no, and the rest nothing."""
    flags = read_flags(cells)
    both = (flags == 1).any() and (empty_is_no or (flags == 0).any())
    return bool(both and is_missing(cells.filter(np.isnan(flags))).all())


def _useless(name: str, values: np.ndarray) -> tuple[str, str] | None:
    """Say why a column of numbers is no feature, and what to do about it."""
    if np.isnan(values).all():
        return "empty", ""
    if _counts_rows(values):
        return "numbers the rows", _NUMERIC
    if may_identify(name) and kind_of(values) == "count" and 10 <= len(values) == len(np.unique(values)):
        return "looks like an id", _NUMERIC
    return None


def _counts_rows(values: np.ndarray) -> bool:
    """Whether these are consecutive, in any order. A short run must start at 0 or 1: it may be ages."""
    start = values.min()
    return (
        len(values) >= (10 if start in (0, 1) else 200)
        and values.max() == start + len(values) - 1
        and np.array_equal(np.sort(values), start + np.arange(len(values)))
    )
