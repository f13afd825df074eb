"""The one reader of node tables, for `train` and for `extend`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.features import EMPTY
from counterflow.support.tables import limits, names
from counterflow.support.tables.categories import read_categories
from counterflow.support.tables.ids import NUMERIC
from counterflow.support.tables.margins import without_totals, without_units
from counterflow.support.tables.numbers import Numbers, read_flags
from counterflow.support.tables.table import Table, mask, matches
from training.sources import labels, lists, nodes
from training.sources.blocks import RawBlock
from training.sources.options import SourceOptions
from training.sources.parts import Parts
from training.sources.schema import FEATURE_KINDS, NUMBERS, Schema
from training.sources.words import is_free_text

SYNTHETIC = "marks the data as synthetic"
_REPLACED = "unused: replaced by --labels"


class NodeReader:
    """Reads a node table's labels, texts and feature values, by the roles of its columns.

    A `schema` gives those roles. Without one, the flags and the usual names give some, and `inference`
    guesses the rest.

    Attributes:
        table: The node table, without any row of totals.
        roles: The role or feature kind of each column that has one so far.
        id, label, title: Those columns, if the table has them.
        zero_if_empty: The columns whose empty cells are not missing, each with any text that counts as 1.
    """

    def __init__(
        self, parts: Parts, options: SourceOptions, warnings: list[str], schema: Schema | None = None
    ) -> None:
        self.parts, self.options, self.warnings = parts, options, warnings
        self.table = table = parts.nodes
        if not len(table):
            raise InvalidDataError(f"{table.name} has no rows below its header. Export it again.")
        limits.check(len(table), limits.MAX_NODES, "nodes", table.name)
        warnings.extend(table.warnings)
        self.table, self.roles = schema.match(parts) if schema else (table, _flagged_roles(parts, options))
        self.label = self._find_label(schema)
        self.roles |= dict.fromkeys(nodes.synthetic_marks(self.table, self.columns_with(None)), SYNTHETIC)
        self._categories = schema.categories if schema else {}
        if not (schema and self._ends_with_node(schema)):
            self.table = without_totals(self.table, self.label, warnings, parts.links)
        self.roles |= dict.fromkeys(labels.split_columns(self.table, self.columns_with(None)), "split")
        self.id = parts.id or self._find_id(schema)
        if self.id:
            self.roles.setdefault(self.id, "id")
        self.table = without_units(self.table, list(filter(None, [self.id, self.label])), warnings)
        columns = list(dict.fromkeys([*self.table.names, *(schema.roles if schema else ())]))
        flagged = (
            names.named(name, columns, "--zero-if-empty", table.name) for name in options.zero_if_empty
        )
        self.zero_if_empty = dict.fromkeys(flagged, "") | (schema.zero_if_empty if schema else {})
        captions = [name for name in self.table.names if self.roles.get(name) not in ("label", _REPLACED)]
        self.title = nodes.find_title(self.table, captions)
        if schema and schema.has_text and not schema.columns_with("text"):
            self.use_as_text([name for name in self.columns_with(None) if self._may_be_text(name)])
        self.numbers = schema.numbers(self.table) if schema else Numbers(self.table, options.decimal)

    def columns_with(self, *roles: str | None) -> list[str]:
        """List the columns with one of these roles, in the table's order. None means no role yet."""
        return [name for name in self.table.names if self.roles.get(name) in roles]

    def read(self, name: str, kind: str | None) -> RawBlock:
        """Read a column's values as this kind of feature. None means lists of either kind."""
        table, tick = self.table, self.zero_if_empty.get(name)
        if kind == "categorical":
            if tick is not None:
                cells = pc.replace_substring_regex(table.text(name), "^$", EMPTY)
                table = replace(table, columns={name: cells})
            found = read_categories(table, name, self.warnings, known=self._categories.get(name, ()))
            codes = np.where(found.codes < 0, np.nan, found.codes)
            return RawBlock([name], codes[:, None], table.where, found.names)
        if kind not in NUMBERS:
            return lists.read_lists(self.numbers, name, kind, self.warnings, self.options.keep_columns)
        values, other = self.numbers.read(name)
        if other.any() and kind == "binary":
            flags = read_flags(table.text(name))
            flags[mask(pc.equal(pc.utf8_lower(table.text(name)), (tick or "\n").lower()))] = 1
            values, other = np.where(np.isnan(flags), values, flags), other & np.isnan(flags)
        if tick is not None:
            values = np.where(matches(table.text(name), "^[-–—]?$"), 0, values)
        if other.any():
            expected = "yes or no" if kind == "binary" else "a number"
            cause = "--numeric says" if self.roles.get(name) == "numeric" else "in training"
            raise InvalidDataError(
                f"{table.first_cell(name, other)} is not {expected}, as {cause}. Correct or empty it."
            )
        return RawBlock([name], values[:, None].copy(), table.where)

    def label_cells(self, ids: Sequence[str]) -> tuple[Table, str | None]:
        """Return the table that holds the labels, with a row for each node, and any column of classes."""
        table = self.parts.labels(ids, self.warnings) if self.parts.labels else self.table
        if not (self.parts.labels and self.options.read_classes):
            return table, self.label if self.options.read_classes else None
        splits = labels.split_columns(table, table.names)
        rest = [name for name in table.names if name not in splits]
        label = rest[0] if len(rest) == 1 else nodes.find_label(table, rest, self.options, self.warnings)
        if label is None:
            raise nodes.no_label_error(table)
        return table, label

    def titles(self) -> list[str] | None:
        return self.table.text(self.title).to_pylist() if self.title else None

    def texts(self) -> list[str] | None:
        """Join each row's cells of text, the title first."""
        columns = [name for name, role in self.roles.items() if role == "text"]
        cells = [self.table.text(name).to_pylist() for name in sorted(columns, key=lambda n: n != self.title)]
        return ["\n".join(row) for row in zip(*cells, strict=True)] or None

    def use_as_text(self, columns: Sequence[str]) -> None:
        """Take columns for text although no flag names them, and warn of it."""
        self.roles |= dict.fromkeys(columns, "text")
        if columns:
            self.warnings.append(
                f"Free text in {names.listed(columns)} is used as words. Choose with --text or --ignore."
            )

    def _ends_with_node(self, schema: Schema) -> bool:
        """Test whether the last row has an id of its own, or begins with one of the model's categories."""
        last = dict(zip(self.table.names, self.table.row(len(self.table) - 1), strict=True))
        first = next((name for name in last if last[name]), "")
        if column := self.parts.id or self._find_id(schema):
            return bool(last[column]) and column != first
        return last.get(first) in self._categories.get(first, ())

    def _may_be_text(self, name: str) -> bool:
        return names.key(name) == "title" or is_free_text(self.table, name)

    def _find_label(self, schema: Schema | None) -> str | None:
        if self.parts.labels:
            replaced = [] if schema else nodes.label_columns(self.table, self.options)
            self.roles |= dict.fromkeys(replaced, _REPLACED)
            return None
        if schema and schema.columns_with("label"):
            return next(iter(self.columns_with("label")), None)
        if label := nodes.find_label(self.table, self.columns_with(None), self.options, self.warnings):
            self.roles[label] = "label"
        elif schema is None and self.options.read_classes:
            raise nodes.no_label_error(self.table)
        return label

    def _find_id(self, schema: Schema | None) -> str | None:
        """Find the column of ids. One that is empty throughout is none, where nothing needs the ids."""
        table, parts = self.table, self.parts
        if schema:
            free = [name for name in table.names if self.roles.get(name) not in FEATURE_KINDS]
            column = names.usual(schema.id_names(), free, "--id", table.name)
            return None if column and schema.numbers_rows and table.is_empty(column) else column
        free, ends = self.columns_with(None, "text"), self._link_ends()
        empty = [
            name for name in free if any(names.key(name) in ids for ids in names.IDS) and table.is_empty(name)
        ]
        column = nodes.find_id(table, [name for name in free if name not in empty], ends, self.options)
        if empty and not column:
            fault = f"Column {quote(empty[0])} of {table.name} is wholly empty"
            if ends is not None or parts.labels or parts.matrix:
                raise InvalidDataError(
                    f"{fault}. Fill it, name the ids with --id, or number the rows with --ignore {empty[0]}."
                )
            self.warnings.append(f"{fault}, so the rows are numbered from 0.")
        return column

    def _link_ends(self) -> Table | None:
        """Return a table of links' ends, by which the column of ids can be told."""
        table, roles = self.table, self.roles
        for name in table.names if self.parts.links is None else ():
            if roles[name] == "links" if name in roles else names.key(name) in names.LINK_LISTS:
                items = lists.split(table, name)[0]
                # One number in each cell counts the links, and names none.
                return items if name in roles or not matches(table.filled(name), NUMERIC).all() else None
        return self.parts.links


def _flagged_roles(parts: Parts, options: SourceOptions) -> dict[str, str]:
    """Give a role to each column that the user or the format names. Only the id may be text too."""
    table, roles = parts.nodes, dict[str, str]()
    flags: dict[str, Sequence[str]] = {
        "text": options.text,
        "categorical": options.categorical,
        "numeric": options.numeric,
        "ignore": options.ignore,
        "vector": options.vector,
        "indices": options.indices,
        "links": options.links,
        "label": options.label_names if parts.labels is None else [],
    }
    for flag in ("vector", "indices") if parts.matrix else ():  # They may name that file's columns.
        flags[flag] = [name for name in table.names if options.list_kind(name) == flag]
    for flag, wanted in flags.items():
        for name in (names.named(name, table.names, f"--{flag}", table.name) for name in wanted):
            if roles.setdefault(name, flag) != flag:
                raise InvalidDataError(
                    f"Column {quote(name)} is named by both --{roles[name]} and --{flag}. Choose one."
                )
    roles = {name: "ignore" for name in table.names if name.endswith(":IGNORE")} | roles
    roles = {parts.id: "id"} | roles if parts.id else roles
    return {name: "ignored" if flag == "ignore" else flag for name, flag in roles.items()}
