"""Formats that hold a graph's labels with a matrix of features: LINQS and gnn-benchmark's .npz."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError
from counterflow.graphs.matrices import Matrix
from counterflow.support.tables import limits
from counterflow.support.tables.files import open_bytes
from counterflow.support.tables.formats import read_table
from counterflow.support.tables.numbers import Numbers
from counterflow.support.tables.table import Table
from training.sources.arrays import check_matrix, class_cells
from training.sources.blocks import RawBlock
from training.sources.links import array_links
from training.sources.options import SourceOptions
from training.sources.parts import Parts


def from_arrays(
    name: str, columns: Mapping[str, Any], links: Table, x: Matrix, names: Sequence[str] | None
) -> Parts:
    """Make parts of node columns that include `id`, `array_links` by position, and a matrix, (N, D)."""
    nodes = Table.of(name, columns, "node")
    check_matrix(x, len(nodes), name)
    if names is not None and len(names) != x.shape[1]:
        raise InvalidDataError(f"{name} has {x.shape[1]:,} features, but {len(names):,} names for them.")
    ends = {end: links.columns[end].to_numpy() for end in ("source", "target")}
    if len(links) and not all(0 <= at.min() <= at.max() < len(nodes) for at in ends.values()):
        raise InvalidDataError(
            f"{name} has a link to a node outside 0 to {len(nodes) - 1}. Correct its links."
        )
    ids = nodes.text("id")
    links = replace(links, columns={**links.columns, **{end: ids.take(at) for end, at in ends.items()}})
    return Parts(nodes, links, lambda *_: RawBlock.of(x, names, nodes.where))


def read_content(path: Path, encoding: str) -> Parts:
    """Read a LINQS `.content` file: each line is an id, the features and a class."""
    table = read_table(path, encoding=encoding, max_rows=limits.MAX_NODES)
    if len(table.names) < 3:
        raise InvalidDataError(f"Each line of {path.name} must hold an id, the features and a class.")
    first, *middle, last = table.names

    def matrix(*_: object) -> RawBlock:
        x = csr_array(np.array([Numbers(table, ".").require(name) for name in middle]).T)
        return RawBlock.of(x, None, table.where)

    return Parts(
        replace(table, columns={"id": table.columns[first], "label": table.columns[last]}, has_header=True),
        None,
        matrix,
    )


def read_npz(path: Path, options: SourceOptions) -> Parts:
    """Read the layout of gnn-benchmark: `adj_*` and `attr_*` as CSR parts, and `labels`."""
    with open_bytes(path) as stream:
        arrays = np.load(stream)
        if not {"adj_indptr", "labels"} <= set(arrays.files) or {"attr_indptr", "attr_matrix"}.isdisjoint(
            arrays.files
        ):
            list(arrays.values())  # If they are pickled, that is the fault to tell.
            raise InvalidDataError(
                f"{path.name} lacks some of the arrays of a graph: adj_*, attr_* and labels. "
                "If it holds features alone, give a node table and name this file with --features."
            )
        adjacency = _csr(arrays, "adj", path.name).tocoo()
        x = _csr(arrays, "attr", path.name) if "attr_indptr" in arrays else arrays["attr_matrix"]
        skipped: list[str] = []
        ids, words, classes = (
            _names(arrays, key, skipped) for key in ("node_names", "attr_names", "class_names")
        )
        columns: dict[str, Any] = {"id": ids or np.arange(adjacency.shape[0])}
        if options.read_classes:
            classes = classes and _without_common_folder(classes)
            columns["label"] = class_cells(arrays["labels"], classes, path.name)
        # Not exact, since PyG's readers of this layout make the links two-way unless told otherwise.
        links = array_links(
            path.name, np.array(adjacency.coords, np.int64), adjacency.data, options, "directed"
        )
        parts = from_arrays(path.name, columns, links, x, words)
    return replace(parts, nodes=replace(parts.nodes, warnings=tuple(skipped)))


def _csr(arrays: Mapping[str, np.ndarray], prefix: str, where: str) -> csr_array:
    data, indices, indptr, shape = (
        arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr", "shape")
    )
    limits.check(int(shape[0]), limits.MAX_NODES, "nodes", where)
    matrix = csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _names(arrays: Mapping[str, np.ndarray], key: str, warnings: list[str]) -> list[str] | None:
    try:
        return [name.strip() for name in arrays[key].astype(str).tolist()] if key in arrays else None
    except ValueError:
        warnings.append(
            f"The array {key} is pickled, so numbers stand in for it. Save it with .astype(str) to keep it."
        )
        return None


def _without_common_folder(classes: list[str]) -> list[str]:
    """Shorten classes that are paths in one folder of a tree of topics, as Cora's are."""
    folders = {name.rpartition("/")[0] for name in classes}
    return [name.rpartition("/")[2] for name in classes] if len(folders) == 1 else classes
