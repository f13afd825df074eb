"""Small loops that the compiler turns into vector instructions. NumPy's own take far longer to compile."""

import numpy as np

from counterflow.fast.cpu.jit import compiled, vectorised

f32 = np.float32

_TANH_IS_ONE = f32(9)
_TANH_ODD = tuple(f32(c / 135135) for c in (1, 378, 17325, 135135))
_TANH_EVEN = tuple(f32(c / 135135) for c in (28, 3150, 62370, 135135))
_EXP_SERIES = tuple(f32(1 / np.prod(np.arange(1, n + 1))) for n in range(10, -1, -1))


@compiled
def floats(size: int) -> np.ndarray:
    return np.empty(size, np.float32)


@compiled
def doubles(size: int) -> np.ndarray:
    return np.empty(size, np.float64)


@compiled
def integers(size: int) -> np.ndarray:
    return np.empty(size, np.int64)


@compiled
def copy(x: np.ndarray) -> np.ndarray:
    result = doubles(len(x))
    for j in range(len(x)):
        result[j] = x[j]
    return result


@compiled
def zeros(size: int) -> np.ndarray:
    result = doubles(size)
    for j in range(size):
        result[j] = 0.0
    return result


@compiled
def indices(start: int, stop: int) -> range:
    """Return an unsigned range, which spares every array access the check for a negative index."""
    return range(np.uint64(start), np.uint64(stop))


@vectorised
def inner(table: np.ndarray, row: int, vector: np.ndarray) -> np.float32:
    total = f32(0)
    for k in range(table.shape[1]):
        total += table[row, k] * vector[k]
    return total


@vectorised
def squash(values: np.ndarray, stretches: np.ndarray, start: int, stop: int) -> None:
    """Replace `values[start:stop]` with their tanh, and set `stretches` to its exp, both exact to float32.

    A call to the C library's functions would keep the loop from being vectorised.
    """
    a, b, e = _TANH_ODD, _TANH_EVEN, _EXP_SERIES
    for j in indices(start, stop):
        # tanh(s / 4) = p / q by Padé's approximant, and then the double-angle formula twice.
        x = min(max(values[j], -_TANH_IS_ONE), _TANH_IS_ONE) * f32(0.25)
        y = x * x
        p, q = x * (((a[0] * y + a[1]) * y + a[2]) * y + a[3]), ((b[0] * y + b[1]) * y + b[2]) * y + b[3]
        p, q = f32(2) * p * q, p * p + q * q
        s = f32(2) * p * q / (p * p + q * q)
        # On [-1, 1], eleven terms of the series suffice.
        series = (((e[0] * s + e[1]) * s + e[2]) * s + e[3]) * s + e[4]
        series = (((series * s + e[5]) * s + e[6]) * s + e[7]) * s + e[8]
        values[j], stretches[j] = s, (series * s + e[9]) * s + e[10]
