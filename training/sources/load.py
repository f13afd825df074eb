"""Reading whatever SOURCE names."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.support.tables.files import suffix
from training.sources.assemble import Loaded, assemble
from training.sources.edge_files import read_edges
from training.sources.folders import find_files, remarks
from training.sources.graph_files import read_content, read_npz
from training.sources.loans import loans_graph
from training.sources.matrices import read_features
from training.sources.networks import as_parts, from_apoc, read_network
from training.sources.node_tables import read_label_file, read_node_table
from training.sources.nodes import label_columns
from training.sources.options import FILE_OPTIONS, SourceOptions
from training.sources.papers import papers_graph
from training.sources.parts import Parts
from training.sources.pyg import PUBLIC, planetoid_folder, read_public
from training.sources.synthetic import synthetic_graph

_GENERATED: dict[str, Callable[[], Graph]] = {
    "papers": papers_graph,
    "synthetic": synthetic_graph,
    "loans": loans_graph,
}
_DEFAULTS = SourceOptions()


def load_source(source: str | Path, options: SourceOptions = _DEFAULTS) -> Loaded:
    """Read a built-in graph by its name, or a folder, a node table or a graph file.

    A `Path` is never taken for a built-in name.

    Raises:
        InvalidDataError: If it cannot be read, or could be read in several ways.
    """
    loaded = _load(source, options)
    # Files are named without their folders, which say nothing on another machine and may be private.
    given = asdict(options)
    if options.read_classes:  # Only an adopted model's bundle has cause to mention it.
        del given["read_classes"]
    given |= {flag: Path(given[flag]).name for flag in FILE_OPTIONS if given[flag]}
    reading = {
        **(loaded.graph.reading or {}),
        "options": given,
        "files": list(loaded.files),
        "columns": dict(loaded.columns),
    }
    return replace(loaded, graph=replace(loaded.graph, reading=reading))


def _load(source: str | Path, options: SourceOptions) -> Loaded:
    if isinstance(source, str) and source in (*_GENERATED, *PUBLIC):
        loaded = _load_built_in(source, options)
        if Path(source).exists():
            loaded.warnings.append(f"This is the built-in graph {source}. Write ./{source} for your own.")
        return loaded
    path = Path(source)
    if not source or not path.exists():
        raise InvalidDataError(
            f"There is no file or folder {quote(str(source), 300)}. "
            f"The built-in graphs are {', '.join((*_GENERATED, *PUBLIC))}."
        )
    name = path.resolve().name
    if path.is_dir() and (parts := planetoid_folder(path, options)):
        return assemble(with_files(parts, options), name, options)
    found = find_files(path, options)
    if suffix(found.nodes) == ".npz":
        parts = read_npz(found.nodes, options)
    else:
        parts = read_nodes(found.nodes, replace(options, labels=found.labels))
    if not options.labels and label_columns(parts.nodes, options):
        found = found._replace(labels=None)
    warnings = list(remarks(path, found, options))
    options = replace(options, edges=found.edges, features=found.features, labels=found.labels)
    loaded = assemble(with_files(parts, options), name, options)
    read = list(dict.fromkeys(file.name for file in found if file))
    return replace(loaded, warnings=warnings + loaded.warnings, files=read)


def _load_built_in(name: str, options: SourceOptions) -> Loaded:
    if name in PUBLIC:
        return assemble(with_files(read_public(name, options), options), name, options)
    if replace(options, keep_columns=False, read_classes=True) != _DEFAULTS:
        raise InvalidDataError(
            f"The built-in graph {name} takes no flags for files or columns. Write ./{name} for a folder of "
            "yours."
        )
    graph = _GENERATED[name]()
    if not options.read_classes:
        graph = replace(graph, classes=(), labels=np.full_like(graph.labels, UNLABELLED))
    return Loaded(graph)


def read_nodes(path: Path, options: SourceOptions, header: set[str] | None = None) -> Parts:
    """Parse a node table, or a graph file with its links. `header` is as `read_node_table` takes it."""
    if suffix(path) == ".content":
        return read_content(path, options.encoding)
    if network := read_network(path, options):
        return as_parts(network, options)
    table = read_node_table(path, options, header)
    return as_parts(network, options) if (network := from_apoc(table)) else Parts(table, None)


def with_files(parts: Parts, options: SourceOptions) -> Parts:
    """Add the files of links, features and labels that the options name."""
    if options.edges:
        links, keys = read_edges(Path(options.edges), options)
        parts = replace(parts, links=links, keys=keys)
    if options.features:
        parts = replace(parts, matrix=partial(read_features, Path(options.features), options))
    if options.labels:
        parts = replace(parts, labels=partial(read_label_file, Path(options.labels), options))
    return parts
