"""What was seen of each request in one run."""

import math
from array import array
from collections import Counter

import numpy as np
from pydantic_core import from_json

_COLUMNS = ("request", "due", "latency_ms", "compute_ms", "valid")


class Samples:
    """Five numbers for each 200, kept flat so that millions fit, and a count of everything else."""

    def __init__(self) -> None:
        self.errors: Counter[str] = Counter()
        self.seconds = 0.0  # From the first send to the last reply.
        self.cpu_seconds = 0.0  # The client's own.
        self.lags_ms = array("d")  # How late the client was, each time that it should have woken.
        self._numbers = array("d")

    def add(self, request: int, due: float, latency: float, status: int, body: bytes) -> None:
        """Record the reply to `requests[request]`, which was due `due` seconds into the run."""
        try:
            reply = from_json(body)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            self.errors[f"{status} unexpected_reply"] += 1
        elif status != 200:
            self.errors[f"{status} {reply.get('code', 'unexpected_reply')}"] += 1
        else:
            compute_ms = reply.get("timing", {}).get("compute_ms", math.nan)
            self._numbers.extend((request, due, 1000 * latency, compute_ms, reply.get("valid", math.nan)))

    def __len__(self) -> int:
        return len(self._numbers) // len(_COLUMNS)

    def __getitem__(self, column: str) -> np.ndarray:
        """One of `_COLUMNS` for every 200. What a reply did not say is NaN."""
        return np.array(self._numbers[_COLUMNS.index(column) :: len(_COLUMNS)])
