"""Reading whatever SOURCE names."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from counterflow.errors import InvalidDataError, quote
from counterflow.graph import Graph
from training.sources import limits, names
from training.sources.assemble import Loaded, Parts, assemble
from training.sources.files import suffix
from training.sources.folders import find_files
from training.sources.graph_files import read_content, read_npz, read_xml
from training.sources.links import edge_header
from training.sources.loans import loans_graph
from training.sources.matrices import read_features
from training.sources.nodes import node_header
from training.sources.options import SourceOptions
from training.sources.papers import papers_graph
from training.sources.pyg import PUBLIC, planetoid_folder, read_public
from training.sources.synthetic import synthetic_graph
from training.sources.tables import read_table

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
    given = asdict(options) | {
        flag: file and Path(file).name
        for flag, file in (("edges", options.edges), ("features", options.features))
    }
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
    name, warnings = path.resolve().name, list[str]()
    if path.is_dir() and (parts := planetoid_folder(path)):
        return assemble(_with_files(parts, options.edges, options.features, options), name, options)
    files = find_files(path, options, warnings)
    parts = _with_files(_read_nodes(files.nodes, options), files.edges, files.features, options)
    loaded = assemble(parts, name, options)
    read = list(dict.fromkeys(file.name for file in files if file))
    return replace(loaded, warnings=warnings + loaded.warnings, files=read)


def _load_built_in(name: str, options: SourceOptions) -> Loaded:
    if name in PUBLIC:
        return assemble(
            _with_files(read_public(name), options.edges, options.features, options), name, options
        )
    if replace(options, keep_columns=False) != _DEFAULTS:
        raise InvalidDataError(
            f"The built-in graph {name} takes no flags for files or columns. Write ./{name} for a folder of "
            "yours."
        )
    return Loaded(_GENERATED[name]())


def _read_nodes(path: Path, options: SourceOptions) -> Parts:
    match suffix(path):
        case ".npz":
            return read_npz(path)
        case ".graphml" | ".gexf":
            return read_xml(path)
        case ".content":
            return read_content(path, options.encoding)
    header, encoding = node_header(options), options.encoding
    return Parts(
        read_table(
            path, header=header, encoding=encoding, sheets=names.NODE_FILES, max_rows=limits.MAX_NODES
        ),
        None,
    )


def _with_files(parts: Parts, edges: Path | None, features: Path | None, options: SourceOptions) -> Parts:
    if edges:
        links = read_table(
            Path(edges), header=edge_header(options), encoding=options.encoding, sheets=names.EDGE_FILES
        )
        parts = replace(parts, links=links)
    if features:
        parts = replace(parts, matrix=partial(read_features, Path(features), options))
    return parts
