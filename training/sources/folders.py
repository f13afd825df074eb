"""Finding the node table, the edge table and the features among a folder's files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import names
from counterflow.support.tables.files import PICKLES, open_bytes, pickle_error, stem, suffix, with_header_file
from counterflow.support.tables.formats import TABLES, has_sheet
from counterflow.support.tables.rows import HEAD
from training.sources.arrays import ARRAYS
from training.sources.matrices import MATRICES, VOCABULARIES
from training.sources.networks import READERS
from training.sources.options import SourceOptions

_NOT_DATA = {"readme", "license", "licence", "citation", "class_names", *VOCABULARIES}
_NOT_DATA |= {"num-node-list", "num-edge-list"}
_ABOUT = {"readme", "license", "licence", "notes", "about", "description", "codebook", "dictionary"}
_USUAL = names.NODE_FILES | names.EDGE_FILES | names.FEATURE_FILES | names.LABEL_FILES
_AS_SOURCE = "the node table's path as SOURCE"
_GRAPHS = {".npz", ".graphml", ".gexf"}
_OTHER_GRAPHS = READERS.keys() - _GRAPHS - TABLES
_FEATURES = {*TABLES, *MATRICES, ".emb", ".emd", ".vec"}
_LISTS = {".sif", ".adjlist"}


class Files(NamedTuple):
    """The files of one graph. `nodes` is a node table, or a file that holds the whole graph."""

    nodes: Path
    edges: Path | None
    features: Path | None
    labels: Path | None


def find_files(source: Path, options: SourceOptions) -> Files:
    """Find the files that `options` does not name, in the folder `source` or beside the file `source`."""
    folder = source if source.is_dir() else source.parent
    where, files = f"The folder {quote(folder.resolve().name)}", _others(source, options)
    edges, features, label_file = options.files
    if source.is_dir() and (found := _by_layout(source, files)):
        return Files(found.nodes, edges or found.edges, features or found.features, label_file)
    matrices = [path for path in files if _is_features(path)]
    links = [path for path in files if _is_edges(path)] or [path for path in files if _lists_links(path)]
    others = [path for path in files if path not in matrices + links]
    # A table of features that has no other table beside it holds the labels too.
    tables = [path for path in matrices if suffix(path) in TABLES - MATRICES]
    nodes = _find_nodes(_without_prose(others) or tables or others, where) if source.is_dir() else source
    labels = [path for path in others if _is_labels(path) and not _is_labels(nodes)]
    beside = source.is_dir() or names.called(nodes.name, names.NODE_FILES)
    label_file = label_file or (labels[0] if len(labels) == 1 else None)
    if suffix(nodes) in _GRAPHS | _OTHER_GRAPHS:
        return Files(nodes, edges, features, label_file)
    links = [nodes] if has_sheet(nodes, names.EDGE_FILES) else _of_same_stem(links, nodes)
    matrices = [path for path in matrices if beside and path != nodes]
    edges, features = edges or _one(links, "--edges", where), features or _one(matrices, "--features", where)
    return Files(nodes, edges, features, label_file)


def _by_layout(folder: Path, files: list[Path]) -> Files | None:
    """Recognise OGB's `raw` folder and those of the TU data sets, whose tables have no header."""
    if any(stem(path) in names.NODE_FILES for path in files):
        return None
    raw = _data_files(folder / "raw") if (folder / "raw").is_dir() else []
    found = {stem(path): path for path in raw + files}
    if "node-label" in found and "edge" in found:
        return Files(found["node-label"], found["edge"], found.get("node-feat"), None)
    for name in (name.removesuffix("graph_indicator") for name in found if name.endswith("_graph_indicator")):
        if f"{name}node_labels" not in found:
            raise InvalidDataError(
                f"{folder.name} is a TU data set without classes of nodes. Add {name}node_labels.txt."
            )
        return Files(
            found[f"{name}node_labels"], found.get(f"{name}a"), found.get(f"{name}node_attributes"), None
        )
    return None


def remarks(source: Path, found: Files, options: SourceOptions) -> Iterator[str]:
    """Warn of the files that were passed over, or read without being named."""
    files = [] if suffix(found.nodes) in _GRAPHS else _others(source, options)
    for path in files:
        if suffix(path) in PICKLES and names.called(path.name, names.EDGE_FILES | names.FEATURE_FILES):
            yield str(pickle_error(path.name))
    if stem(found.nodes) == "node-label" and (found.nodes.resolve().parents[1] / "split").is_dir():
        yield "OGB's split folder is not read, so the scores cannot be compared with published ones."
    readable = (_FEATURES | _LISTS | _OTHER_GRAPHS) - _GRAPHS
    if not source.is_dir():
        if beside := [path.name for path in found[1:] if path in files and path]:
            yield f"Found beside {source.name}, and read with it: {names.listed(beside)}."
    elif unread := [path.name for path in files if path not in found and suffix(path) in readable]:
        yield f"Not read: {names.listed(unread)}. Name a file with --edges, --features or --labels to use it."


def _others(source: Path, options: SourceOptions) -> list[Path]:
    """List the files in or beside `source` that the user has not named."""
    given = {with_header_file(path)[0].resolve() for path in (source, *options.files) if path}
    return [
        path
        for path in _data_files(source if source.is_dir() else source.parent)
        if path.resolve() not in given
    ]


def _data_files(folder: Path) -> list[Path]:
    """List a folder's files, without hidden ones and the lock files that Excel leaves."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InvalidDataError(
            f"The folder {quote(str(folder))} cannot be listed: {error.strerror}."
        ) from error
    paths = [path for path in paths if path.is_file() and path.name[0] not in ".~" and not _is_about(path)]
    parts = {part for path in paths if "header" in stem(path) for part in with_header_file(path)[1:]}
    return [path for path in paths if path not in parts]


def _is_about(path: Path) -> bool:
    """Whether a file's name says that it describes the data."""
    return stem(path) in _NOT_DATA or (suffix(path) == ".txt" and names.called(path.name, _ABOUT))


def _without_prose(paths: Sequence[Path]) -> list[Path]:
    """Leave out the `.txt` files without a usual name whose lines no delimiter makes equally wide."""

    def is_table(path: Path) -> bool:
        with open_bytes(path) as stream:
            lines = [line for line in stream.read(2**20).splitlines()[:HEAD] if line.strip()]
        widths = (
            Counter(len(line.split(mark)) for line in lines) for mark in (b"\t", b";", b"|", b",", None)
        )
        return any(w > 1 and n > max(1, len(lines) * 0.6) for each in widths for w, n in each.items())

    return [
        path
        for path in paths
        if suffix(path) != ".txt" or stem(path) in _USUAL or (path.stat().st_size and is_table(path))
    ]


def _is_features(path: Path) -> bool:
    called = names.called(path.name, names.FEATURE_FILES) and not names.called(path.name, names.EDGE_FILES)
    return suffix(path) in _FEATURES and (called or stem(path) == "x")


def _is_edges(path: Path) -> bool:
    # One workbook may hold both tables, as nodes_and_edges.xlsx does.
    both = names.called(path.name, {"nodes"}) and suffix(path) == ".xlsx"
    return suffix(path) in TABLES and names.called(path.name, names.EDGE_FILES) and not both


def _lists_links(path: Path) -> bool:
    called = names.called(path.name, {"adj", "adjacency", "adjlist", "rels", *names.EDGE_FILES})
    return suffix(path) in _LISTS or (
        called and suffix(path) in TABLES | ARRAYS and not names.called(path.name, names.NODE_FILES)
    )


def _is_labels(path: Path) -> bool:
    return suffix(path) in {*TABLES, ".npy"} and names.of_labels(stem(path))


def _of_same_stem(edges: list[Path], nodes: Path) -> list[Path]:
    """Prefer the edge files that are named like the nodes' file, as `cora.cites` for `cora.content`."""
    return [path for path in edges if stem(path) == stem(nodes)] or edges


def _find_nodes(files: Sequence[Path], where: str) -> Path:
    tables = [path for path in files if suffix(path) in TABLES]
    tiers = (
        [path for path in tables if stem(path) in names.NODE_FILES],
        [path for path in tables if names.called(path.name, names.NODE_FILES)],
        [path for path in files if suffix(path) == ".content"],
        [path for path in files if suffix(path) in _GRAPHS],
        [path for path in tables if not _is_labels(path) and stem(path) != "notes"],
        [path for path in files if suffix(path) in _OTHER_GRAPHS],
        tables,
        [path for path in files if _is_labels(path)],
    )
    for tier in tiers:
        if found := _one([path for path in tier if not _is_labels(path)] or tier, _AS_SOURCE, where):
            return found
    for path in files:
        if suffix(path) in PICKLES:
            raise pickle_error(path.name)
    raise InvalidDataError(
        f"{where} has no node table, such as nodes.csv, and no graph file, such as GraphML. Export one, or "
        "give its path as SOURCE."
    )


def _one(paths: Sequence[Path], flag: str, where: str) -> Path | None:
    paths = (len(paths) > 1 and _without_prose(paths)) or paths
    return paths[0] if names.only([path.name for path in paths], flag, where) else None
