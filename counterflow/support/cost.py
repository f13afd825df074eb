"""Cost classes for work, which decide where a server runs it."""

from enum import IntEnum


class Cost(IntEnum):
    """How long a piece of work may take, from shortest to longest."""

    INSTANT = 0
    """Up to about a millisecond: so short that handing it to another thread would add much to it."""
    QUICK = 1
    """A fixed number of model passes, which many queries can share."""
    HEAVY = 2
    """A fixed number of passes that take over a few milliseconds: a hub, many features or a long query."""
    SHORT = 3
    """A search of some dozens of passes."""
    LONG = 4
    """A search of hundreds of passes, or of slow passes."""
