"""How this package's functions and classes are compiled."""

import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from numba import njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.experimental import structref

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])

variable: Callable[[int], int] = np.int64  # type: ignore[assignment]
"""Wraps a constant argument, for each of whose values Numba would compile the function again."""


class _OnlyForLinking(JITCodeLibrary):
    """Numba optimises and emits every function with all that it calls, so a deep one a dozen times over.

    These functions only ever run inside an entry, which is optimised as a whole. Skipping that work for
    them takes the time to compile from a minute to a third of it.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InnerCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags.no_compile = True
        state.library = _OnlyForLinking(state.targetctx.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        # Callers look a function up by its entry point. With no machine code, any new built-in will do.
        result = result._replace(entry_point={}.update)
        state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result


_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _InnerCompiler,
}


def compiled(function: Function) -> Function:
    """Arithmetic exactly as written, which rounding to allowed values depends on."""
    return njit(fastmath=False, **_OPTIONS)(function)


def vectorised(function: Function) -> Function:
    """Sums may be reordered. Infinities and NaN keep their meaning, since bounds and masks use them."""
    return njit(fastmath={"reassoc", "contract", "nsz"}, **_OPTIONS)(function)


@dataclass_transform()
def struct(cls: type[T]) -> type[T]:
    """A dataclass that compiled code can make and change, and passes as one pointer."""

    def preprocess_fields(self: types.StructRef, given: list[tuple[str, types.Type]]) -> tuple[object, ...]:
        return tuple((name, types.unliteral(kind)) for name, kind in given)

    numba_type = type(f"{cls.__name__}Type", (types.StructRef,), {"preprocess_fields": preprocess_fields})
    names = [field.name for field in fields(dataclass(cls))]  # type: ignore[arg-type]
    structref.define_constructor(cls, structref.register(numba_type), names)
    return cls


_clock_gettime: Any = types.ExternalFunction("clock_gettime", types.int32(types.int32, types.voidptr))
_MONOTONIC = time.CLOCK_MONOTONIC


@compiled
def seconds() -> float:
    """A monotonic clock. Numba has none, and Python's would need the GIL."""
    timespec = np.empty(2, np.int64)
    _clock_gettime(_MONOTONIC, timespec.ctypes.data)
    return timespec[0] + 1e-9 * timespec[1]
