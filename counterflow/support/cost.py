"""How long a piece of work may take, which decides where a server runs it."""

from enum import IntEnum


class Cost(IntEnum):
    INSTANT = 0
    """Up to about a millisecond, which handing it to another thread would lengthen by a large part."""
    QUICK = 1
    """A fixed number of model passes, which many queries can share."""
    HEAVY = 2
    """The same, but they take over a few milliseconds: at a hub, on very many features, for a long query."""
    SHORT = 3
    """A search of some dozens of passes."""
    LONG = 4
    """A search of hundreds, or of slow ones."""
