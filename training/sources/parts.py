"""What every format's parser returns, so that all formats share one set of rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from counterflow.support.tables.table import Table
from training.sources.blocks import RawBlock
from training.sources.links import Keys


@dataclass(frozen=True)
class Parts:
    """A node table and an edge table, with any features and labels that are kept outside them.

    Attributes:
        matrix: Reads the features that are not columns of `nodes`, given the ids and the list of warnings.
        keys: For links that do not go by the ids.
        id: The column of ids, where the format settles it.
        labels: Reads a file of labels with a row for each node, given the same as `matrix`.
    """

    nodes: Table
    links: Table | None
    matrix: Callable[[Sequence[str], list[str]], RawBlock] | None = None
    keys: Keys | None = None
    id: str | None = None
    labels: Callable[[Sequence[str], list[str]], Table] | None = None
