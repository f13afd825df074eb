"""Sharing a process fairly: between its threads, the requests on its event loop, and refused clients."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator, Iterable
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_THREAD_SECONDS = 0.0002
_LOOP_SECONDS = 0.002
_YOUNG_OBJECTS = 20_000
_EACH_SECOND = 400
_AT_ONCE = 400
_LONGEST_SECONDS = 5.0


def tune_interpreter() -> None:
    """Switch threads sooner, and collect garbage less often, than Python does by default."""
    # An answer lets go of the GIL at each of its hundreds of tensor operations. Beside a thread that runs
    # plain Python, it would wait the usual 5 ms to get it back each time.
    sys.setswitchinterval(_THREAD_SECONDS)
    # A collection stops every thread, and at the usual 700 walks the requests under way again and again.
    gc.set_threshold(_YOUNG_OBJECTS)


async def giving_way(items: Iterable[T]) -> AsyncIterator[T]:
    """Yield `items`, and let other requests run whenever the work on them has held the loop for 2 ms."""
    since = monotonic()
    for item in items:
        if monotonic() - since > _LOOP_SECONDS:
            await asyncio.sleep(0)
            since = monotonic()
        yield item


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
