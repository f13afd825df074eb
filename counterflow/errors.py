"""The errors a user can cause or fix. Each has a stable `code`, and a message with cause and remedy."""

import difflib
import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

__all__ = [
    "ClusterError",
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

USER_FAULTS = Exception, SystemExit
"""What a user's code may raise that is its own failure. Ctrl-C is not."""
_SHORTLIST = 40
_PIECES = 8


class CounterflowError(Exception):
    """The base class of Counterflow's errors.

    Attributes:
        plain: For someone who did not write the request, what to show in place of the message, if anything.
    """

    code = "error"
    plain: str | None = None

    def plainly(self, plain: str) -> Self:
        self.plain = plain
        return self


class InvalidDataError(CounterflowError):
    """Training input that cannot be read, or cannot be trained on."""

    code = "invalid_data"


class DeviceError(CounterflowError):
    """A device that is misnamed, absent or not working."""

    code = "unavailable_device"


class ClusterError(CounterflowError):
    """Workers that cannot be started, reached or given the model."""

    code = "cluster_error"


class StoreError(CounterflowError):
    """A failed or refused operation on the model store."""

    code = "store_error"


class DamagedBundleError(StoreError):
    """A bundle whose files are missing, corrupt or inconsistent."""

    code = "damaged_bundle"


class NewerBundleError(StoreError):
    """A bundle that this version of Counterflow is too old to read."""

    code = "newer_bundle"


class UnknownModelError(CounterflowError):
    """A reference that matches no model of the required kind."""

    code = "unknown_model"


class UnknownNodeError(CounterflowError):
    """A node id that is not in the graph."""

    code = "unknown_node"


class UnknownGraphError(CounterflowError):
    """A graph id that the model does not hold."""

    code = "unknown_graph"


class InvalidRequestError(CounterflowError):
    """A well-formed request that this model cannot answer."""

    code = "invalid_request"
    plain: str | None = "The model cannot answer the question as it is put."


class UnknownClassError(InvalidRequestError):
    """A class that the model does not have."""

    code = "unknown_class"


class UnknownFeatureError(InvalidRequestError):
    """A feature name that the model does not have."""

    code = "unknown_feature"


class ContradictoryConstraintsError(InvalidRequestError):
    """Constraints that cannot all hold."""

    code = "contradictory_constraints"
    plain = "What is locked or left out conflicts with the model's rules. Unlock it, or put it back."


class OwnModelError(InvalidRequestError):
    """A user's own model that cannot be built, or fails on its input."""

    code = "own_model_error"
    plain = None  # The question is not at fault.


def summarise(error: BaseException, limit: int = 400) -> str:
    """Format an exception from third-party code as one line: its type and its shortened message."""
    text = " ".join(str(error).split()).rstrip(".")
    return f"{type(error).__name__}: {text[:limit]}{'…' * (len(text) > limit)}".removesuffix(": ")


def reason_of(fault: Mapping[str, Any]) -> str:
    """Return why Pydantic refused a value. `fault` is one of a `ValidationError`'s `errors()`."""
    return fault["msg"].removeprefix("Value error, ")


def field_and_reason(fault: Mapping[str, Any]) -> str:
    """Return `reason_of(fault)`, prefixed with the field's path if there is one."""
    field = f"{quote('.'.join(map(str, fault['loc'])), 200)}: " if fault["loc"] else ""
    return field + reason_of(fault)


def quote(value: object, limit: int = 80) -> str:
    """Format a user's value for a message: escaped, and cut to `limit` characters."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}…"


def nearest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the known names closest to `name`, or else lists the first few."""
    names = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    wanted = name[:80].casefold()
    if close := difflib.get_close_matches(wanted, _shortlist(wanted, by_folded), n=3):
        return f"Did you mean {' or '.join(quote(by_folded[match]) for match in close)}?"
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return f"Known: {', '.join(map(quote, names[:8])) or 'none'}{more}."


def _shortlist(wanted: str, names: Collection[str]) -> Collection[str]:
    """Keep the names that share most substrings with `wanted` (a typo spoils few), as difflib is slow."""
    if len(names) <= _SHORTLIST:
        return names
    step = -(-len(wanted) // _PIECES) or 1
    held: Counter[str] = Counter()
    for start in range(0, len(wanted), step):
        piece = wanted[start : start + 2 * step]
        held.update([name for name in names if piece in name])
    return heapq.nlargest(_SHORTLIST, held, key=lambda name: (held[name], -abs(len(name) - len(wanted))))
