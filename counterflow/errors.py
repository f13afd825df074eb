"""The errors a user can cause or mend. Each has a stable `code`, and a message with cause and remedy."""

import difflib
import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

__all__ = [
    "ContradictoryConstraintsError",
    "CounterflowError",
    "DamagedBundleError",
    "DeviceError",
    "InvalidDataError",
    "InvalidRequestError",
    "NewerBundleError",
    "OwnModelError",
    "StoreError",
    "UnknownClassError",
    "UnknownFeatureError",
    "UnknownGraphError",
    "UnknownModelError",
    "UnknownNodeError",
]

_SHORTLIST = 40
_PIECES = 8


class CounterflowError(Exception):
    """The base of every error below."""

    code = "error"


class InvalidDataError(CounterflowError):
    """Training input cannot be read, or cannot be trained on."""

    code = "invalid_data"


class DeviceError(CounterflowError):
    code = "unavailable_device"


class StoreError(CounterflowError):
    code = "store_error"


class DamagedBundleError(StoreError):
    code = "damaged_bundle"


class NewerBundleError(StoreError):
    code = "newer_bundle"


class UnknownModelError(CounterflowError):
    code = "unknown_model"


class UnknownNodeError(CounterflowError):
    code = "unknown_node"


class UnknownGraphError(CounterflowError):
    code = "unknown_graph"


class InvalidRequestError(CounterflowError):
    """A well-formed request that this model cannot answer."""

    code = "invalid_request"


class UnknownClassError(InvalidRequestError):
    code = "unknown_class"


class UnknownFeatureError(InvalidRequestError):
    code = "unknown_feature"


class ContradictoryConstraintsError(InvalidRequestError):
    code = "contradictory_constraints"


class OwnModelError(InvalidRequestError):
    """A user's own model cannot be built, or fails on what it is given."""

    code = "own_model_error"


def summarise(error: BaseException, limit: int = 400) -> str:
    """An error from other people's code, on one line."""
    text = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {text[:limit]}{'…' * (len(text) > limit)}".removesuffix(": ")


def reason_of(fault: Mapping[str, Any]) -> str:
    """Why Pydantic refused a value. `fault` is one of a `ValidationError`'s `errors()`."""
    return fault["msg"].removeprefix("Value error, ")


def field_and_reason(fault: Mapping[str, Any]) -> str:
    """The same, after the path of its field if it has one."""
    field = f"{quote('.'.join(map(str, fault['loc'])), 200)}: " if fault["loc"] else ""
    return field + reason_of(fault)


def quote(value: object, limit: int = 80) -> str:
    """A user's value as it may stand in a message: escaped, and cut to `limit` characters."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}…"


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names closest to `name`, or else the first few."""
    names = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    wanted = name[:80].casefold()
    if close := difflib.get_close_matches(wanted, _shortlist(wanted, by_folded), n=3):
        return f"Did you mean {' or '.join(quote(by_folded[match]) for match in close)}?"
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return f"Known: {', '.join(map(quote, names[:8])) or 'none'}{more}."


def _shortlist(wanted: str, names: Collection[str]) -> Collection[str]:
    """The names that hold the most pieces of `wanted`. A slip spoils only a few, and difflib is slow."""
    if len(names) <= _SHORTLIST:
        return names
    step = -(-len(wanted) // _PIECES) or 1
    held: Counter[str] = Counter()
    for start in range(0, len(wanted), step):
        piece = wanted[start : start + 2 * step]
        held.update([name for name in names if piece in name])
    return heapq.nlargest(_SHORTLIST, held, key=lambda name: (held[name], -abs(len(name) - len(wanted))))
