"""Rate-limiting the 503s of an overloaded server."""

import asyncio
from time import monotonic

_EACH_SECOND = 400
_AT_ONCE = 400
_LONGEST_SECONDS = 5.0


class Refusals:
    """Delays refusals beyond a steady rate, so that clients that retry at once cannot starve the others.

    A refusal costs as much as a quick answer, and some clients ignore `Retry-After`.
    """

    def __init__(self) -> None:
        self._turn = 0.0

    def delay(self, now: float) -> float:
        """Return the seconds that the next refusal must wait."""
        earliest = now - _AT_ONCE / _EACH_SECOND
        self._turn = min(max(self._turn, earliest) + 1 / _EACH_SECOND, now + _LONGEST_SECONDS)
        return max(self._turn - now, 0.0)

    async def wait(self, deadline: float) -> None:
        now = monotonic()
        if (seconds := min(self.delay(now), deadline - now)) > 0:
            await asyncio.sleep(seconds)
