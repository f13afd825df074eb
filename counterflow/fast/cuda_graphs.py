"""CUDA graph replay of a method's quick pass, whose small operations cost more to launch than to run."""

import warnings
import weakref
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import cast

import numpy as np
import torch

from counterflow.fast.base import Batch, Bounds, Results
from counterflow.fast.layout import RUNNER_UP
from counterflow.fast.reference import Inputs, Outputs, ReferenceKernel, compact
from counterflow.methods.base import Explainer
from counterflow.methods.search.budget import Budget
from counterflow.support.precision import full_precision

_POOL_STREAMS = 32
_WARM_UPS = 2

# PyTorch allows one capture at a time.
_capturing = Lock()
_leased: set[tuple[int, int]] = set()


@dataclass(frozen=True)
class _Recording:
    """A captured CUDA graph, with the static tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: Inputs
    outputs: Outputs


class CudaGraphKernel:
    """A kernel for one method's quick pass on one classifier, at a few batch sizes, constrained or not.

    A batch takes the smallest recording that has room. Rows do not depend on each other, so those past its
    end keep whatever an earlier batch left there. The recordings share one pool of memory, so one is
    replayed at a time, and its outputs are read before the next.

    If the capture fails, it warns and accepts nothing, and the reference runs the same work uncaptured.
    """

    def __init__(
        self,
        reference: ReferenceKernel,
        classifier: str,
        explainer: Explainer,
        sizes: Sequence[int],
        constrained: Sequence[bool] = (True, False),
    ) -> None:
        self._reference = reference
        self._job = classifier, explainer
        self._sizes = sorted(sizes)
        self._recordings: dict[tuple[int, bool], _Recording] = {}
        self._replaying = Lock()
        if reference.columns.formulas is not None:  # Settling a row waits for the device.
            return
        try:
            with _capturing, torch.cuda.device(reference.device):
                self._record_all(constrained)
        except RuntimeError as error:
            self._recordings.clear()
            warnings.warn(
                f"{explainer.label} could not be captured as a CUDA graph, and runs uncaptured: {error}",
                RuntimeWarning,
                stacklevel=1,
            )

    def capacity(self, batch: Batch) -> int:
        fits = batch.quick_only and batch.rows is None and (batch.classifier, batch.explainer) == self._job
        return self._sizes[-1] if fits and (self._sizes[-1], bool(batch.bounds)) in self._recordings else 0

    def classify(self, batch: Batch) -> np.ndarray:
        return self._reference.classify(batch)

    def explain(self, batch: Batch, budget: Budget) -> Results:
        count = len(batch.aims)
        recording = self._recordings[self._sizes[bisect_left(self._sizes, count)], bool(batch.bounds)]
        given, (table, by_feature, head_starts) = Inputs.of(batch, torch.device("cpu")), recording.outputs
        with self._replaying, torch.cuda.device(self._reference.device), torch.inference_mode():
            recording.inputs.aims[:count] = given.aims
            if recording.inputs.limits is not None:
                recording.inputs.limits.copy_(given.limits)  # type: ignore[arg-type]
            cast(torch.Tensor, recording.inputs.held)[:count] = False if given.held is None else given.held
            recording.graph.replay()
            return compact(Outputs(table[:count], by_feature[:count], head_starts[:count]))  # type: ignore[index]

    def _record_all(self, constrained: Sequence[bool]) -> None:
        stream, key = _lease_stream(self._reference.device)
        weakref.finalize(self, _release, self._recordings, key).atexit = False
        pool, width = torch.cuda.graph_pool_handle(), len(self._reference.columns.owner)
        # The largest first, so that the others fit into the memory that it has used.
        for size in reversed(self._sizes):
            aims = np.tile([0.0, RUNNER_UP, 1.0, 1.0, 0.0, 0.0, 0.0], (size, 1))
            for bounded in constrained:
                bounds, readout = (
                    Bounds.free(width) if bounded else None,
                    self._reference.parts.task.readout(),
                )
                batch = Batch(
                    *self._job,
                    aims,
                    bounds=bounds,
                    quick_only=True,
                    readout=readout,
                    held=np.zeros((size, width), bool),
                )
                self._recordings[size, bounded] = self._record(batch, stream, pool)

    def _record(self, batch: Batch, stream: torch.cuda.Stream, pool: object) -> _Recording:
        reference, graph = self._reference, torch.cuda.CUDAGraph()
        with full_precision(reference.device), torch.inference_mode():
            inputs = Inputs.of(batch, reference.device)
            stream.wait_stream(torch.cuda.current_stream())
            # A capture that fails does not restore the thread's stream, but this context does.
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UPS):  # Libraries allocate on first use, which a capture must not see.
                    reference.compute(batch, inputs, Budget(), probability=True)
                # thread_local lets other threads go on using the GPU, so a model can load beside traffic.
                with torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"):  # type: ignore[arg-type]
                    outputs = reference.compute(batch, inputs, Budget(), probability=True)
        return _Recording(graph, inputs, outputs)


def _lease_stream(device: torch.device) -> tuple[torch.cuda.Stream, tuple[int, int]]:
    """Reserve a stream on which no live kernel was captured, and return it with its key in `_leased`.

    Destroying a graph frees its stream's cuBLAS workspace, even if another graph still uses it, and
    `Stream()` only hands out the same few streams in turn: 32 of each priority.
    """
    for priority in (0, -1):
        for _ in range(_POOL_STREAMS):
            stream = torch.cuda.Stream(device, priority)
            if (key := (device.index, stream.cuda_stream)) not in _leased:
                _leased.add(key)
                return stream, key
    raise RuntimeError("every stream belongs to another resident model")


def _release(recordings: dict[tuple[int, bool], _Recording], key: tuple[int, int]) -> None:
    recordings.clear()  # Before another kernel can have the stream.
    _leased.discard(key)
