"""Taking turns within a process: between its threads, and between the requests on its event loop."""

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


def shorten_thread_turns() -> None:
    """An answer lets go of the GIL at each of its hundreds of tensor operations.

    Beside a thread that runs plain Python, it would wait Python's usual 5 ms to get it back each time.
    """
    sys.setswitchinterval(_THREAD_SECONDS)


def collect_less_often() -> None:
    """A collection stops every thread, and at Python's 700 walks the requests under way again and again."""
    gc.set_threshold(_YOUNG_OBJECTS)


async def giving_way(items: Iterable[T]) -> AsyncIterator[T]:
    """`items`, with a turn of the loop whenever the work on them has kept it for a while."""
    since = monotonic()
    for item in items:
        if monotonic() - since > _LOOP_SECONDS:
            await asyncio.sleep(0)
            since = monotonic()
        yield item
