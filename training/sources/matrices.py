"""Features in a file of their own: Matrix Market, NumPy, SciPy, a JSON map or a table."""

import json
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import io, sparse
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from training.sources import limits
from training.sources.blocks import Block, matrix_block
from training.sources.feature_tables import read_feature_table
from training.sources.files import open_bytes, open_text, stem, suffix
from training.sources.names import listed
from training.sources.options import SourceOptions
from training.sources.table import column_names, counted

MATRICES = {".mtx", ".npy", ".npz", ".json"}
VOCABULARIES = {"vocabulary", "vocab", "feature_names"}


def read_features(path: Path, options: SourceOptions, ids: Sequence[str], warnings: list[str]) -> Block:
    """One row for each of `ids`. A `vocabulary.txt` beside the file names columns that have no name."""
    names = None
    if suffix(path) == ".json":
        with open_text(path, options.encoding) as stream:
            x, names = _from_map(json.load(stream), path, ids, options.encoding, warnings)
    elif suffix(path) in MATRICES:
        with open_bytes(path) as binary:
            x = _read_matrix(binary, path)
    else:
        x, names = read_feature_table(path, options, ids, warnings)
    check_matrix(x, len(ids), path.name)
    names = names or _vocabulary(path, options.encoding)
    if names is not None and len(names) != x.shape[1]:
        raise InvalidDataError(
            f"{path.name} has {x.shape[1]:,} columns, but the vocabulary beside it has {len(names):,} lines. "
            "List one name a line for every column, or remove the vocabulary."
        )
    return matrix_block(x, names, lambda row: f"{path.name}, node {quote(ids[row])}", warnings)


def check_matrix(x: Any, nodes: int, where: str) -> None:
    if x.ndim != 2 or x.dtype.kind not in "biuf" or not x.shape[1]:
        raise InvalidDataError(
            f"{where} holds {x.dtype} values of shape {x.shape}. Features must be real numbers, a row for "
            "each node."
        )
    limits.check_matrix(x.shape[0], x.shape[1], x.size, where)
    if x.shape[0] != nodes:
        remedy = (
            "Transpose it." if x.shape[1] == nodes else "Give one row for each node, in the nodes' order."
        )
        raise InvalidDataError(
            f"{where} has {x.shape[0]:,} rows of features, but there are {nodes:,} nodes. {remedy}"
        )
    if hasattr(x, "check_format"):
        # SciPy trusts the indices that it is given, and would read or write past its arrays.
        try:
            x.check_format(full_check=True)
        except ValueError as error:
            raise InvalidDataError(
                f"{where} is a damaged sparse matrix: {error}. Export it again."
            ) from error


def _read_matrix(stream: IO[bytes], path: Path) -> Any:
    if suffix(path) == ".mtx":
        content = stream.read()
        rows, columns, values = io.mminfo(BytesIO(content))[:3]
        limits.check_matrix(rows, columns, values, path.name)
        return io.mmread(BytesIO(content), spmatrix=False)
    if suffix(path) == ".npy":
        return np.load(stream)
    arrays = np.load(stream)
    if len(arrays.files) == 1:
        return arrays[arrays.files[0]]
    if "format" not in arrays:
        raise InvalidDataError(
            f"{path.name} holds several arrays: {listed(arrays.files)}. Save the features alone, with "
            "numpy.save or scipy.sparse.save_npz."
        )
    stream.seek(0)
    return sparse.load_npz(stream)


def _vocabulary(beside: Path, encoding: str) -> list[str] | None:
    for path in sorted(beside.parent.iterdir()):
        if stem(path) in VOCABULARIES and suffix(path) == ".txt":
            with open_text(path, encoding) as stream:
                return column_names([line for line in stream if line.strip()], path.name)
    return None


def _from_map(
    lists: object, path: Path, ids: Sequence[str], encoding: str, warnings: list[str]
) -> tuple[np.ndarray | csr_array, list[str] | None]:
    """Each node's list names or numbers the features that it has, unless all are vectors of one length."""
    if not isinstance(lists, dict) or not all(isinstance(items, list) for items in lists.values()):
        raise InvalidDataError(f'{path.name} must map each node id to a list, as in {{"7": [0, 12]}}.')
    _report_mismatch(lists, path.name, ids, warnings)
    rows = [lists.get(node, []) for node in ids]
    items = [item for row in rows for item in row]
    kinds = set(map(type, items))
    names = None
    if kinds == {str}:
        names = sorted(set(items))
        position = {name: column for column, name in enumerate(names)}
        items = [position[item] for item in items]
    elif kinds and kinds <= {int, float} and _are_vectors(rows, items):
        width = max(map(len, rows))
        return np.array([row or [np.nan] * width for row in rows], np.float64), None
    elif kinds != {int} or min(items) < 0:
        raise InvalidDataError(
            f"The lists in {path.name} must hold feature names, or feature numbers from 0, or vectors of "
            "one length."
        )
    width = max(max(items) + 1, 0 if names else len(_vocabulary(path, encoding) or ()))
    limits.check(width, limits.MAX_FEATURES, "features", path.name)
    x = csr_array(
        (np.ones(len(items), np.float32), items, np.cumsum([0, *map(len, rows)])), shape=(len(ids), width)
    )
    x.sum_duplicates()
    x.data[:] = 1
    return x, names


def _are_vectors(rows: list[list[Any]], items: list[Any]) -> bool:
    """Feature numbers are whole, from 0, and seldom repeat within a list."""
    filled = [row for row in rows if row]
    if len(set(map(len, filled))) > 1:
        return False
    repeats = sum(len(set(row)) < len(row) for row in filled)
    return min(items) < 0 or float in map(type, items) or 2 * repeats > len(filled)


def _report_mismatch(lists: dict[str, Any], name: str, ids: Sequence[str], warnings: list[str]) -> None:
    absent = [node for node in ids if node not in lists]
    if len(absent) == len(ids):
        raise InvalidDataError(
            f"{name} has none of the node ids, such as {quote(ids[0])}. Name their column with --id."
        )
    if absent:
        warnings.append(
            f"{name} has no features for {counted(len(absent), 'node')}, such as {quote(absent[0])}."
        )
    if unknown := sorted(lists.keys() - set(ids)):
        warnings.append(
            f"{name}: {counted(len(unknown), 'unknown node')} left out, such as {quote(unknown[0])}."
        )
