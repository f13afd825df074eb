"""From a node table, an edge table and a feature matrix to a graph. Every format ends here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import Graph, undirected
from training.sources import labels, limits, lists, names, nodes
from training.sources.blocks import Block, join
from training.sources.categories import Categories
from training.sources.columns import ColumnReader
from training.sources.ids import NUMERIC
from training.sources.links import Keys, find_ends, read_links
from training.sources.neighbours import listed_ends, lists_nodes
from training.sources.numbers import Numbers
from training.sources.options import SourceOptions
from training.sources.table import Table, matches
from training.sources.words import bag_of_words

_REPLACED = "unused: replaced by --labels"
_COLUMN_FLAGS = ("text", "categorical", "ignore", "vector", "indices", "links")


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


@dataclass(frozen=True)
class Parts:
    """What a format's reader found.

    Attributes:
        matrix: Gives the features that are not columns of `nodes`, from the ids and the list of warnings.
        keys: For links that do not go by the ids.
        id: The column of ids, where the format settles it.
        labels: Gives a file of labels with a row for each node, from the same as `matrix`.
    """

    nodes: Table
    links: Table | None
    matrix: Callable[[Sequence[str], list[str]], Block] | None = None
    keys: Keys | None = None
    id: str | None = None
    labels: Callable[[Sequence[str], list[str]], Table] | None = None


def assemble(parts: Parts, source: str, options: SourceOptions) -> Loaded:
    table = parts.nodes
    if not len(table):
        raise InvalidDataError(f"{table.name} has no rows below its header. Export it again.")
    limits.check(len(table), limits.MAX_NODES, "nodes", table.name)
    warnings = list(table.warnings)
    roles = _named_roles(parts, options)

    def free(or_role: str | None = None) -> list[str]:
        return [name for name in table.names if roles.get(name) in (None, or_role)]

    label = None if parts.labels else nodes.find_label(table, free(), options, warnings)
    roles |= {label: "label"} if label else dict.fromkeys(nodes.label_columns(table, options), _REPLACED)
    table = nodes.without_totals(table, label, warnings)
    parts = replace(parts, nodes=table)
    roles |= dict.fromkeys(labels.split_columns(table, free()), "split")
    if id_column := parts.id or nodes.find_id(table, free("text"), _named_ends(parts, roles), options):
        roles.setdefault(id_column, "id")
    ids, edges = _ids_and_edges(parts, id_column, options, warnings)
    classes, split = _classes_and_split(parts, ids, roles, options, warnings)
    title = nodes.find_title(table, [n for n in table.names if roles.get(n) not in ("label", _REPLACED)])
    blocks, texts = _read_columns(parts, ids, roles, title, options, warnings)
    for name in (name for name in table.names if roles[name] == "links"):
        if not (id_column or parts.links):
            ids = nodes.numbered_by(lists.split(table, name, ids)[0], None, len(table), warnings)
        listed = read_links(listed_ends(table, name, ids), ids, warnings)
        edges = undirected(np.hstack([edges, listed]), len(table))
    if not edges.size:
        warnings.append(
            "The graph has no links, so each node stands alone. Give some with --edges or --links."
        )
    if parts.matrix:
        blocks.append(parts.matrix(ids.to_pylist(), warnings))
    if texts:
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
    graph = Graph(
        ids=ids.to_pylist(),
        edges=edges,
        features=features,
        x=x,
        classes=classes.names,
        labels=classes.codes,
        split=split,
        titles=table.text(title).to_pylist() if title else None,
        texts=texts,
        source=source,
        reading={"leaks": leaks},
    )
    return Loaded(graph, warnings, {name: roles[name] for name in table.names})


def _named_roles(parts: Parts, options: SourceOptions) -> dict[str, str]:
    """The columns that the user or the format has spoken for. Only the id may be text too."""
    table, roles = parts.nodes, dict[str, str]()
    flags = {flag: getattr(options, flag) for flag in _COLUMN_FLAGS}
    for flag in ("vector", "indices") if parts.matrix else ():  # They may name that file's columns.
        flags[flag] = [name for name in table.names if options.list_kind(name) == flag]
    flags["label"] = [options.label] if options.label and parts.labels is None else []
    for flag, wanted in flags.items():
        for name in (names.named(name, table.names, f"--{flag}", table.name) for name in wanted):
            if roles.setdefault(name, flag) != flag:
                raise InvalidDataError(
                    f"Column {quote(name)} is named by both --{roles[name]} and --{flag}. Choose one."
                )
    roles = {name: "ignore" for name in table.names if name.endswith(":IGNORE")} | roles
    roles = {parts.id: "id"} | roles if parts.id else roles
    return {name: "ignored" if flag == "ignore" else flag for name, flag in roles.items()}


def _named_ends(parts: Parts, roles: Mapping[str, str]) -> Table | None:
    """A table of links' ends, by which the column of ids can be told."""
    for name in parts.nodes.names if parts.links is None else ():
        if roles[name] == "links" if name in roles else names.key(name) in names.LINK_LISTS:
            items = lists.split(parts.nodes, name)[0]
            # One number in each cell counts the links, and names none.
            return items if name in roles or not matches(parts.nodes.filled(name), NUMERIC).all() else None
    return parts.links


def _ids_and_edges(
    parts: Parts, column: str | None, options: SourceOptions, warnings: list[str]
) -> tuple[pa.ChunkedArray, np.ndarray]:
    ids = nodes.read_ids(parts.nodes, column) if column else nodes.row_numbers(len(parts.nodes))
    if parts.links is None or not parts.links.columns:
        return ids, np.empty((2, 0), np.int64)
    if parts.keys:
        keys = parts.keys(ids, warnings)[: len(ids)]
        return ids, read_links(find_ends(parts.links, keys, SourceOptions()), keys, warnings)
    ends = find_ends(parts.links, ids, options)
    ids = nodes.numbered_by(ends, ids if column else None, len(ids), warnings)
    return ids, read_links(ends, ids, warnings)


def _classes_and_split(
    parts: Parts, ids: pa.ChunkedArray, roles: Mapping[str, str], options: SourceOptions, warnings: list[str]
) -> tuple[Categories, np.ndarray | None]:
    table = split_table = parts.nodes
    rest, splits = ([name for name in roles if roles[name] == role] for role in ("label", "split"))
    if parts.labels:
        table = parts.labels(ids.to_pylist(), warnings)
        own = labels.split_columns(table, table.names)
        rest = [name for name in table.names if name not in own]
        split_table, splits = (table, own) if own else (split_table, splits)
    label = rest[0] if len(rest) == 1 else nodes.find_label(table, rest, options, warnings)
    classes = labels.read_labels(table, label, options.unlabelled, warnings)
    return classes, labels.read_split(split_table, splits, classes, warnings)


def _read_columns(
    parts: Parts,
    ids: pa.ChunkedArray,
    roles: dict[str, str],
    title: str | None,
    options: SourceOptions,
    warnings: list[str],
) -> tuple[list[Block], list[str] | None]:
    """The features of the columns that have no other role, and each node's text. Fills in `roles`."""
    table, has_matrix, has_edges = parts.nodes, parts.matrix is not None, bool(parts.links)
    numbers = Numbers(table, options.decimal)
    lists_ids = partial(lists_nodes, numbers, ids=ids, has_edges=has_edges)
    reader = ColumnReader(table, numbers, warnings, options.keep_columns, lists_ids)
    text = [name for name, role in roles.items() if role == "text"]
    # A title may be text as well, but a name or a caption is only shown.
    if title and title not in roles and (text or has_matrix or names.key(title) != "title"):
        roles[title] = "title"
    kinds = (None, "categorical", "vector", "indices")
    blocks = reader.read({name: roles.get(name) for name in table.names if roles.get(name) in kinds})
    roles |= reader.kinds
    for name in (name for name, kind in reader.kinds.items() if kind == "links"):
        if not has_edges:
            warnings.append(f"Column {quote(name)} lists ids, and is read as links. --ignore leaves it out.")
            continue
        roles[name] = "unused: lists of ids"
        if name not in (options.edge_source, options.edge_target):
            warnings.append(f"Column {quote(name)} lists ids, and is not used. --links adds them as links.")
    if found := [name for name, kind in reader.kinds.items() if kind == "text"]:
        if text or has_matrix:
            roles |= dict.fromkeys(found, "unused: free text")
            warnings.append(
                f"Free text in {names.listed(found)} is not used. Name it with --text to use its words."
            )
        else:
            text = found
            warnings.append(
                f"Free text in {names.listed(found)} is used as words. Choose with --text or --ignore."
            )
    cells = [table.text(name).to_pylist() for name in sorted(text, key=lambda name: name != title)]
    return blocks, ["\n".join(row) for row in zip(*cells, strict=True)] or None
