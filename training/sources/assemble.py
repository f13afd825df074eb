"""From a node table, an edge table and a feature matrix to a graph. Every format ends here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from counterflow.errors import InvalidDataError, quote
from counterflow.graph import Graph
from training.sources import labels, limits, names, nodes
from training.sources.blocks import Block, join
from training.sources.columns import ColumnReader
from training.sources.links import find_ends, read_links
from training.sources.numbers import Numbers
from training.sources.options import SourceOptions
from training.sources.table import Table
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


@dataclass(frozen=True)
class Parts:
    """What a format's reader found.

    Attributes:
        matrix: Gives the features that are not columns of `nodes`, from the ids and the list of warnings.
    """

    nodes: Table
    links: Table | None
    matrix: Callable[[Sequence[str], list[str]], Block] | None = None


def assemble(parts: Parts, source: str, options: SourceOptions) -> Loaded:
    table = parts.nodes.with_header()
    if not len(table):
        raise InvalidDataError(f"{table.name} has no rows below its header. Export it again.")
    limits.check(len(table), limits.MAX_NODES, "nodes", table.name)
    warnings = list(table.warnings)
    roles = _named_roles(table, options)

    def free(or_role: str | None = None) -> list[str]:
        return [name for name in table.names if roles.get(name) in (None, or_role)]

    label = nodes.find_label(table, free(), options, warnings)
    roles[label] = "label"
    table = nodes.without_totals(table, label, warnings)
    split_columns = labels.split_columns(table, free())
    roles |= dict.fromkeys(split_columns, "split")
    id_column = nodes.find_id(table, free("text"), parts.links, options)
    if id_column:
        roles.setdefault(id_column, "id")
    ids, edges = _ids_and_edges(table, id_column, parts.links, options, warnings)
    classes = labels.read_labels(table, label, options.unlabelled, warnings)
    title = nodes.find_title(table, [name for name in table.names if name != label])

    blocks, texts = _read_columns(table, roles, title, parts.matrix is not None, options, warnings)
    if parts.matrix:
        blocks.append(parts.matrix(ids, warnings))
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
        ids=ids,
        edges=edges,
        features=features,
        x=x,
        classes=classes.names,
        labels=classes.codes,
        split=labels.read_split(table, split_columns, classes, warnings),
        titles=table.text(title).to_pylist() if title else None,
        texts=texts,
        source=source,
        reading={"leaks": leaks},
    )
    return Loaded(graph, warnings, {name: roles[name] for name in table.names})


def _named_roles(table: Table, options: SourceOptions) -> dict[str, str]:
    """The columns that the user has spoken for. Only the id may be text too."""
    roles: dict[str, str] = {}
    flags = {"text": options.text, "categorical": options.categorical, "ignore": options.ignore}
    for flag, wanted in (flags | {"label": (options.label,) if options.label else ()}).items():
        for name in (names.named(name, table.names, f"--{flag}", table.name) for name in wanted):
            if roles.setdefault(name, flag) != flag:
                raise InvalidDataError(
                    f"Column {quote(name)} is named by both --{roles[name]} and --{flag}. Choose one."
                )
    return {name: "ignored" if flag == "ignore" else flag for name, flag in roles.items()}


def _ids_and_edges(
    table: Table, column: str | None, links: Table | None, options: SourceOptions, warnings: list[str]
) -> tuple[list[str], np.ndarray]:
    ids = nodes.read_ids(table, column) if column else nodes.row_numbers(len(table))
    edges = np.empty((2, 0), np.int64)
    if links is not None and links.columns:
        ends = find_ends(links, ids, options)
        ids = nodes.numbered_by(ends, ids if column else None, len(table), warnings)
        edges = read_links(ends, ids, warnings)
    if not edges.size:
        warnings.append("The graph has no links, so each node stands alone. Name an edge table with --edges.")
    return ids.to_pylist(), edges


def _read_columns(
    table: Table,
    roles: dict[str, str],
    title: str | None,
    has_matrix: bool,
    options: SourceOptions,
    warnings: list[str],
) -> tuple[list[Block], list[str] | None]:
    """The features of the columns that have no other role, and each node's text. Fills in `roles`."""
    reader = ColumnReader(table, Numbers(table, options.decimal), warnings, options.keep_columns)
    categorical = [name for name, role in roles.items() if role == "categorical"]
    text = [name for name, role in roles.items() if role == "text"]
    # A title may be text as well, but a name or a caption is only shown.
    if title and title not in roles and (text or has_matrix or names.key(title) != "title"):
        roles[title] = "title"
    blocks = reader.read(
        [name for name in table.names if name not in roles or name in categorical], categorical
    )
    roles |= reader.kinds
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
