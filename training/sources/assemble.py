"""From a node table, an edge table and a feature matrix to a graph. Every format ends here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import Graph, undirected
from training.sources import labels, lists, nodes
from training.sources.blocks import as_features, join
from training.sources.categories import Categories
from training.sources.inference import infer_features
from training.sources.links import find_ends, links_among, read_links
from training.sources.neighbours import listed_ends
from training.sources.options import SourceOptions
from training.sources.parts import Parts
from training.sources.reader import NodeReader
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
    ids, edges = _ids_and_edges(reader)
    classes, split = _classes_and_split(reader, ids)
    blocks = infer_features(reader, ids)
    for name in reader.columns_with("links"):
        if not (reader.id or parts.links):
            ids = nodes.numbered_by(lists.split(table, name, ids)[0], None, len(table), warnings)
        listed = read_links(listed_ends(table, name, ids), ids, warnings)
        edges = undirected(np.hstack([edges, listed]), len(table))
    if not edges.size:
        warnings.append(
            "The graph has no links, so each node stands alone. Give some with --edges or --links."
        )
    if parts.matrix:
        blocks.append(as_features(parts.matrix(ids.to_pylist(), warnings), warnings))
    if texts := reader.texts():
        blocks.append(bag_of_words(texts, options.stop_words))
    if not blocks:
        unused = "".join(
            f" {quote(name)} is {role}." for name, role in roles.items() if role.startswith("unused")
        )
        raise InvalidDataError(
            f"{table.name} has no column that can be a feature.{unused[:500]} "
            "Name columns with --text or --categorical, or a file with --features."
        )
    leaks = dict(labels.leaks(blocks, classes.codes))
    warnings.extend(
        f"Column {quote(name)} nearly gives the label away: alone it gets {share:.0%} of nodes right. If it "
        "is known only once the label is, leave it out with --ignore."
        for name, share in leaks.items()
    )
    features, x = join(blocks, table.name)
    marks = {"delimiter": table.delimiter, "columns": reader.numbers.marks}
    graph = Graph(
        ids=ids.to_pylist(),
        edges=edges,
        features=features,
        x=x,
        classes=classes.names,
        labels=classes.codes,
        split=split,
        titles=reader.titles(),
        texts=texts,
        source=source,
        reading={"leaks": leaks} | ({"decimal_marks": marks} if marks["columns"] else {}),
    )
    return Loaded(graph, warnings, {name: roles[name] for name in table.names})


def _ids_and_edges(reader: NodeReader) -> tuple[pa.ChunkedArray, np.ndarray]:
    parts, warnings = reader.parts, reader.warnings
    ids = nodes.read_ids(reader.table, reader.id) if reader.id else nodes.row_numbers(len(reader.table))
    if parts.keys or parts.links is None or not parts.links.columns:
        return ids, links_among(ids, parts.links, parts.keys, reader.options, warnings)
    # The links may show that the rows are numbered from 1.
    ends = find_ends(parts.links, ids, reader.options)
    ids = nodes.numbered_by(ends, ids if reader.id else None, len(ids), warnings)
    return ids, read_links(ends, ids, warnings)


def _classes_and_split(reader: NodeReader, ids: pa.ChunkedArray) -> tuple[Categories, np.ndarray | None]:
    table, column = reader.label_cells(ids.to_pylist())
    if column is None:
        raise nodes.no_label_error(table)
    classes = labels.read_labels(table, column, reader.options.unlabelled, reader.warnings)
    # A split in a file of labels comes before one in the node table.
    if not (reader.parts.labels and (splits := labels.split_columns(table, table.names))):
        table, splits = reader.table, reader.columns_with("split")
    return classes, labels.read_split(table, splits, classes, reader.warnings)
