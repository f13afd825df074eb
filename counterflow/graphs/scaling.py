"""The map between the user's units, in float64, and a model's inputs, in float32."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from counterflow.graphs.matrices import Matrix

_VALUES_AT_A_TIME = 1 << 16


def model_width(columns: int) -> int:
    """Return the model's input width. A coupling block needs two halves, so one column is padded to two."""
    return max(columns, 2)


@dataclass(frozen=True)
class Scaler:
    """The affine map u = x · factor + offset, for each of D columns."""

    factor: Tensor
    offset: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        u = torch.addcmul(self.offset, x, self.factor).float()
        return pad(u, (0, 1)) if x.shape[-1] == 1 else u

    def inverse(self, u: Tensor) -> Tensor:
        return (u[..., : len(self.factor)] - self.offset) / self.factor

    def then(self, gain: Tensor) -> Self:
        """Return the scaler that applies this one and then multiplies by `gain`."""
        gain = gain[: len(self.factor)]
        return type(self)(self.factor * gain, self.offset * gain)

    def matrix(self, x: Matrix) -> Matrix:
        """Scale a NumPy or SciPy matrix. A sparse one fills in only the columns that have an offset."""
        factor, offset = self.factor.cpu().numpy(), self.offset.cpu().numpy()
        rows, columns = x.shape
        if isinstance(x, np.ndarray):
            u = np.zeros((rows, model_width(columns)), dtype=np.float32)
            for first in range(0, rows, step := 1 + _VALUES_AT_A_TIME // u.shape[1]):
                u[first : first + step, :columns] = x[first : first + step] * factor + offset
            return u
        scaled = csr_array((x.data * factor[x.indices], x.indices, x.indptr), shape=x.shape)
        if offset.any():
            scaled = scaled + csr_array(np.ones((rows, 1))) @ csr_array(offset[None])
        shifted = scaled.astype(np.float32)
        shifted.resize(rows, model_width(columns))
        return shifted
