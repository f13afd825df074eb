"""Placing the values read from new rows in a bundle's own feature columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from counterflow.engine.drafts import DraftReader
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidDataError, quote
from counterflow.features import WORD_PREFIX, first_columns
from counterflow.graphs.changes import Cells
from counterflow.graphs.formulas import formula_order
from counterflow.graphs.matrices import Matrix, dense
from counterflow.graphs.missing import missing_of
from counterflow.graphs.rules import broken
from counterflow.models.parts import BundleParts
from counterflow.profile import NO_PROFILE
from counterflow.support.display import number, span
from counterflow.support.tables import limits, names
from counterflow.support.tables.categories import positions_in
from counterflow.support.tables.files import suffix
from counterflow.support.tables.table import counted, is_missing
from training.extension.declared import with_formulas, without_codes
from training.extension.summary import LISTED, Notes, unused
from training.sources.blocks import RawBlock, fill_gaps
from training.sources.reader import NodeReader
from training.sources.schema import FEATURE_KINDS, LISTS, Schema
from training.sources.words import find_words

_SAMPLED_TEXTS = 500


class _Placed(NamedTuple):
    """Some of the bundle's columns, the rows' values in them, and any that are missing, (R, len(columns))."""

    columns: np.ndarray
    values: Matrix
    missing: Matrix | None = None


class FeatureMatrix:
    """Builds the features of R rows, (R, D), by matching what the reader gives to the model's by name.

    Args:
        positions: Each row's node, or -1 for a new one, (R,).
    """

    def __init__(
        self, reader: NodeReader, schema: Schema, parts: BundleParts, positions: np.ndarray, notes: Notes
    ) -> None:
        self._reader, self._schema, self._parts, self._notes = reader, schema, parts, notes
        self._table, self._graph, self._vocabulary = reader.table, parts.graph, Vocabulary(parts)
        self._known, self._stored = positions >= 0, parts.graph.x[positions.clip(0)]
        self._first = first_columns(parts.graph.features)
        self._owners = [feature for feature in parts.graph.features for _ in range(feature.width)]
        self._places = np.repeat(
            np.arange(len(parts.graph.features)), [f.width for f in parts.graph.features]
        )
        self._was_missing = missing_of(parts.graph)[positions.clip(0)]
        self._profile = parts.guidance.profile or NO_PROFILE
        self._formulas = formula_order(self._profile)
        self._unplaced = {feature.name: feature for feature in parts.graph.features}

    def build(self, ids: Sequence[str], texts: Sequence[str] | None) -> Cells:
        given = [*map(self._from_column, self._reader.columns_with(*FEATURE_KINDS)), *self._from_file(ids)]
        pieces = [piece for piece in given if not isinstance(piece.values, np.ndarray)]
        if with_gaps := [piece for piece in given if isinstance(piece.values, np.ndarray)]:
            pieces.append(self._filled(with_gaps))
        if texts is not None:
            pieces.append(self._from_texts(texts))
        if absent := [name for name in self._formulas if name in self._unplaced]:
            pieces.append(_Placed(self._claim(absent), np.full((len(ids), len(absent)), np.nan)))
        if self._unplaced:
            pieces.append(self._unchanged(ids))
        cells = without_codes(self._joined(pieces), self._parts, self._profile)
        stored = Cells(self._stored, self._was_missing)
        x, missing = with_formulas(cells, stored, ~self._known, self._parts, self._profile)
        self._check(x, missing)
        return Cells(x.astype(self._stored.dtype), missing)

    def _joined(self, pieces: Sequence[_Placed]) -> Cells:
        """Put pieces that cover every column into the bundle's order."""
        order = np.concatenate([piece.columns for piece in pieces]).argsort()
        x: Matrix
        if isinstance(self._stored, np.ndarray):
            x = np.hstack([dense(piece.values) for piece in pieces])[:, order]
        else:
            x = hstack([csr_array(piece.values) for piece in pieces], format="csr")[:, order].sorted_indices()
        masks = [
            csr_array(values.shape if blank is None else blank, dtype=bool) for _, values, blank in pieces
        ]
        return Cells(x, hstack(masks, format="csr")[:, order[list(self._first.values())]])

    def _claim(self, features: Sequence[str]) -> np.ndarray:
        """Return these features' columns, and mark them as placed."""
        spans = (self._first[name] + np.arange(self._unplaced.pop(name).width) for name in features)
        return np.concatenate([np.empty(0, np.int64), *spans])

    def _outside_table(self) -> list[str]:
        """List the unplaced features that are not known to come from a column of the node table."""
        columns = self._schema.columns_with(*FEATURE_KINDS)
        inside = {name for column in columns for name in self._schema.list_features.get(column, [column])}
        return [name for name, f in self._unplaced.items() if name not in inside and not f.categories]

    def _from_column(self, name: str) -> _Placed:
        """Place one column of the table, with NaN for a gap. An unknown category is a gap."""
        block = self._reader.read(name, kind := self._reader.roles[name])
        if kind in LISTS:
            return self._from_lists(name, kind, block)
        categories, columns = self._unplaced[name].categories, self._claim([name])
        if not categories:
            return _Placed(columns, block.x)
        codes, places = block.codes(), positions_in(categories, block.categories)
        unknown = codes[(codes >= 0) & (places[codes] < 0)]
        if tally := Counter(block.categories[code] for code in np.sort(unknown)):
            self._notes.unknown_categories[name] = dict(tally.most_common(LISTED))
        place = places[codes, None]
        return _Placed(columns, np.where(place < 0, np.nan, place == np.arange(len(categories))))

    def _from_lists(self, name: str, kind: str, block: RawBlock) -> _Placed:
        table = self._table
        wanted = [part for part in self._schema.list_features[name] if part not in table.columns]
        if kind == "vector" and block.names and block.names != wanted:
            raise InvalidDataError(
                f"Column {quote(name)} of {table.name} lists {len(block.names):,} numbers, but the model "
                f"needs {len(wanted):,}."
            )
        limits.check_matrix(len(table), len(wanted), len(table) * len(wanted), table.name)
        values, unknown = block.select(wanted)
        if unknown:
            self._notes.warnings.append(unused(list(unknown), table.name))
        # For a new node, no indices means none of these features, as at training.
        gaps = is_missing(table.text(name)) & (self._known | (kind == "vector"))
        return _Placed(self._claim(wanted), np.where(gaps[:, None], np.nan, dense(values)))

    def _from_file(self, ids: Sequence[str]) -> Iterator[_Placed]:
        """Place the features that are kept outside the table: by their names, or else in order."""
        read, has_text, wanted = self._reader.parts.matrix, self._schema.has_text, self._outside_table()
        if read is None:
            if has_text and self._schema.had_feature_file:
                raise InvalidDataError(
                    "The model was trained with a file of features. Give one with --features."
                )
            return
        block = read(ids, self._notes.warnings)
        gaps = None if isinstance(block.x, np.ndarray) else fill_gaps(block, self._notes.warnings)
        given, path = block.names, Path(self._schema.options.features or self._table.name)
        if given == [f"f{column}" for column in range(len(given))]:
            # Words of the texts come last, and lists of feature numbers may stop short of the last.
            may_be_short = has_text or suffix(path) == ".json"
            if len(given) > len(wanted) or (len(given) < len(wanted) and not may_be_short):
                raise InvalidDataError(
                    f"{path.name} has {len(given):,} columns, but the model needs {len(wanted):,} beside "
                    f"those of {self._table.name}. Give the columns that it was trained on."
                )
            given = wanted[: len(given)]
        given = [WORD_PREFIX + name if WORD_PREFIX + name in self._unplaced else name for name in given]
        # A word that the file never names is absent, unless the texts may hold it.
        named = set(given)
        wanted = [name for name in wanted if name in named or (self._unplaced[name].word and not has_text)]
        values, unknown = block._replace(names=given).select(wanted)
        self._notes.unknown_words = dict(unknown.most_common(LISTED))
        missing = None if gaps is None else block._replace(names=given, x=gaps).select(wanted)[0]
        yield _Placed(self._claim(wanted), values, missing)

    def _from_texts(self, texts: Sequence[str]) -> _Placed:
        """Place the texts' words, each with the value that a draft's text would give it."""
        features = [name for name in self._outside_table() if self._unplaced[name].word]
        words = [name.removeprefix(WORD_PREFIX) for name in features]
        earlier, stop_words = self._graph.texts or (), self._schema.options.stop_words
        sample = earlier[:: len(earlier) // _SAMPLED_TEXTS + 1]
        now, before = find_words(texts, stop_words), find_words(sample, stop_words)
        values, unknown = now.select(words)
        if now.x.size and before.x.size:
            self._notes.unknown_words = dict(unknown.most_common(LISTED))
            self._notes.unknown_word_share = unknown.total() / now.x.size
            self._notes.trained_unknown_word_share = before.select(words)[1].total() / before.x.size
        columns = self._claim(features)
        return _Placed(columns, csr_array(values * self._vocabulary.typical[columns]))

    def _filled(self, pieces: Sequence[_Placed]) -> _Placed:
        """Join dense pieces and fill their gaps, but for those of formulas.

        A known node keeps its own value, and a new one gets what a draft would.
        """
        columns, values = np.hstack([p.columns for p in pieces]), np.hstack([p.values for p in pieces])
        waiting = np.isnan(values) & np.isin(columns, [self._first[name] for name in self._formulas])
        gaps, known = np.isnan(values) & ~waiting, self._known[:, None]
        if (kept := gaps & known).any():
            values = np.where(kept, dense(self._stored[:, columns]), values)
        if (assumed := gaps & ~known).any():
            drafts, row = DraftReader(self._parts, self._vocabulary), np.zeros(len(self._owners))
            for place in np.flatnonzero(assumed.any(1)).tolist():
                row[columns] = np.where(np.isnan(values[place]), 0, values[place])
                drafts.assume(row, {self._owners[column].name for column in columns[assumed[place]]})
                values[place] = row[columns]
            place, column = divmod(int(assumed.argmax()), len(columns))
            self._notes.warnings.append(
                f"Missing or unknown values of {counted(assumed.any(1).sum(), 'new node')} replaced by "
                f"typical ones, such as {quote(self._owners[columns[column]].name)} in "
                f"{self._table.where(place)}."
            )
        values[waiting] = np.nan
        return _Placed(columns, values, assumed | (kept & dense(self._was_missing[:, self._places[columns]])))

    def _unchanged(self, ids: Sequence[str]) -> _Placed:
        """Keep the stored values of the features that no file gives. A new node has none."""
        if not self._known.all():
            raise InvalidDataError(
                f"{self._table.name} lacks {names.listed(list(self._unplaced))}, which the model needs of a "
                f"new node such as {quote(ids[int(self._known.argmin())])}. Add those columns, even if "
                "empty, or give a file with --features."
            )
        columns = self._claim(list(self._unplaced))
        return _Placed(columns, self._stored[:, columns], self._was_missing[:, self._places[columns]])

    def _check(self, x: Matrix, missing: csr_array) -> None:
        """Refuse values that a request could not give either, and note those that training never saw."""
        entries, scales, vocabulary = csr_array(x).tocoo(), self._parts.scales, self._vocabulary
        (rows, columns), values = entries.coords, entries.data
        low, high = scales.low.numpy(), scales.high.numpy()
        kinds = np.array([feature.kind for feature in self._owners])
        is_word, is_number, is_whole = np.array([(f.word, f.gradual, f.whole) for f in self._owners]).T
        # A missing cell may hold a code, and what a node held already is not this file's fault.
        real = ~_at(missing, rows, self._places[columns])
        given = real & ~(self._known[rows] & (_at(self._stored, rows, columns) == values))
        faults = {
            "is 0 or 1": (kinds == "binary")[columns] & (values != 1),
            "is a whole number": (is_number & is_whole)[columns] & (values != np.trunc(values)),
            "is never negative": is_word[columns] & (values < 0),
            "was {} in training": (values < vocabulary.floor[columns])
            | (values > vocabulary.ceiling[columns]),
        }
        for fault, found in faults.items():
            for at in np.flatnonzero(found & given)[:1]:
                column = columns[at]
                raise InvalidDataError(
                    f"{self._table.where(rows[at])}: {quote(self._owners[column].name)} "
                    f"{fault.format(span(low[column], high[column]))}, and cannot be {number(values[at])}. "
                    "Check the value and its unit."
                )
        outside = real & is_number[columns] & ((values < low[columns]) | (values > high[columns]))
        # Zeros are no entries, so they are found by counting the others.
        needed = is_number & ((low > 0) | (high < 0))
        strays = np.bincount(rows, needed[columns], x.shape[0]) < needed.sum()
        strays[rows[outside]] = True
        self._notes.out_of_range = int(np.sum(strays & ~self._known))
        rules = self._parts.guidance.rules
        for rule, breaking in zip(rules, broken(rules, self._graph.features, x).T, strict=True):
            if breaking.any():
                self._notes.warnings.append(
                    f"The rule that {rule} is broken by {counted(breaking.sum(), 'row')}, such as "
                    f"{self._table.where(int(breaking.argmax()))}."
                )


def _at(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Look up single cells. For none at all, SciPy would return a sparse array."""
    return dense(matrix[rows, columns]).ravel()
