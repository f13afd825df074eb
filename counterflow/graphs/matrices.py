"""Feature and adjacency matrices, dense or sparse, on their way between SciPy and PyTorch."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

Matrix: TypeAlias = np.ndarray | csr_array


def normalised_adjacency(edges: np.ndarray, num_nodes: int) -> csr_array:
    """Build Â = D^-½ (A + I) D^-½, for distinct undirected `edges`, (2, E)."""
    loops = np.arange(num_nodes)
    rows = np.concatenate([edges[0], edges[1], loops], dtype=np.int32)
    columns = np.concatenate([edges[1], edges[0], loops], dtype=np.int32)
    root = np.bincount(rows).astype(np.float32) ** -0.5
    return csr_array((root[rows] * root[columns], (rows, columns)), shape=(num_nodes, num_nodes))


def weighted_adjacency(links: np.ndarray, degrees: np.ndarray) -> csr_array:
    """Build a subgraph's part of Â from its `links`, (2, E), and its nodes' `degrees` in the whole graph."""
    senders, receivers = links
    loops, root = np.arange(len(degrees)), (degrees + 1).astype(np.float32) ** -0.5
    rows, columns = np.divmod(
        np.sort(np.append(receivers, loops) * len(loops) + np.append(senders, loops)), len(loops)
    )
    starts = np.append(0, np.bincount(rows).cumsum())
    return csr_array((root[rows] * root[columns], columns, starts), shape=(len(loops), len(loops)))


def submatrix(adjacency: csr_array, nodes: np.ndarray) -> csr_array:
    """Take the rows and columns of the sorted `nodes`. Unlike SciPy's indexing, other nodes cost nothing."""
    rows = adjacency[nodes]
    places = np.searchsorted(nodes, rows.indices).clip(max=len(nodes) - 1)
    inside = nodes[places] == rows.indices
    starts = np.concatenate([[0], np.cumsum(inside)])[rows.indptr]
    return csr_array((rows.data[inside], places[inside], starts), shape=(len(nodes), len(nodes)))


def among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Test which `values` are in the sorted array `ordered`, in a fraction of the time of `np.isin`."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(ordered.searchsorted(values), mode="clip") == values


def spans(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Expand the ranges that begin at `first`: for each position, its range's number and the position."""
    place = np.arange(len(first)).repeat(counts)
    return place, np.arange(len(place)) + (first - counts.cumsum() + counts)[place]


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def to_torch(matrix: Matrix, device: torch.device) -> Tensor:
    """Convert a matrix to a tensor, which is sparse if the matrix is."""
    if isinstance(matrix, np.ndarray):
        return torch.from_numpy(matrix).to(device)
    matrix = matrix if matrix.has_sorted_indices else matrix.sorted_indices()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        starts, columns, values = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(starts, columns, values, matrix.shape, check_invariants=False).to(
            device
        )


def to_tensors(name: str, matrix: Matrix) -> dict[str, Tensor]:
    """Split a matrix into the dense tensors that a bundle stores."""
    if isinstance(matrix, np.ndarray):
        return {name: torch.from_numpy(np.require(matrix, requirements=["C", "W"]))}
    parts = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": matrix.shape}
    return {f"{name}.{part}": torch.as_tensor(values) for part, values in parts.items()}


def from_tensors(name: str, tensors: Mapping[str, Tensor]) -> Matrix:
    """Rebuild the matrix that `to_tensors` split, without copying."""
    if name in tensors:
        return tensors[name].numpy()
    parts = tuple(tensors[f"{name}.{part}"].numpy() for part in ("data", "indices", "indptr"))
    return csr_array(parts, shape=tuple(tensors[f"{name}.shape"].tolist()))


@dataclass(frozen=True)
class SparseRows:
    """A sparse matrix on a device, from which a few rows are read at a time.

    Attributes:
        longest: The most entries that any row has.
    """

    starts: Tensor
    columns: Tensor
    values: Tensor
    width: int
    longest: int

    @classmethod
    def of(cls, matrix: csr_array, device: torch.device) -> Self:
        starts, columns, values = (
            torch.from_numpy(part).to(device) for part in (matrix.indptr, matrix.indices, matrix.data)
        )
        return cls(starts, columns, values, matrix.shape[1], int(np.diff(matrix.indptr).max()))

    def entries(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """List the stored entries of `rows`: each one's place in `rows`, its column and its value."""
        first = self.starts[rows].long()
        counts = self.starts[rows + 1] - first
        place = torch.repeat_interleave(counts)
        entry = torch.arange(len(place), device=rows.device) + (first - counts.cumsum(0) + counts)[place]
        return place, self.columns[entry].long(), self.values[entry]

    def __getitem__(self, rows: Tensor) -> Tensor:
        """Read `rows` as dense. Each reads as many entries as the longest, so no shape depends on them."""
        if not self.longest:
            return self.values.new_zeros(len(rows), self.width)
        first, end = (starts.index_select(0, rows).unsqueeze(1) for starts in (self.starts, self.starts[1:]))
        entry = first + torch.arange(self.longest, device=rows.device).unsqueeze(0)
        own = entry < end
        entry = entry.clamp_(max=len(self.values) - 1)
        dense = self.values.new_zeros(len(rows), self.width)
        return dense.scatter_add_(1, self.columns.take(entry).long(), self.values.take(entry) * own)
