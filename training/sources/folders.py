"""Finding the node table, the edge table and the features among a folder's files."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from counterflow.errors import InvalidDataError, quote
from training.sources import names
from training.sources.files import PICKLES, pickle_error, stem, suffix
from training.sources.graph_files import GRAPH_FILES
from training.sources.matrices import MATRICES, VOCABULARIES
from training.sources.options import SourceOptions
from training.sources.tables import TABLES, has_sheet

_NOT_DATA = {"readme", "license", "licence", "notes", "citation", "class_names", *VOCABULARIES}
_AS_SOURCE = "the node table's path as SOURCE"
_READABLE = TABLES | MATRICES
_PARTS = names.EDGE_FILES | names.FEATURE_FILES


class Files(NamedTuple):
    """`nodes` is a node table, or a file that holds the whole graph."""

    nodes: Path
    edges: Path | None
    features: Path | None


def find_files(source: Path, options: SourceOptions, warnings: list[str]) -> Files:
    """`source` is a folder or the nodes' file. What `options` does not name is looked for there."""
    folder = source if source.is_dir() else source.parent
    where = f"The folder {quote(folder.resolve().name)}"
    given = {path.resolve() for path in (source, options.edges, options.features) if path}
    files = [path for path in _data_files(folder) if path.resolve() not in given]
    features = [path for path in files if _is_features(path)]
    edges = [path for path in files if _is_edges(path)]
    others = [path for path in files if path not in features + edges]
    # A table of features that has no other table beside it holds the labels too.
    tables = [path for path in features if suffix(path) not in MATRICES]
    nodes = _find_nodes(others or tables, where) if source.is_dir() else source
    features = [path for path in features if path != nodes]
    if suffix(nodes) in GRAPH_FILES:
        return Files(nodes, options.edges, options.features)
    if has_sheet(nodes, names.EDGE_FILES):
        edges = [nodes]
    if not source.is_dir() and not _called(nodes, names.NODE_FILES):
        features = []
    found = Files(
        nodes,
        options.edges or _one(_of_same_stem(edges, nodes), "--edges", where),
        options.features or _one(features, "--features", where),
    )
    if pickled := [path for path in files if suffix(path) in PICKLES and _called(path, _PARTS)]:
        warnings.append(str(pickle_error(pickled[0].name)))
    if source.is_dir():
        if unread := [
            path.name for path in files if path not in found and suffix(path) in _READABLE - GRAPH_FILES
        ]:
            warnings.append(
                f"Not read: {names.listed(unread)}. Name a file with --edges or --features to use it."
            )
    elif beside := [path.name for path in found[1:] if path and path.resolve() not in given]:
        warnings.append(f"Found beside {nodes.name}, and read with it: {names.listed(beside)}.")
    return found


def _data_files(folder: Path) -> list[Path]:
    """Without hidden files, and the lock files that Excel leaves."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InvalidDataError(
            f"The folder {quote(str(folder))} cannot be listed: {error.strerror}."
        ) from error
    return [
        path for path in paths if path.is_file() and path.name[0] not in ".~" and stem(path) not in _NOT_DATA
    ]


def _called(path: Path, words: Collection[str]) -> bool:
    return any(word in words for word in names.parts(path.name))


def _is_features(path: Path) -> bool:
    called = _called(path, names.FEATURE_FILES) and not _called(path, names.EDGE_FILES)
    return suffix(path) in _READABLE and (called or stem(path) == "x")


def _is_edges(path: Path) -> bool:
    # One workbook may hold both tables, as nodes_and_edges.xlsx does.
    both = _called(path, {"nodes"}) and suffix(path) == ".xlsx"
    return suffix(path) in TABLES and _called(path, names.EDGE_FILES) and not both


def _of_same_stem(edges: list[Path], nodes: Path) -> list[Path]:
    """`cora.cites` belongs to `cora.content`, whatever else is there."""
    return [path for path in edges if stem(path) == stem(nodes)] or edges


def _find_nodes(files: Sequence[Path], where: str) -> Path:
    tables = [path for path in files if suffix(path) in TABLES]
    tiers = (
        [path for path in tables if stem(path) in names.NODE_FILES],
        [path for path in tables if _called(path, names.NODE_FILES)],
        [path for path in files if suffix(path) == ".content"],
        [path for path in files if suffix(path) in GRAPH_FILES],
        tables,
    )
    for tier in tiers:
        if found := _one(tier, _AS_SOURCE, where):
            return found
    for path in files:
        if suffix(path) in PICKLES:
            raise pickle_error(path.name)
    raise InvalidDataError(
        f"{where} has no node table, such as nodes.csv, and no GraphML, GEXF or .npz graph. Export one, or "
        "give its path as SOURCE."
    )


def _one(paths: Sequence[Path], flag: str, where: str) -> Path | None:
    return paths[0] if names.only([path.name for path in paths], flag, where) else None
