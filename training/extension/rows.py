"""Reading the nodes that an extension adds or updates."""

from collections.abc import Sequence, Set
from pathlib import Path
from typing import NamedTuple

import numpy as np

from counterflow.errors import InvalidDataError, nearest, quote
from counterflow.graphs.changes import Rows
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.models.parts import BundleParts
from counterflow.store.ledger import removed_among
from counterflow.support.tables import names
from counterflow.support.tables.categories import positions_in, read_categories
from counterflow.support.tables.ids import locate, read_ids
from counterflow.support.tables.table import Table, as_text
from training.extension.features import FeatureMatrix
from training.extension.summary import Notes, unused
from training.sources import SourceOptions, nodes
from training.sources.links import links_among
from training.sources.load import read_nodes, with_files
from training.sources.neighbours import listed_ends
from training.sources.reader import NodeReader
from training.sources.schema import Schema

_MOST_DIGITS = 18


class KnownIds(NamedTuple):
    """What a name's earlier ids mean for a file's.

    Attributes:
        last_number: Rows without ids are numbered after it.
        removed: The digests of the ids that were removed.
        update: The user has said that known ids mean the stored nodes.
    """

    last_number: int
    removed: Set[str]
    update: bool


class ReadRows(NamedTuple):
    """A node table's rows.

    Attributes:
        links: Those that the rows' own file holds, between row numbers, (2, E).
        listed: For each column that lists ids, the ends of its links.
    """

    rows: Rows
    links: np.ndarray
    listed: Sequence[Table]


def read_rows(path: Path, parts: BundleParts, schema: Schema, known: KnownIds, notes: Notes) -> ReadRows:
    """Read a node table by the model's schema. What a row leaves empty stays as it is in a known node."""
    graph, options = parts.graph, schema.options
    found = with_files(read_nodes(path, options, schema.header_names()), options)
    reader = NodeReader(found, options, notes.warnings, schema)
    ids, positions = _match_ids(reader, schema, graph, known)
    texts = graph.texts and _or_stored(_texts(reader, schema, positions), graph.texts, positions)
    every_id = as_text([*ids, *graph.ids])
    x, missing = FeatureMatrix(reader, schema, parts, positions, notes).build(ids, texts)
    rows = Rows(
        ids=ids,
        positions=positions,
        x=x,
        missing=missing,
        labels=_labels(reader, graph, ids, positions),
        titles=graph.titles and _or_stored(reader.titles(), graph.titles, positions),
        texts=texts,
    )
    links = links_among(as_text(ids), found.links, found.keys, SourceOptions(), notes.warnings)
    listed = [listed_ends(reader.table, name, every_id) for name in reader.columns_with("links")]
    shown = reader.title if graph.titles else None
    if unread := [
        name for name in reader.columns_with(None, "split") if name != shown and not names.is_index(name)
    ]:
        notes.warnings.append(unused(unread, reader.table.name))
    return ReadRows(rows, links, listed)


def _match_ids(
    reader: NodeReader, schema: Schema, graph: Graph, known: KnownIds
) -> tuple[list[str], np.ndarray]:
    """Return the rows' ids, spelt as the graph spells them, and each one's node or -1."""
    table = reader.table
    if reader.id:
        given = read_ids(table, reader.id)
    elif schema.numbers_rows:
        start = known.last_number + 1
        while used := removed_among(list(map(str, range(start, start + len(table)))), known.removed):
            start += used[-1] + 1
        reader.warnings.append(f"There is no id column, so the rows are new nodes, numbered from {start}.")
        given = nodes.row_numbers(len(table), start)
    else:
        raise InvalidDataError(
            f"{table.name} has no column of ids. Name it with --id: its header has "
            f"{names.listed(table.names)}."
        )
    positions = locate(given, as_text(graph.ids))
    ids = [graph.ids[at] if at >= 0 else own for own, at in zip(given.to_pylist(), positions, strict=True)]
    if len(set(ids)) < len(ids):
        raise InvalidDataError(f"{table.name} spells one id in two ways. Keep one row for each node.")
    if reader.id and not known.update and _restart(ids):
        for row in [*np.flatnonzero(positions >= 0).tolist(), *removed_among(ids, known.removed)][:1]:
            raise InvalidDataError(
                f"The ids of {table.name} count up from the start, as an export's row numbers do, and "
                f"{quote(ids[row])} is or was a stored node's. If the rows are those same nodes, give "
                "--update. If they are new, give them ids of their own."
            )
    return ids, positions


def _restart(ids: Sequence[str]) -> bool:
    """Test whether ids are numbers that begin at 0 or 1, and have few gaps."""
    numbers = [int(each) for each in ids if each.isdecimal() and len(each) <= _MOST_DIGITS]
    return len(numbers) == len(ids) and min(numbers, default=2) <= 1 and max(numbers) <= 2 * len(ids)


def _labels(reader: NodeReader, graph: Graph, ids: Sequence[str], positions: np.ndarray) -> np.ndarray:
    stored = np.where(positions >= 0, graph.labels[positions], UNLABELLED)
    table, column = reader.label_cells(ids)
    if column is None:
        return stored
    found = read_categories(table, column, reader.warnings, reader.options.unlabelled, graph.classes)
    labels = positions_in(graph.classes, found.names)[found.codes]
    for row in np.flatnonzero((labels < 0) & (found.codes >= 0)).tolist():
        name = found.names[found.codes[row]]
        raise InvalidDataError(
            f"{table.where(row)}: The model has no class {quote(name)}. "
            f"{nearest(name, graph.classes)} Name it with --unlabelled, or train again to learn it."
        )
    return np.where(labels < 0, stored, labels)


def _texts(reader: NodeReader, schema: Schema, positions: np.ndarray) -> list[str] | None:
    """Return the rows' texts. Updates need none, but a part of a text would lose the rest."""
    texts = reader.texts()
    lacking = [name for name in schema.columns_with("text") if name not in reader.roles]
    if lacking if texts else (positions < 0).any():
        raise InvalidDataError(
            f"{reader.table.name} has no column {names.listed(lacking) or 'text'}, from which the model "
            "reads its words. Add it, or name the columns of text with --text."
        )
    return texts


def _or_stored(given: list[str] | None, stored: Sequence[str], positions: np.ndarray) -> list[str]:
    """Replace a known node's empty text or title by its stored one."""
    cells = zip(given or [""] * len(positions), positions, strict=True)
    return [stored[at] if at >= 0 and not text.strip() else text for text, at in cells]
