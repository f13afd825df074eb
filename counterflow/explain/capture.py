"""Replaying a fixed-shape computation from recordings at a few batch sizes.

Run eagerly, ECINN's two hundred small operations cost more to launch than to compute.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from threading import Lock

import torch
from torch import Tensor

Computation = Callable[[Tensor], Tensor]
Recorder = Callable[[Computation, Tensor], Callable[[], Tensor]]


def record_cuda_graph(compute: Computation, inputs: Tensor) -> Callable[[], Tensor]:
    """A function that runs `compute` on whatever `inputs` then holds, into one fixed output."""
    with torch.cuda.device(inputs.device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # Libraries allocate on first use, which a capture must not see.
                compute(inputs)
        stream.synchronize()
        graph = torch.cuda.CUDAGraph()
        # thread_local lets other threads go on using the GPU, so that a model can load beside traffic.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = compute(inputs)

    def replay() -> Tensor:
        graph.replay()
        return outputs

    return replay


class Captured:
    """`compute`, (B, ·) → (B, ·), for any B up to `largest`, from the smallest recording that has room.

    Rows must not depend on each other: those past B keep whatever an earlier batch left in them.
    """

    def __init__(self, compute: Computation, example: Tensor, sizes: Sequence[int], record: Recorder) -> None:
        self.largest = sizes[-1]
        self._sizes = sizes
        self._inputs = [example.repeat(size, 1) for size in sizes]
        self._replays = [record(compute, inputs) for inputs in self._inputs]
        self._lock = Lock()

    def __call__(self, rows: Tensor, device: torch.device | str = "cpu") -> Tensor:
        """The outputs for `rows`, copied to `device`."""
        count = rows.shape[0]
        bucket = bisect_left(self._sizes, count)
        with self._lock:
            self._inputs[bucket][:count] = rows
            return self._replays[bucket]()[:count].to(device, copy=True)
