"""`Runner`, which does the parts of a bulk job in this process. `cluster.py` does them on Dask instead."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from counterflow.engine.bulk import BulkExplainer
from counterflow.engine.engine import Engine
from counterflow.engine.request import Request

P = TypeVar("P")
T = TypeVar("T")
Convert = Callable[[Engine, Request, np.ndarray, pa.RecordBatch], T]
"""A function of the answers to one request for some subjects."""


class Runner:
    """Runs functions of a model on the parts of a job, and yields their results in order.

    A cluster pickles those functions, so each must lie at the top of a module, or be a `partial` of one.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def map(self, work: Callable[[Engine, P], T], parts: Sequence[P]) -> Iterator[T]:
        """Yield `work(engine, part)` for each part."""
        return (work(self.engine, part) for part in parts)

    def answers(self, request: Request, subjects: np.ndarray, convert: Convert[T]) -> Iterator[T]:
        """Answer a request for many subjects, and yield what `convert` makes of each batch of answers."""
        return converted(self.engine, request, convert, subjects)

    def close(self) -> None:
        """Release whatever the runner has started."""


def converted(
    engine: Engine, request: Request, convert: Convert[T], subjects: np.ndarray, cores: int | None = None
) -> Iterator[T]:
    """Run the bulk call here, and convert its batches. A bad request raises before the first is read."""
    batches = BulkExplainer(engine, request, subjects, cores).batches(lambda done, total: None)

    def results() -> Iterator[T]:
        first = 0
        for batch in batches:
            yield convert(engine, request, subjects[first : (first := first + len(batch))], batch)

    return results()


def unconverted(
    engine: Engine, request: Request, subjects: np.ndarray, batch: pa.RecordBatch
) -> pa.RecordBatch:
    return batch


def split(subjects: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut `subjects` into parts of that size. The last may be smaller."""
    return [subjects[first : first + size] for first in range(0, len(subjects), size)]
