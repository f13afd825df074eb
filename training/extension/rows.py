"""A node table whose rows are matched to a bundle's nodes, and whose columns to those it was trained on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, nearest, quote
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.graphs.matrices import dense
from training.extension.files import as_cells, columns_with, id_names
from training.sources import SourceOptions, limits, lists, names, nodes
from training.sources.assemble import Parts
from training.sources.categories import fold, read_categories
from training.sources.files import suffix
from training.sources.graph_files import read_content
from training.sources.ids import locate
from training.sources.links import find_ends, read_links
from training.sources.neighbours import listed_ends
from training.sources.networks import as_parts, from_apoc, read_network
from training.sources.node_tables import headed, read_label_file
from training.sources.numbers import Numbers
from training.sources.table import Table
from training.sources.tables import read_as

_WORDS_IN_TEXT = 4
_USUAL_COLUMNS = ("id", "label", "title")


def _read_parts(path: Path, header: set[str], options: SourceOptions) -> Parts:
    """As `train` reads the file, but that a table needs no labels."""
    if suffix(path) == ".content":
        return read_content(path, options.encoding)
    if network := read_network(path, options.encoding):
        return as_parts(network, options)
    table = read_as(options, path, header=[header], sheets=names.NODE_FILES, max_rows=limits.MAX_NODES)
    table = headed(table, options)
    return as_parts(network, options) if (network := from_apoc(table)) else Parts(table, None)


class NodeTable:
    """What a row leaves empty stays as it is in a known node.

    Attributes:
        positions: Each row's node, or -1 for a new one, (R,).
        matrix: Gives the features that the file holds outside its columns, if any.
    """

    def __init__(self, path: Path, graph: Graph, options: SourceOptions, warnings: list[str]) -> None:
        self._graph, self._options, self._warnings = graph, options, warnings
        self._roles = (graph.reading or {}).get("columns", {})
        self._numbered = bool(self._roles) and not id_names(graph, options)[0]
        header = set().union(*id_names(graph, options), map(names.key, self._roles) if self._numbered else ())
        self._parts = _read_parts(path, header, options)
        self.table = table = self._parts.nodes
        self.matrix = self._parts.matrix
        self._features = {f.name for f in graph.features if not f.word or self._is_written_out(f.name)}
        if not len(table):
            raise InvalidDataError(f"{table.name} has no rows below its header. Export it again.")
        warnings.extend(table.warnings)
        self._by_key = {names.key(name): name for name in table.names if name not in self._features}
        self._used: set[str] = set()
        self._label = self._label_column()
        if self._label:
            self.table = nodes.without_totals(table, self._label, warnings)
        given = self._read_ids()
        self.positions = locate(as_cells(given), as_cells(graph.ids))
        self.known = self.positions >= 0
        self.ids = [graph.ids[at] if at >= 0 else own for own, at in zip(given, self.positions, strict=True)]
        if len(set(self.ids)) < len(given):
            raise InvalidDataError(f"{table.name} spells one id in two ways. Keep one row for each node.")
        self._title = nodes.find_title(table, [name for name in table.names if name != self._label])
        self._spread_lists()

    def _spread_lists(self) -> None:
        """Give each entry of a vector and each listed number its own column, as the features have them."""
        table, columns = self.table, dict(self.table.columns)
        parts: dict[str, list[str]] = {}
        for feature in self._graph.features:
            name, _, number = feature.name.rpartition("_")
            if number.isdecimal() and feature.name not in columns:
                parts.setdefault(name, []).append(feature.name)
        numbers = Numbers(table, self._options.decimal)
        for name, wanted in parts.items():
            role = self._roles.get(name)
            if (
                role not in ("vector", "indices", None)
                or name in self._features
                or not (column := self.column(name))
            ):
                continue
            kind, given, x = lists.spread(numbers, column, role or "vector", self._warnings)
            if kind == "vector" and given and given != wanted:
                raise InvalidDataError(
                    f"Column {quote(column)} of {table.name} lists {len(given):,} numbers, but the model "
                    f"needs {len(wanted):,}."
                )
            if unknown := sorted(set(given) - set(wanted)):
                self._warnings.append(f"The model has no use for {names.listed(unknown)} in {table.name}.")
            limits.check_matrix(len(table), len(wanted), len(table) * len(wanted), table.name)
            values = dict(zip(given, dense(x).T, strict=True))
            gaps = (table.text(column).to_numpy() == "") & (self.known | (kind == "vector"))
            columns |= {
                part: pa.chunked_array([np.where(gaps, np.nan, values.get(part, 0))]) for part in wanted
            }
            self._features.update(wanted)
        self.table = replace(table, columns=columns)

    def ends(self) -> list[Table]:
        """The links in the columns that list ids, and those of a graph's file."""
        listing = map(self.column, self._options.links or columns_with(self._graph, "links"))
        ids = as_cells([*self.ids, *self._graph.ids])
        found = [listed_ends(self.table, column, ids) for column in listing if column]
        if (links := self._parts.links) and self._parts.keys:
            keys = self._parts.keys(ids, self._warnings)[: len(self.ids)]
            source, target = map(
                ids.take, read_links(find_ends(links, keys, SourceOptions()), keys, self._warnings)
            )
            found.append(Table.of(links.name, {"source": source, "target": target}, "link"))
        return found

    def column(self, name: str) -> str | None:
        """The table's spelling of a column, which then counts as read."""
        found = name if name in self.table.columns else self._by_key.get(names.key(name))
        self._used.add(found or "")
        return found

    def has_feature(self, name: str) -> bool:
        """Whether a column of that name would hold the feature."""
        return name in self._features

    def _is_written_out(self, word: str) -> bool:
        """A column that is only named like a word, such as `year` or `label`, is not that word."""
        graph, options = self._graph, self._options
        if word in self._roles:
            return self._roles[word] in ("binary", "count", "weight")
        spoken_for = word in (options.id, options.label) or word in _USUAL_COLUMNS
        return not (graph.texts or options.features or self.matrix or spoken_for)

    def categories(
        self, column: str, known: Sequence[str], gaps: Sequence[str] = ()
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each row's place in `known`, or -1, and the rows of each other value."""
        distinct = len(pc.unique(self.table.text(column)))
        limits.check(distinct, 10 * limits.MAX_CLASSES, "different values", f"Column {quote(column)}")
        found = read_categories(self.table, column, [], gaps)
        places = {fold(name): place for place, name in enumerate(known)}
        codes = np.array([*(places.get(fold(name), -1) for name in found.names), -1])
        unknown = {found.names[c]: np.flatnonzero(found.codes == c) for c in np.flatnonzero(codes[:-1] < 0)}
        return codes[found.codes], unknown

    def labels(self) -> np.ndarray:
        graph = self._graph
        labels = np.where(self.known, graph.labels[self.positions], UNLABELLED)
        if path := self._options.labels:
            file = read_label_file(Path(path), self._options, self.ids, self._warnings)
            column = (
                file.names[0]
                if len(file.names) == 1
                else nodes.find_label(file, file.names, self._options, [])
            )
            self._label, columns = "label", {**self.table.columns, "label": file.columns[column]}
            self.table = replace(self.table, columns=columns)
            self._used.add("label")
        if self._label is None:
            return labels
        codes, unknown = self.categories(self._label, graph.classes, self._options.unlabelled)
        for name, rows in unknown.items():
            raise InvalidDataError(
                f"{self.table.where(rows[0])}: The model has no class {quote(name)}. "
                f"{nearest(name, graph.classes)} Name it with --unlabelled, or train again to learn it."
            )
        return np.where(codes < 0, labels, codes)

    def titles(self) -> list[str] | None:
        if self._graph.titles is None:
            return None
        return self._joined([self.column(self._title) or ""] if self._title else [], self._graph.titles)

    def texts(self) -> list[str] | None:
        """To be asked once the features' columns have been."""
        if (stored := self._graph.texts) is None:
            return None
        wanted = self._options.text or columns_with(self._graph, "text") or self._free_text()
        found = [column for column in map(self.column, wanted) if column]
        # Rows that only update need no text. A part of one would lose the rest.
        if (found or not self.known.all()) and len(found) < (len(wanted) or 1):
            lacking = names.listed([name for name in wanted if not self.column(name)]) or "text"
            raise InvalidDataError(
                f"{self.table.name} has no column {lacking}, from which the model reads its words. "
                "Add it, or name the columns of text with --text."
            )
        return self._joined(sorted(found, key=lambda name: name != self._title), stored)

    def warn_of_unread(self) -> None:
        spoken_for = set(map(names.key, (*self._options.ignore, *self._roles)))
        unread = [name for name in self.table.names if name not in self._used and not names.is_index(name)]
        if unread := [name for name in unread if names.key(name) not in spoken_for]:
            self._warnings.append(f"The model has no use for {names.listed(unread)} in {self.table.name}.")

    def _joined(self, columns: Sequence[str], stored: Sequence[str]) -> list[str]:
        cells = [self.table.text(column).to_pylist() for column in columns] or [[""] * len(self.ids)]
        texts = map("\n".join, zip(*cells, strict=True))
        return [
            stored[at] if at >= 0 and not t.strip() else t
            for t, at in zip(texts, self.positions, strict=True)
        ]

    def _free_text(self) -> list[str]:
        """Where the bundle does not say which columns its text came from."""
        ignored = set(map(names.key, self._options.ignore))
        found = [
            name
            for name in self.table.names
            if (name not in self._used or name == self._title) and names.key(name) not in ignored
            if names.key(name) == "title"
            or pc.mean(pc.count_substring_regex(self.table.text(name), r"\S+")).as_py() >= _WORDS_IN_TEXT
        ]
        if found:
            self._warnings.append(f"Free text in {names.listed(found)} is used as words. Choose with --text.")
        return found

    def _label_column(self) -> str | None:
        if named := self._options.label or next(iter(columns_with(self._graph, "label")), None):
            return self.column(named)
        usual = names.usual(names.LABELS, list(self._by_key.values()), "--label", self.table.name)
        return usual and self.column(usual)

    def _read_ids(self) -> list[str]:
        table, graph = self.table, self._graph
        tiers = id_names(graph, self._options)
        if column := self._parts.id or names.usual(tiers, list(self._by_key.values()), "--id", table.name):
            self._used.add(column)
            return nodes.read_ids(table, column).to_pylist()
        if not (self._numbered and all(map(str.isdecimal, graph.ids))):
            raise InvalidDataError(
                f"{table.name} has no column of ids. Name it with --id: its header has "
                f"{names.listed(table.names)}."
            )
        start = max(map(int, graph.ids)) + 1
        self._warnings.append(f"There is no id column, so the rows are new nodes, numbered from {start}.")
        return nodes.row_numbers(len(table), start).to_pylist()
