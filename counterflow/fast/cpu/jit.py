"""The decorators that compile this package's functions and classes with Numba."""

import sys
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
"""A wrapper for constant arguments, which stops Numba from compiling a function once for each value."""


class _OnlyForLinking(JITCodeLibrary):
    """A code library that skips optimisation and machine code, for functions that only run in an entry point.

    Numba optimises and emits every function with all that it calls, so a deep one a dozen times over. An
    entry point is optimised as a whole anyway, and skipping the rest cuts a minute's compiling to a third.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InnerCompiler(Compiler):
    """A Numba pipeline that compiles a function into an `_OnlyForLinking` library."""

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
    """Compile a function with its arithmetic exactly as written, which rounding to allowed values needs."""
    return njit(fastmath=False, **_OPTIONS)(function)


def vectorised(function: Function) -> Function:
    """Compile a function whose sums may be reordered. Infinities and NaN are kept, for bounds and masks."""
    return njit(fastmath={"reassoc", "contract", "nsz"}, **_OPTIONS)(function)


@dataclass_transform()
def struct(cls: type[T]) -> type[T]:
    """Turn a class into a dataclass that compiled code can create, mutate and pass as one pointer."""

    def preprocess_fields(self: types.StructRef, given: list[tuple[str, types.Type]]) -> tuple[object, ...]:
        return tuple((name, types.unliteral(kind)) for name, kind in given)

    numba_type = type(f"{cls.__name__}Type", (types.StructRef,), {"preprocess_fields": preprocess_fields})
    names = [field.name for field in fields(dataclass(cls))]  # type: ignore[arg-type]
    structref.define_constructor(cls, structref.register(numba_type), names)
    return cls


_clock_gettime: Any = types.ExternalFunction("clock_gettime", types.int32(types.int32, types.voidptr))
if sys.platform == "win32":
    _MONOTONIC = 0
    raise ImportError("they read a clock that Windows does not have")
_MONOTONIC = time.CLOCK_MONOTONIC


@compiled
def seconds() -> float:
    """Read the monotonic clock. Numba has none, and Python's would need the GIL."""
    timespec = np.empty(2, np.int64)
    _clock_gettime(_MONOTONIC, timespec.ctypes.data)
    return timespec[0] + 1e-9 * timespec[1]
