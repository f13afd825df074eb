"""Replaying a fixed-shape computation as CUDA graphs, over a few batch sizes.

Run eagerly on a GPU, ECINN's few hundred small operations cost more to launch than to compute.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from threading import Lock

import torch
from torch import Tensor

BATCH_SIZES = (1, 8, 64, 512, 4096)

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
    """`compute`, (B, ·) → (B, ·), for any B, from recordings at fixed sizes.

    Rows must not depend on each other: those past B keep whatever an earlier batch left in them.
    """

    def __init__(
        self,
        compute: Computation,
        example: Tensor,
        sizes: Sequence[int],
        record: Recorder = record_cuda_graph,
    ) -> None:
        self._sizes = sizes
        self._inputs = [example.repeat(size, 1) for size in sizes]
        self._replays = [record(compute, inputs) for inputs in self._inputs]
        self._lock = Lock()

    def __call__(self, rows: Tensor, device: torch.device | str = "cpu") -> Tensor:
        """The outputs for `rows`, copied to `device`."""
        outputs = []
        with self._lock:
            for part in rows.split(self._sizes[-1]):
                bucket = bisect_left(self._sizes, len(part))
                self._inputs[bucket][: len(part)] = part
                outputs.append(self._replays[bucket]()[: len(part)].to(device, copy=True))
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)
