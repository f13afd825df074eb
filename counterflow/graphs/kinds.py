"""Inference of feature kinds from the values in a feature matrix."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from counterflow.features import Feature, FeatureKind
from counterflow.graphs.matrices import Matrix

# A matrix that is stored dense is a bag of words if it is at least this wide and at most this dense.
BAG_WIDTH = 100
BAG_DENSITY = 0.2


def matrix_features(x: Matrix, names: Sequence[str]) -> tuple[tuple[Feature, ...], Matrix]:
    """Infer the features of a finite matrix, (N, D). Return them and the matrix, as CSR if it holds words."""
    if _is_bag(x):
        bag = csr_array(x, dtype=np.float32)
        kind = kind_of(bag.data, otherwise="weight")
        return tuple(Feature(name, kind, word=True) for name in names), bag
    columns = (
        x.T if isinstance(x, np.ndarray) else np.split((by_column := x.tocsc()).data, by_column.indptr[1:-1])
    )
    return tuple(Feature(name, kind_of(values)) for name, values in zip(names, columns, strict=True)), x


def kind_of(values: np.ndarray, otherwise: FeatureKind = "continuous") -> FeatureKind:
    if (values != np.trunc(values)).any():
        return otherwise
    if values.min(initial=0) < 0:
        return "integer"
    return "binary" if values.max(initial=0) <= 1 else "count"


def _is_bag(x: Matrix) -> bool:
    size = x.shape[0] * x.shape[1]
    if isinstance(x, np.ndarray):
        return x.shape[1] >= BAG_WIDTH and x.min() >= 0 and np.count_nonzero(x) <= BAG_DENSITY * size
    return x.data.min(initial=0) >= 0 and x.nnz <= size / 2
