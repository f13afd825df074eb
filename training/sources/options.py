"""What a user can say about a source."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables.formats import read_table
from counterflow.support.tables.names import key
from counterflow.support.tables.table import Table

FILE_OPTIONS = ("edges", "features", "labels")
"""The options that name a file."""


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The flags of `train` and `inspect`. Whatever is left out is found by its usual name.

    A file may be given as a string or a `Path`, and a single column as a string.

    Attributes:
        edges: The edge table.
        features: A file of features, beside or in place of the node table's columns.
        labels: A file of classes, in place of the node table's column.
        id: The node table's column of ids.
        label: Its column of classes.
        unlabelled: Values of that column that mean no class, as an empty cell does.
        text: Its columns of free text, which become word features.
        categorical: Its columns whose values are categories, even if they look like numbers.
        numeric: Its columns of numbers that are features, even if they look like dates or ids.
        zero_if_empty: Its columns in which an empty cell is not missing, but 0, no, or a category of its own.
        ignore: Its columns that are not features.
        vector: Its columns whose cells list a vector's entries.
        indices: Those that list the numbers of the features that a node has.
        links: Those that list the ids of the nodes that it is linked to.
        edge_source: The edge table's column of first ends.
        edge_target: Its column of second ends, or `rest` for every column after the first.
        encoding: Of every text file.
        delimiter: Of the text files that hold it: a character, `tab` or `space`.
        decimal: The decimal mark, where the numbers themselves leave it open.
        stop_words: The words that are no features, in place of the English ones.
        keep_columns: For a model that was trained elsewhere: every column of numbers is a feature and stays
            in its place, whatever its values. There need be none. It fills `Graph.listed`.
        edge_weight: With `keep_columns`, the links' column of weights. Any name takes a matrix's entries.
        edge_attributes: Likewise, their columns of attributes.
        read_classes: If false, labels are optional, and are only kept out of the features. `label` may then
            name several columns, with commas.
    """

    edges: str | Path | None = None
    features: str | Path | None = None
    labels: str | Path | None = None
    id: str | None = None
    label: str | None = None
    unlabelled: Sequence[str] = ()
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    zero_if_empty: Sequence[str] = ()
    ignore: Sequence[str] = ()
    vector: Sequence[str] = ()
    indices: Sequence[str] = ()
    links: Sequence[str] = ()
    edge_source: str | None = None
    edge_target: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    stop_words: Sequence[str] | None = None
    keep_columns: bool = False
    edge_weight: str | None = None
    edge_attributes: Sequence[str] = ()
    read_classes: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.stop_words, str | Path):
            raise InvalidDataError(
                "stop_words takes a list of words, such as Path(file).read_text().split()."
            )
        for name, value in list(vars(self).items()):
            if isinstance(value, list) or (isinstance(value, str) and vars(SourceOptions)[name] == ()):
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        if self.decimal not in (None, ".", ","):
            raise InvalidDataError(f"--decimal takes a point or a comma, not {quote(self.decimal)}.")
        mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter or "", self.delimiter)
        if mark is not None and (len(mark.encode()) != 1 or mark in '"\r\n\0'):
            raise InvalidDataError(f"--delimiter takes one ASCII character, tab or space, not {quote(mark)}.")
        object.__setattr__(self, "delimiter", mark)

    @property
    def files(self) -> list[Path | None]:
        """The files of links, features and labels."""
        return [Path(file) if file else None for file in (self.edges, self.features, self.labels)]

    @property
    def label_names(self) -> list[str]:
        """The columns that `label` names."""
        label = self.label or ""
        return list(filter(None, [label] if self.read_classes else map(str.strip, label.split(","))))

    @property
    def link_values(self) -> list[tuple[str, str]]:
        """The links' columns to read, each with its flag. The weight comes first."""
        weight = [(self.edge_weight, "--edge-weight")] if self.edge_weight else []
        attributes = [(name, "--edge-attributes") for name in self.edge_attributes]
        return weight + attributes if self.keep_columns else []

    def read_table(self, path: Path, **more: Any) -> Table:
        """Read a table with this encoding and delimiter."""
        return read_table(path, encoding=self.encoding, delimiter=self.delimiter, **more)

    def list_kind(self, column: str) -> str | None:
        """Return `vector` or `indices`, if either option names the column."""
        named = {"vector": self.vector, "indices": self.indices}
        return next((kind for kind, columns in named.items() if key(column) in map(key, columns)), None)
