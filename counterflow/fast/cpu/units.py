"""SIMD operations on a hidden layer as one value, which the processor keeps in its vector registers.

A loop over an array's 64 elements spends most of its time on entering and leaving, and on memory.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from counterflow.fast.cpu.arrays import UNITS

Units = Any
"""A vector of `UNITS` float32 numbers."""

_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, UNITS)
_ZEROS = ir.Constant(_VECTOR, None)
_ANY_ORDER = ("reassoc", "contract", "nsz")


class _UnitsType(types.Type):
    """The Numba type of `Units`."""


@register_model(_UnitsType)
class _UnitsModel(models.PrimitiveModel):
    """The data model that stores `Units` as one LLVM vector."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_UNITS = _UnitsType("Units")


def _address(context: Any, builder: Any, table_type: Any, table: Any, place: Any) -> Any:
    data = context.make_array(table_type)(context, builder, table).data
    return builder.bitcast(builder.gep(data, [builder.mul(place, place.type(UNITS))]), _VECTOR.as_pointer())


def _check(table: Any) -> None:
    if (table.dtype, table.ndim, table.layout) != (types.float32, 2, "C"):
        raise TypeError(f"Expected a C-ordered float32 table, not {table}.")


_operation: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


@_operation
def row(typing: Any, table: Any, place: Any) -> Any:
    """Load `table[place]` from a table that has `UNITS` columns."""
    _check(table)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, table, *values), align=4)

    return _UNITS(table, types.int64), emit


@_operation
def set_row(typing: Any, table: Any, place: Any, units: Any) -> Any:
    """Store `units` in `table[place]`."""
    _check(table)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, table, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.none(table, types.int64, _UNITS), emit


@_operation
def no_units(typing: Any) -> Any:
    """Return a vector of zeros."""
    return _UNITS(), lambda *_: _ZEROS


@_operation
def plus(typing: Any, total: Any, amount: Any, units: Any) -> Any:
    """Return total + amount · units."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_ZEROS, values[1], ir.IntType(32)(0))
        amounts = builder.shuffle_vector(
            first, _ZEROS, ir.Constant(ir.VectorType(ir.IntType(32), UNITS), None)
        )
        return builder.fadd(values[0], builder.fmul(amounts, values[2], flags=_ANY_ORDER), flags=_ANY_ORDER)

    return _UNITS(_UNITS, types.float32, _UNITS), emit


@_operation
def dot(typing: Any, one: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, kind = f"llvm.vector.reduce.fadd.v{UNITS}f32", ir.FunctionType(_FLOAT, [_FLOAT, _VECTOR])
        total = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(total, [_FLOAT(0), builder.fmul(*values, flags=_ANY_ORDER)], fastmath=_ANY_ORDER)

    return types.float32(_UNITS, _UNITS), emit


@_operation
def where_positive(typing: Any, gate: Any, units: Any) -> Any:
    """Return `units` where `gate` is above 0, and 0 elsewhere. With both the same, this is ReLU."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], _ZEROS), values[1], _ZEROS)

    return _UNITS(_UNITS, _UNITS), emit
