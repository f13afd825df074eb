"""The features of a node table's rows, in a bundle's own columns, categories and words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, hstack

from counterflow.engine.drafts import DraftReader
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidDataError, quote
from counterflow.features import WORD_PREFIX, Feature, first_columns
from counterflow.graphs.matrices import Matrix, dense
from counterflow.graphs.rules import broken
from counterflow.graphs.text import stop_words_of, words
from counterflow.models.parts import BundleParts
from counterflow.support.display import number, span
from training.extension.changes import Rows
from training.extension.files import Notes
from training.extension.rows import NodeTable
from training.extension.summary import LISTED
from training.sources import SourceOptions, names
from training.sources.columns import FALSE, TRUE
from training.sources.files import suffix
from training.sources.matrices import read_features
from training.sources.numbers import Numbers
from training.sources.table import counted, mask

_SAMPLED_TEXTS = 500


class Piece(NamedTuple):
    """Some of the bundle's columns, and the rows' values in them, (R, len(columns))."""

    columns: np.ndarray
    values: Matrix


def read_rows(path: Path, parts: BundleParts, options: SourceOptions, notes: Notes) -> Rows:
    rows = NodeTable(path, parts.graph, options, notes.warnings)
    x, texts = _Reader(rows, parts, options, notes).read()
    read = Rows(rows.ids, rows.positions, x, rows.labels(), rows.titles(), texts, rows.ends())
    rows.warn_of_unread()
    return read


class _Reader:
    def __init__(self, rows: NodeTable, parts: BundleParts, options: SourceOptions, notes: Notes) -> None:
        self._rows, self._table, self._parts, self._options, self._notes = (
            rows,
            rows.table,
            parts,
            options,
            notes,
        )
        self._graph, self._vocabulary = parts.graph, Vocabulary(parts)
        self._numbers = Numbers(rows.table, options.decimal)
        self._first = first_columns(parts.graph.features)
        self._owners = [feature for feature in parts.graph.features for _ in range(feature.width)]
        self._stored = parts.graph.x[rows.positions.clip(0)]
        self._left = {feature.name: feature for feature in parts.graph.features}

    def read(self) -> tuple[Matrix, list[str] | None]:
        """The rows' features, (R, D), and their texts."""
        pieces = [*self._from_table(), *self._from_matrix()]
        if (texts := self._rows.texts()) is not None:
            pieces.append(self._from_texts(texts))
        if self._left:
            pieces.append(self._kept())
        order = np.concatenate([piece.columns for piece in pieces]).argsort()
        x: Matrix
        if isinstance(self._stored, np.ndarray):
            x = np.hstack([dense(piece.values) for piece in pieces])[:, order]
        else:
            x = hstack([csr_array(piece.values) for piece in pieces], format="csr")[:, order].sorted_indices()
        self._check(x)
        return x.astype(self._stored.dtype), texts

    def _take(self, features: Sequence[Feature]) -> np.ndarray:
        """Their columns. No other piece gives them from now on."""
        spans = (self._first[self._left.pop(f.name).name] + np.arange(f.width) for f in features)
        return np.concatenate([np.empty(0, np.int64), *spans])

    def _from_table(self) -> Iterator[Piece]:
        named = {f: self._rows.column(name) for name, f in self._left.items() if self._rows.has_feature(name)}
        found = {feature: column for feature, column in named.items() if column}
        if found:
            columns = self._take(list(found))
            yield Piece(
                columns, self._filled(np.hstack([self._cells(*each) for each in found.items()]), columns)
            )

    def _cells(self, feature: Feature, column: str) -> np.ndarray:
        """(R, width), with NaN for a gap. An unknown category is one."""
        if feature.categories:
            codes, unknown = self._rows.categories(column, feature.categories)
            if tally := Counter({name: len(rows) for name, rows in unknown.items()}):
                self._notes.unknown_categories[feature.name] = dict(tally.most_common(LISTED))
            return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(feature.width))
        values, other = self._numbers.read(column)
        if other.any() and feature.kind == "binary":
            lower = pc.utf8_lower(self._table.text(column))
            yes, no = (mask(pc.is_in(lower, pa.array(spellings))) for spellings in (TRUE, FALSE))
            values, other = np.where(yes | no, yes, values), other & ~yes & ~no
        if other.any():
            row = int(other.argmax())
            raise InvalidDataError(
                f"{self._table.where(row)}: {quote(self._table.text(column)[row].as_py())} in column "
                f"{quote(column)} is not {'yes or no' if feature.kind == 'binary' else 'a number'}, as in "
                "training. Correct or empty it."
            )
        return values[:, None]

    def _filled(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A known node keeps its own value in a gap, and a new one gets what a draft would."""
        gaps, known = np.isnan(values), self._rows.known[:, None]
        if not gaps.any():
            return values
        values = np.where(gaps & known, dense(self._stored[:, columns]), values)
        if (assumed := gaps & ~known).any():
            drafts, row = DraftReader(self._parts, self._vocabulary), np.zeros(len(self._owners))
            for place in np.flatnonzero(assumed.any(1)).tolist():
                row[columns] = np.nan_to_num(values[place], posinf=np.inf, neginf=-np.inf)
                drafts.assume(row, {self._owners[column].name for column in columns[assumed[place]]})
                values[place] = row[columns]
            place, column = divmod(int(assumed.argmax()), len(columns))
            self._notes.warnings.append(
                f"Missing or unknown values of {counted(assumed.any(1).sum(), 'new node')} replaced by "
                f"typical ones, such as {quote(self._owners[columns[column]].name)} in "
                f"{self._table.where(place)}."
            )
        return values

    def _from_matrix(self) -> Iterator[Piece]:
        """By its columns' names, or else in order."""
        path, matrix = Path(self._options.features or self._table.name), self._rows.matrix
        if self._options.features:
            matrix = partial(read_features, path, self._options)
        if matrix is None:
            if self._graph.texts and (self._graph.reading or {}).get("options", {}).get("features"):
                raise InvalidDataError(
                    "The model was trained with a file of features. Give one with --features."
                )
            return
        features, x = matrix(self._rows.ids, self._notes.warnings)
        given = [feature.name for feature in features]
        if given == [f"f{column}" for column in range(len(given))]:
            left = [name for name, feature in self._left.items() if not feature.categories]
            # Words of the texts come last, and lists of feature numbers may stop short of the last.
            may_be_short = self._graph.texts or suffix(path) == ".json"
            if len(given) > len(left) or (len(given) < len(left) and not may_be_short):
                raise InvalidDataError(
                    f"{path.name} has {len(given):,} columns, but the model needs {len(left):,} beside "
                    f"those of {self._table.name}. Give the columns that it was trained on."
                )
            given = left[: len(given)]
        given = [WORD_PREFIX + name if WORD_PREFIX + name in self._left else name for name in given]
        wanted = np.array([name in self._left and not self._left[name].categories for name in given])
        counts = zip(given, ((x != 0).sum(0) * ~wanted).tolist(), strict=True)
        self._notes.unknown_words = dict((+Counter(dict(counts))).most_common(LISTED))
        places = np.flatnonzero(wanted)
        yield Piece(self._take([self._left[given[place]] for place in places]), x[:, places])
        if not self._graph.texts:
            absent = self._take([feature for feature in self._left.values() if feature.word])
            yield Piece(absent, csr_array((len(self._table), len(absent))))

    def _from_texts(self, texts: Sequence[str]) -> Piece:
        """As a draft's text is read."""
        features = [feature for feature in self._left.values() if feature.word]
        places = {feature.name.removeprefix(WORD_PREFIX): place for place, feature in enumerate(features)}
        stop_words, earlier = stop_words_of(self._graph.reading), self._graph.texts or ()
        found = [dict.fromkeys(words(text, stop_words)) for text in texts]
        sample = [set(words(text, stop_words)) for text in earlier[:: len(earlier) // _SAMPLED_TEXTS + 1]]
        unknown = Counter(word for each in found for word in each if word not in places)
        if (total := sum(map(len, found))) and (sampled := sum(map(len, sample))):
            self._notes.unknown_words = dict(unknown.most_common(LISTED))
            self._notes.unknown_word_share = unknown.total() / total
            self._notes.trained_unknown_word_share = (
                sum(len(each - places.keys()) for each in sample) / sampled
            )
        held = [sorted(places[word] for word in each if word in places) for each in found]
        columns, indices = (
            self._take(features),
            np.array([place for each in held for place in each], np.int32),
        )
        entries = self._vocabulary.typical[columns[indices]], indices, np.cumsum([0, *map(len, held)])
        return Piece(columns, csr_array(entries, shape=(len(texts), len(columns))))

    def _kept(self) -> Piece:
        if not self._rows.known.all():
            raise InvalidDataError(
                f"{self._table.name} lacks {names.listed(list(self._left))}, which the model needs of a new "
                f"node such as {quote(self._rows.ids[int(self._rows.known.argmin())])}. Add those columns, "
                "even if empty, or give a file with --features."
            )
        columns = self._take(list(self._left.values()))
        return Piece(columns, self._stored[:, columns])

    def _check(self, x: Matrix) -> None:
        """Refuse what a request could not say either, and note what training never saw."""
        entries, scales, vocabulary = csr_array(x).tocoo(), self._parts.scales, self._vocabulary
        (rows, columns), values = entries.coords, entries.data
        low, high = scales.low.numpy(), scales.high.numpy()
        kinds = np.array([feature.kind for feature in self._owners])
        is_word, is_number = np.array([(feature.word, feature.gradual) for feature in self._owners]).T
        faults = {
            "is 0 or 1": (kinds == "binary")[columns] & (values != 1),
            "is never negative": is_word[columns] & (values < 0),
            "was {} in training": (values < vocabulary.floor[columns])
            | (values > vocabulary.ceiling[columns]),
        }
        for fault, found in faults.items():
            for at in np.flatnonzero(found)[:1]:
                column = columns[at]
                raise InvalidDataError(
                    f"{self._table.where(rows[at])}: {quote(self._owners[column].name)} "
                    f"{fault.format(span(low[column], high[column]))}, and cannot be {number(values[at])}. "
                    "Check the value and its unit."
                )
        outside = is_number[columns] & ((values < low[columns]) | (values > high[columns]))
        # Zeros are no entries, so they are found by counting the others.
        needed = is_number & ((low > 0) | (high < 0))
        strays = np.bincount(rows, needed[columns], x.shape[0]) < needed.sum()
        strays[rows[outside]] = True
        self._notes.out_of_range = int(np.sum(strays & ~self._rows.known))
        rules = self._parts.guidance.rules
        for rule, breaking in zip(rules, broken(rules, self._graph.features, x).T, strict=True):
            if breaking.any():
                self._notes.warnings.append(
                    f"The rule that {rule} is broken by {counted(breaking.sum(), 'row')}, such as "
                    f"{self._table.where(int(breaking.argmax()))}."
                )
