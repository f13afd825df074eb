"""Feature rows that all sum to 1, or all have length 1. An edited row is rescaled, so that it stays so."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from counterflow.errors import InvalidRequestError, quote
from counterflow.features import Feature
from counterflow.graphs.matrices import Matrix

RESCALED = "rescaled"
"""The code of the warning by which a reply says that its node's row is rescaled."""
NORMS = {1: "sums to 1", 2: "has length 1"}


def norm_of(x: Matrix, dtype: torch.dtype = torch.float32) -> int | None:
    """Return the p-norm, 1 or 2, that is 1 for every row that is not empty, if there is one."""
    if (
        min(x.shape) < 2
        or not dtype.is_floating_point
        or np.isin(x if isinstance(x, np.ndarray) else x.data, (0, 1)).all()
    ):
        return None
    for p in NORMS:
        sizes = (abs(x) ** p).sum(1, dtype=np.float64)
        if np.allclose(sizes[sizes > 0], 1, 0, max(1e-4, 2 * torch.finfo(dtype).eps)):
            return p
    return None


def were_counts(x: Matrix) -> bool:
    """Test whether each row holds only whole multiples of its least value, as normalised counts do."""
    rows = csr_array(x)
    sizes = np.diff(rows.indptr)
    least = np.minimum.reduceat(rows.data, rows.indptr[:-1][sizes > 0]).repeat(sizes[sizes > 0])
    return np.allclose(multiples := rows.data / least, multiples.round(), 0, 0.02)


def rescaled(rows: Tensor, norm: int | None) -> Tensor:
    if norm != 1:
        return rows if norm is None else torch.nn.functional.normalize(rows, norm, dim=-1)
    # Unlike abs, this has a gradient at zero, which tells a search that a new word thins out the others.
    return rows / rows.where(rows >= 0, -rows).sum(-1, keepdim=True).clamp(min=1e-12)


def refuse_rescaling(features: Sequence[Feature], limited: Collection[str]) -> None:
    """Refuse limits on numbers that rescaling would move. A word stays present or absent, as it was."""
    for name in (feature.name for feature in features if feature.name in limited and not feature.word):
        raise InvalidRequestError(
            f"{quote(name)} can be neither held nor limited, since a changed row is rescaled as a whole. "
            "Normalise raw features in 'transform' or, if rows need not stay so, give transform=lambda data: "
            "data."
        )
