"""Replaying a fixed-shape computation on the CPU, as a CUDA graph does on a GPU.

On a few hundred numbers, a PyTorch operation costs several times what NumPy's does. So one run is taped,
with every intermediate tensor kept as a buffer, and a replay is a list of NumPy calls from buffer to
buffer. Views need no replay, since they share those buffers. An operation with no entry here is
replayed by PyTorch itself: the tables change the speed, not the result.

Where the run read a value in order to branch, a replay checks that it finds the same one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

Step = Callable[[], object]

_UFUNCS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "add": np.add,
    "bitwise_and": np.bitwise_and,
    "bitwise_not": np.invert,
    "bitwise_or": np.bitwise_or,
    "ceil": np.ceil,
    "div": np.divide,
    "eq": np.equal,
    "exp": np.exp,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "pow": np.power,
    "round": np.rint,
    "sub": np.subtract,
    "tanh": np.tanh,
}
_REDUCTIONS: dict[str, Callable[..., object]] = {
    "all": np.logical_and.reduce,
    "amax": np.maximum.reduce,
    "any": np.logical_or.reduce,
    "logsumexp": np.logaddexp.reduce,
    "max": np.maximum.reduce,
    "sum": np.add.reduce,
}
_FACTORIES = {"arange", "full", "full_like", "new_zeros", "ones_like", "scalar_tensor", "zeros_like"}


class DivergedError(Exception):
    """With these inputs, the computation would take a branch that the tape does not hold."""


def record_tape(compute: Callable[[Tensor], Tensor], inputs: Tensor) -> Callable[[], Tensor]:
    """A function that runs `compute` on whatever `inputs` then holds, into one fixed output."""
    with _Tape() as tape:
        outputs = compute(inputs)
    steps = tape.steps

    def replay() -> Tensor:
        with np.errstate(all="ignore"):  # As in PyTorch, infinities and NaN are ordinary values.
            for step in steps:
                step()
        return outputs

    return replay


class _Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        if isinstance(result, int | float):
            self.steps.append(partial(_expect, result, partial(op, *args, **kwargs)))
        elif not op.is_view:
            self.steps += _in_numpy(op, result, args, kwargs) or [_in_torch(op, result, args, kwargs)]
        return result


def _expect(recorded: float, read: Callable[[], float]) -> None:
    if read() != recorded:
        raise DivergedError


def _in_torch(op: Any, result: Any, args: Any, kwargs: dict[str, Any]) -> Step:
    @torch.no_grad()
    def step() -> None:
        again = op(*args, **kwargs)
        for kept, new in [(result, again)] if isinstance(result, Tensor) else zip(result, again, strict=True):
            kept.copy_(new)

    return step


def _in_numpy(op: Any, result: Any, args: Any, kwargs: dict[str, Any]) -> list[Step]:
    """The calls that write `op`'s result into `result`, or none if it has no translation."""
    name = op.overloadpacket.__name__.strip("_")
    if name in _FACTORIES:
        return [partial(result.numpy().__setitem__, ..., result.numpy().copy())]
    if not isinstance(result, Tensor) or (kwargs and name not in ("to_copy", "clone")):
        return []
    out, values = _as_numpy(result), [_as_numpy(arg) for arg in args]
    if name in _UFUNCS and len(values) == _UFUNCS[name].nin:
        return [_ufunc(_UFUNCS[name], out, *values)]
    match name, values:
        case ("to_copy" | "clone", [x]) | ("copy", [_, x]):
            return [partial(out.__setitem__, ..., x)]
        case "relu", [x]:
            return [_ufunc(np.maximum, out, x, 0)]
        case "clamp", [x, *ends]:
            bounds = [
                pair for pair in zip((np.maximum, np.minimum), ends, strict=False) if pair[1] is not None
            ]
            return [_ufunc(bound, out, out if i else x, end) for i, (bound, end) in enumerate(bounds)]
        case "mm", [a, b] if out.flags.c_contiguous:
            return [partial(a.dot, b, out)]
        case "addmm", [x, a, b] if out.flags.c_contiguous and result is not args[0]:
            return [partial(a.dot, b, out), _ufunc(np.add, out, out, x)]
        case "addcmul", [x, a, b] if result is not args[0]:
            return [_ufunc(np.multiply, out, a, b), _ufunc(np.add, out, out, x)]
        case "where", [condition, a, b]:
            return [partial(out.__setitem__, ..., b), partial(np.copyto, out, a, where=condition)]
        case "masked_fill", [_, mask, value] if result is args[0]:
            return [partial(np.copyto, out, value, where=mask)]
        case "cat", [parts, axis]:
            return [partial(np.concatenate, parts, axis, out)]
        case "index_select", [x, axis, index] if x.flags.c_contiguous:
            return [partial(x.take, index, axis, out)]
        case "take", [x, index] if x.flags.c_contiguous:
            return [partial(x.take, index, None, out)]
        case "gather", [x, axis, index] if x.flags.c_contiguous and axis == x.ndim - 1:
            starts = np.arange(x.size).reshape(x.shape)[..., :1][tuple(map(slice, index.shape))].copy()
            places = np.empty(index.shape, np.intp)
            return [_ufunc(np.add, places, starts, index), partial(x.take, places, None, out)]
        case _, [x, [axis], *_] if name in _REDUCTIONS:
            return [partial(_REDUCTIONS[name], x, axis, None, out, out.ndim == x.ndim)]
        case _, [x] if name in _REDUCTIONS:
            return [partial(_REDUCTIONS[name], x, None, None, out)]
        case "argmax", [x, int(axis), *_]:
            return [partial(x.argmax, axis, out, keepdims=out.ndim == x.ndim)]
    return []


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_numpy(each) for each in value]
    return value.detach().numpy() if isinstance(value, Tensor) else value


def _ufunc(ufunc: np.ufunc, out: np.ndarray, *values: Any) -> Step:
    # NumPy would turn a Python number into an array anew at every call.
    dtype = np.result_type(*values)
    arrays = (value if isinstance(value, np.ndarray) else np.array(value, dtype) for value in values)
    # Operands of one shape, and single numbers, take a path that skips NumPy's general iterator.
    units = tuple(axis for axis, size in enumerate(out.shape) if size == 1)

    def squeezed(array: np.ndarray) -> np.ndarray:
        return array[(None,) * (out.ndim - array.ndim) + (...,)].squeeze(None if array.size == 1 else units)

    return partial(ufunc, *map(squeezed, arrays), out=squeezed(out))
