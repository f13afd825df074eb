"""What a user can say about a source."""

from dataclasses import dataclass
from pathlib import Path

from counterflow.errors import InvalidDataError, quote


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The flags of `train` and `inspect`. Whatever is left out is found by its usual name.

    Attributes:
        edges: The edge table.
        features: A file of features, beside or in place of the node table's columns.
        id: The node table's column of ids.
        label: Its column of classes.
        unlabelled: Values of that column that mean no class, as an empty cell does.
        text: Its columns of free text, which become word features.
        categorical: Its columns whose values are categories, even if they look like numbers.
        ignore: Its columns that are not features.
        edge_source: The edge table's column of first ends.
        edge_target: Its column of second ends.
        encoding: Of every text file.
        decimal: The decimal mark, where the numbers themselves leave it open.
        stop_words: The words that are no features, in place of the English ones.
        keep_columns: For a model that was trained elsewhere: every column of numbers is a feature and stays
            in its place, whatever its values. It has no flag.
    """

    edges: Path | None = None
    features: Path | None = None
    id: str | None = None
    label: str | None = None
    unlabelled: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    edge_source: str | None = None
    edge_target: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    stop_words: tuple[str, ...] | None = None
    keep_columns: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InvalidDataError(f"--decimal takes a point or a comma, not {quote(self.decimal)}.")
