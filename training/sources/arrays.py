"""Bare arrays of features, links or labels: Matrix Market, NumPy and SciPy."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import io, sparse

from counterflow.errors import InvalidDataError
from counterflow.support.tables import limits
from counterflow.support.tables.files import open_bytes, suffix
from counterflow.support.tables.names import listed

ARRAYS = {".mtx", ".npy", ".npz"}


def read_array(path: Path) -> np.ndarray | sparse.sparray:
    """Read a file with one of the extensions in `ARRAYS`."""
    with open_bytes(path) as stream:
        if suffix(path) == ".mtx":
            content = stream.read()
            rows, columns, values = io.mminfo(BytesIO(content))[:3]
            limits.check(max(rows, columns), limits.MAX_NODES, "rows or columns", path.name)
            limits.check(values, limits.MAX_VALUES, "values", path.name)
            return io.mmread(BytesIO(content), spmatrix=False)
        if suffix(path) == ".npy":
            return np.load(stream)
        if "format" not in (archive := np.load(stream)):
            if len(arrays := list(archive.values())) == 1:
                return arrays[0]
            raise InvalidDataError(
                f"{path.name} holds several arrays: {listed(archive.files)}. Save the one alone, with "
                "numpy.save or scipy.sparse.save_npz."
            )
        stream.seek(0)
        matrix = sparse.load_npz(stream)
        # SciPy trusts the indices that it is given, and would read or write past its arrays.
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format(full_check=True)
        return matrix


def check_matrix(x: np.ndarray | sparse.sparray, nodes: int, where: str) -> None:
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


def class_cells(labels: np.ndarray, classes: Sequence[str] | None, where: str) -> pa.Array:
    """Turn class numbers, (N,), into a column of labels. A negative number or NaN means none."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InvalidDataError(f"{where} has labels of shape {labels.shape}. Give one class for each node.")
    if labels.dtype.kind in "US":
        return pa.array(labels.astype(str))
    cells = pa.array(labels.astype(np.float64), mask=~(labels >= 0))
    if classes and labels[labels >= 0].max(initial=0) >= len(classes):
        raise InvalidDataError(
            f"{where} has class number {np.nanmax(labels)}, but {len(classes)} class names."
        )
    return pa.array(classes).take(cells.cast(pa.int64())) if classes else cells
