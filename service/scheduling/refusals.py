"""The pace at which a full server says so."""

import asyncio
from time import monotonic

_EACH_SECOND = 400
_AT_ONCE = 400
_LONGEST_SECONDS = 5.0


class Refusals:
    """A refusal costs as much as a quick answer, and a client that ignores `Retry-After` asks again at once.

    So beyond a steady rate they are held back, which keeps such clients from taking the time of the others.
    """

    def __init__(self) -> None:
        self._turn = 0.0

    def delay(self, now: float) -> float:
        """How long the next refusal must wait."""
        earliest = now - _AT_ONCE / _EACH_SECOND
        self._turn = min(max(self._turn, earliest) + 1 / _EACH_SECOND, now + _LONGEST_SECONDS)
        return max(self._turn - now, 0.0)

    async def wait(self, deadline: float) -> None:
        now = monotonic()
        if (seconds := min(self.delay(now), deadline - now)) > 0:
            await asyncio.sleep(seconds)
