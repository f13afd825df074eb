"""One request's identity, clock and connection."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from starlette.types import Receive

from service.identity import ANONYMOUS, Identity


@dataclass(slots=True)
class Caller:
    """The state of one HTTP request. The gateway puts it in the request's scope, under `caller`."""

    request_id: str
    receive: Receive | None  # None for work that goes on whether or not its client stays.
    headers: dict[bytes, bytes]
    identity: Identity = ANONYMOUS
    arrival: float = field(default_factory=monotonic)
    # What the request's log line says beside its route and status. Never the user's text.
    logged: dict[str, Any] = field(default_factory=dict)
    answers: list[tuple[str, str]] = field(default_factory=list)  # Each counterfactual's method and status.
    _leaving: asyncio.Task[None] | None = None

    def on_leave(self, callback: Callable[[], None]) -> None:
        """Call back when the client hangs up or has its reply. The body must have been read."""
        if self.receive is not None:
            self._leaving = self._leaving or asyncio.create_task(_until_gone(self.receive))
            self._leaving.add_done_callback(lambda _: callback())


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
