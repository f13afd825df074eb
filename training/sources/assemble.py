"""From a node table, an edge table and a feature matrix to a graph. Every format ends here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import UNLABELLED, Graph, ListedLinks, undirected
from counterflow.support.tables.categories import Categories
from counterflow.support.tables.ids import read_ids
from counterflow.support.tables.table import Table
from training.sources import labels, lists, nodes
from training.sources.blocks import Block, as_features, join
from training.sources.inference import infer_features
from training.sources.links import by_keys, find_ends, list_links, read_links
from training.sources.neighbours import listed_ends
from training.sources.options import SourceOptions
from training.sources.parts import Parts
from training.sources.reader import SYNTHETIC, NodeReader
from training.sources.words import bag_of_words


@dataclass(frozen=True)
class Loaded:
    """A graph, and how its source was understood.

    Attributes:
        warnings: Sentences on whatever was left out, filled in or guessed. They quote the user's text.
        columns: For each column of the node table, its role or its feature kind.
        files: The names of the files that were read.
    """

    graph: Graph
    warnings: list[str] = field(default_factory=list)
    columns: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[str] = ()


def assemble(parts: Parts, source: str, options: SourceOptions) -> Loaded:
    """Make a graph of a format's parts, inferring whatever the options leave open."""
    warnings: list[str] = []
    reader = NodeReader(parts, options, warnings)
    table, roles = reader.table, reader.roles
    ids, links = _ids_and_links(reader)
    classes, split = _classes_and_split(reader, ids)
    blocks = infer_features(reader, ids)
    for name in reader.columns_with("links"):
        if not (reader.id or parts.links):
            ids = nodes.numbered_by(lists.split(table, name, ids)[0], None, len(table), warnings)
        ends = listed_ends(table, name, ids)
        links.append(_read_links(reader, None, ends, ids, options))
    edges, listed = _joined(links, len(table), options)
    if not edges.size:
        warnings.append(
            "The graph has no links, so each node stands alone. Give some with --edges or --links."
        )
    if parts.matrix:
        blocks.append(as_features(parts.matrix(ids.to_pylist(), warnings), warnings))
    if texts := reader.texts():
        blocks.append(bag_of_words(texts, options.stop_words))
    if not (blocks or options.keep_columns):
        unused = "".join(
            f" {quote(name)} is {role}." for name, role in roles.items() if role.startswith("unused")
        )
        raise InvalidDataError(
            f"{table.name} has no column that can be a feature.{unused[:500]} "
            "Name columns with --text or --categorical, or a file with --features."
        )
    leaks = dict(labels.leaks(blocks, classes.codes)) if options.read_classes else {}
    warnings.extend(
        f"Column {quote(name)} nearly gives the label away: alone it gets {share:.0%} of nodes right. If it "
        "is known only once the label is, leave it out with --ignore."
        for name, share in leaks.items()
    )
    features, x, missing = join(blocks, table.name) if blocks else Block((), np.empty((len(table), 0)))
    marks = {"delimiter": table.delimiter, "columns": reader.numbers.marks}
    reading = {"leaks": leaks, "units": reader.numbers.units, "zero_if_empty": reader.zero_if_empty}
    graph = Graph(
        ids=ids.to_pylist(),
        edges=edges,
        listed=listed,
        features=features,
        x=x,
        missing=missing,
        classes=classes.names,
        labels=classes.codes,
        split=split,
        titles=reader.titles(),
        texts=texts,
        source=source,
        synthetic=SYNTHETIC in roles.values(),
        reading=reading | ({"decimal_marks": marks} if marks["columns"] else {}),
    )
    return Loaded(graph, warnings, {name: roles[name] for name in table.names})


def _ids_and_links(reader: NodeReader) -> tuple[pa.ChunkedArray, list[ListedLinks]]:
    parts, warnings = reader.parts, reader.warnings
    ids = read_ids(reader.table, reader.id) if reader.id else nodes.row_numbers(len(reader.table))
    if parts.links is None or not parts.links.columns:
        return ids, []
    keys, options = by_keys(ids, parts.keys, reader.options, warnings)
    ends = find_ends(parts.links, keys, options)
    if not parts.keys:  # The links may show that the rows are numbered from 1.
        ids = keys = nodes.numbered_by(ends, ids if reader.id else None, len(ids), warnings)
    return ids, [_read_links(reader, parts.links, ends, keys, options)]


def _read_links(
    reader: NodeReader, table: Table | None, ends: Table, ids: pa.ChunkedArray, options: SourceOptions
) -> ListedLinks:
    """Read links as they are listed, or for training each once. Those of a column have no `table`."""
    if not options.keep_columns:
        return ListedLinks(read_links(ends, ids, reader.warnings))
    if table is None and options.link_values:
        raise InvalidDataError(
            f"The links that a column of {ends.name} lists have no values for {options.link_values[0][1]}. "
            "Give all links in one table with --edges."
        )
    return list_links(ends if table is None else table, ends, ids, options, reader.warnings)


def _joined(
    links: list[ListedLinks], count: int, options: SourceOptions
) -> tuple[np.ndarray, ListedLinks | None]:
    """Return `Graph.edges` and `Graph.listed`."""
    if options.link_values and not links:
        raise InvalidDataError(f"There are no links for {options.link_values[0][1]}. Give them with --edges.")
    if len(links) == 1 and not options.keep_columns:
        return links[0].pairs, None
    pairs = np.hstack([np.empty((2, 0), np.int64), *(each.pairs for each in links)])
    listed = links[0] if len(links) == 1 else ListedLinks(pairs)
    return undirected(pairs, count), listed if options.keep_columns else None


def _classes_and_split(reader: NodeReader, ids: pa.ChunkedArray) -> tuple[Categories, np.ndarray | None]:
    table, column = reader.label_cells(ids.to_pylist())
    if not reader.options.read_classes:
        classes = Categories(names=(), codes=np.full(len(table), UNLABELLED))
    elif column is None:
        raise nodes.no_label_error(table)
    else:
        classes = labels.read_labels(table, column, reader.options.unlabelled, reader.warnings)
    # A split in a file of labels comes before one in the node table.
    if not (reader.parts.labels and (splits := labels.split_columns(table, table.names))):
        table, splits = reader.table, reader.columns_with("split")
    return classes, labels.read_split(table, splits, classes, reader.warnings)
