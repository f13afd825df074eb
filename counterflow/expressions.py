"""A profile's expressions: arithmetic and comparisons over columns. They are parsed, and never executed."""

import ast
import math
import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from counterflow.errors import quote

LONGEST = 500
"""The most characters in an expression."""


class Op(IntEnum):
    """One instruction of a stack machine. The first two push a value, and the others replace the top two."""

    NUMBER = 0
    COLUMN = 1
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    DIVIDE = 5
    POWER = 6
    MIN = 7
    MAX = 8
    LESS = 9
    AT_MOST = 10
    EQUAL = 11
    UNEQUAL = 12


Step = tuple[Op, float | str]

_ARITHMETIC: Mapping[type, Op] = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.Div: Op.DIVIDE,
    ast.Pow: Op.POWER,
}
_COMPARISONS: Mapping[type, Op] = {
    **dict.fromkeys((ast.Lt, ast.Gt), Op.LESS),
    **dict.fromkeys((ast.LtE, ast.GtE), Op.AT_MOST),
    ast.Eq: Op.EQUAL,
    ast.NotEq: Op.UNEQUAL,
}
_FUNCTIONS = {"min": Op.MIN, "max": Op.MAX}
_ALLOWED = (
    "Use numbers, columns, + - * / **, comparisons, 'and', 'or', 'not', min and max. "
    "Put a column's name in `backticks` unless it is one word"
)


class Expression(NamedTuple):
    """A parsed expression.

    Attributes:
        steps: Its instructions in postfix order, each with its number or its column's name.
        is_condition: Its value is 1 for true or 0 for false.
    """

    steps: tuple[Step, ...]
    is_condition: bool

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(name) for op, name in self.steps if op is Op.COLUMN))


@lru_cache(maxsize=1024)
def parse(text: str) -> Expression:
    """Parse an expression, or raise a `ValueError` that says what is wrong with it."""
    if len(text) > LONGEST:
        raise ValueError(f"an expression has at most {LONGEST} characters")
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        quoted[name := f"_{len(quoted)}{'_' * LONGEST}"] = match[1]  # No other name is so long.
        return f" {name} "

    source = " ".join(re.sub(r"`([^`]+)`", stand_in, text).split())
    try:
        if "#" in source:
            raise SyntaxError("it holds a '#'")
        tree = ast.parse(source, mode="eval").body
        return Expression(tuple(_steps(tree, quoted)), _is_condition(tree))
    except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
        raise ValueError(f"{quote(text, 80)} cannot be read. {_ALLOWED}") from error


def _is_condition(node: ast.expr) -> bool:
    negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return negation or isinstance(node, ast.Compare | ast.BoolOp)


def _steps(node: ast.expr, quoted: Mapping[str, str]) -> Iterator[Step]:
    def joined(op: Op, first: Iterator[Step], *others: Iterator[Step]) -> Iterator[Step]:
        yield from first
        for other in others:
            yield from (*other, (op, 0.0))

    def of(part: ast.expr | float) -> Iterator[Step]:
        return _steps(part, quoted) if isinstance(part, ast.expr) else iter([(Op.NUMBER, part)])

    def compared(sign: ast.cmpop, left: ast.expr, right: ast.expr) -> Iterator[Step]:
        sides = (right, left) if isinstance(sign, ast.Gt | ast.GtE) else (left, right)
        return joined(_COMPARISONS[type(sign)], *map(of, sides))

    match node:
        case ast.Constant(value=int() | float() as value) if math.isfinite(value):
            return of(float(value))
        case ast.Name(id=name):
            return iter([(Op.COLUMN, quoted.get(name, name))])
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return joined(_ARITHMETIC[type(op)], of(left), of(right))
        case ast.UnaryOp(ast.USub(), operand):
            return joined(Op.SUBTRACT, of(0.0), of(operand))
        case ast.UnaryOp(ast.Not(), operand):
            return joined(Op.EQUAL, of(0.0), of(operand))
        case ast.Compare(left, signs, others) if all(type(sign) in _COMPARISONS for sign in signs):
            pairs = zip(signs, pairwise([left, *others]), strict=True)
            return joined(Op.MIN, *(compared(sign, *sides) for sign, sides in pairs))
        case ast.BoolOp(op, values):
            truths = (joined(Op.UNEQUAL, of(0.0), of(value)) for value in values)
            return joined(Op.MIN if isinstance(op, ast.And) else Op.MAX, *truths)
        case ast.Call(ast.Name(id=name), values, []) if name in _FUNCTIONS and len(values) > 1:
            return joined(_FUNCTIONS[name], *map(of, values))
    raise SyntaxError(type(node).__name__)
