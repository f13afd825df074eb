"""A model's schema: how its node table was read at training, so that new rows are read alike."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any

from counterflow.graphs.graph import Graph
from counterflow.support.tables import names
from counterflow.support.tables.numbers import Numbers
from counterflow.support.tables.table import Table
from training.sources.options import FILE_OPTIONS, SourceOptions
from training.sources.parts import Parts

NUMBERS = ("binary", "count", "integer", "weight", "continuous")
LISTS = ("vector", "indices")
FEATURE_KINDS = (*NUMBERS, "categorical", *LISTS)
"""The roles of the columns that give features."""


class Schema:
    """The options and the columns' roles that a graph was read with, under the options `given` now.

    Format 1 and generated graphs store neither. Their columns are known by the features' names alone.

    Attributes:
        roles: Each column's role or feature kind, as `inspect` shows it.
        zero_if_empty: As `NodeReader` had it at training.
        list_features: For each column that may hold lists, the features that it gives: `c_0`, `c_1`, ….
    """

    def __init__(self, graph: Graph, given: Mapping[str, Any]) -> None:
        self._features, self._reading = graph.features, graph.reading or {}
        self.categories = {feature.name: feature.categories for feature in graph.features}
        self.has_text = graph.texts is not None
        stored = self._reading.get("options", {})
        self.had_feature_file = bool(stored.get("features"))
        reused = {field.name for field in fields(SourceOptions)}.difference(FILE_OPTIONS) & stored.keys()
        self.options = SourceOptions(**{name: stored[name] for name in reused} | dict(given))
        self.zero_if_empty: dict[str, str] = self._reading.get("zero_if_empty", {})
        self.roles = _with_flags(self._reading.get("columns", {}), self.options)
        self.list_features: dict[str, list[str]] = defaultdict(list)
        for feature in graph.features:
            column, _, number = feature.name.rpartition("_")
            if number.isdecimal() and feature.name not in self.roles and self._kind(column) in LISTS:
                self.list_features[column].append(feature.name)

    def columns_with(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    @property
    def numbers_rows(self) -> bool:
        """Whether the training table had no column of ids."""
        return bool(self._reading.get("columns")) and not (self.options.id or self.columns_with("id"))

    def id_names(self) -> list[set[str]]:
        """List what the column of ids may be called, the likeliest names first."""
        own = [self.options.id] if self.options.id else self.columns_with("id")
        return [set(map(names.key, own)), *names.IDS]

    def header_names(self) -> set[str]:
        """List the names by which a table's header is recognised."""
        return set().union(*self.id_names(), map(names.key, self.roles) if self.numbers_rows else ())

    def numbers(self, table: Table) -> Numbers:
        """Read numbers with the units of training and, if the delimiter is the same, its decimal marks."""
        stored, units = self._reading.get("decimal_marks"), self._reading.get("units")
        marks = dict(stored["columns"]) if stored and stored["delimiter"] == table.delimiter else {}
        units = {} if units is None else dict.fromkeys(self.columns_with(*NUMBERS), "") | units
        return Numbers(table, self.options.decimal, marks, units)

    def match(self, parts: Parts) -> tuple[Table, dict[str, str]]:
        """Return the node table with its columns spelt as at training, and the roles of those it knows."""
        table = parts.nodes
        roles = self.roles | self._feature_columns(table.columns, parts.matrix is not None)
        others = {names.key(name): name for name in table.names if name not in roles and name != parts.id}
        respelt = {others.get(names.key(name)): name for name in roles if name not in table.columns}
        columns = {respelt.get(name, name): cells for name, cells in table.columns.items()}
        return replace(table, columns=columns), {name: roles[name] for name in roles if name in columns}

    def _kind(self, column: str) -> str:
        """Return the role of a column whose name, with a number, names a feature."""
        return self.roles.get(column, "vector")

    def _feature_columns(self, present: Collection[str], has_matrix: bool) -> dict[str, str]:
        """Name each column that would give features, with its kind."""
        options = self.options
        words_elsewhere = self.has_text or has_matrix

        def is_written_out(word: str) -> bool:
            # A column that is only named like a word, such as `year` or `label`, is not that word.
            if word in self.roles:
                return self.roles[word] in NUMBERS
            return not words_elsewhere and word not in (options.id, "id", "label", "title")

        lists = {
            column: self._kind(column)
            for column, features in self.list_features.items()
            if not all(name in present for name in features)
        }
        return lists | {f.name: f.kind for f in self._features if not f.word or is_written_out(f.name)}


def _with_flags(stored: Mapping[str, str], options: SourceOptions) -> dict[str, str]:
    """Let --label, --text and --links replace the columns that had those roles. Texts keep their order."""
    spelt = {names.key(name): name for name in stored}
    roles = dict.fromkeys(options.ignore, "ignored") | dict(stored)
    for role, flagged in (("label", options.label_names), ("text", options.text), ("links", options.links)):
        if flagged:
            named = [name if name in stored else spelt.get(names.key(name), name) for name in flagged]
            others = {name: "ignored" if had == role else had for name, had in roles.items()}
            roles = {name: had for name, had in others.items() if name not in named}
            roles |= dict.fromkeys(named, role)
    return roles
