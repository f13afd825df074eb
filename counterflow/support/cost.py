"""How long a piece of work may take, which decides where a server runs it."""

from enum import IntEnum


class Cost(IntEnum):
    INSTANT = 0
    """About a tenth of a millisecond: less than it takes to hand work to another thread."""
    QUICK = 1
    """A fixed number of model passes, which many queries can share."""
    HEAVY = 2
    """The same, but they take over a few milliseconds: at a hub, on very many features, for a long query."""
    SHORT = 3
    """A search of some dozens of passes."""
    LONG = 4
    """A search of hundreds, or of slow ones."""
