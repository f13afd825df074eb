"""Explaining many nodes with one set of options, in arrays from start to end."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from time import monotonic
from typing import cast

import numpy as np
import pyarrow as pa

from counterflow.engine.engine import Engine
from counterflow.engine.readouts import check_rank
from counterflow.engine.request import Request, as_batch
from counterflow.engine.result import Result, as_results
from counterflow.engine.search import Search
from counterflow.engine.tables import Tabulator
from counterflow.fast import layout
from counterflow.fast.base import Batch, Kernel, Results
from counterflow.fast.cuda_graphs import CudaGraphKernel
from counterflow.fast.reference import ReferenceKernel
from counterflow.graphs.edit import Subject
from counterflow.methods.base import Explainer
from counterflow.methods.search.budget import Budget
from counterflow.methods.tuning import TOLERANCE
from counterflow.support.cost import Cost

_CPU_CHUNK = 1_024
"""The most nodes in a chunk. Smaller ones spend their time in Python, and larger ones leave cores idle."""
_LONE_CHUNK = 16
"""Answers with links, or for both classifiers, are found one by one. So this only paces the progress."""
_WORTH_CAPTURING = 4
"""Capturing a CUDA graph for one call costs about this many chunks' time."""


class BulkExplainer:
    """Answers one request for many subjects, a chunk at a time, on all cores or on a GPU.

    Args:
        nodes: The subjects, as `Subjects` has its entries.
        cores: How many the compiled kernels may use. Default: all.

    Attributes:
        chunk_size: How many subjects are answered at a time.
    """

    def __init__(self, engine: Engine, request: Request, nodes: np.ndarray, cores: int | None = None) -> None:
        self._dispatcher = dispatcher = engine.dispatcher
        dispatcher.prepare_for(len(nodes))
        self._tabulator = Tabulator(engine, request)
        self.schema = self._tabulator.schema
        self._engine, self._request, self._nodes, self._held = engine, request, nodes, engine.parser.held
        self._kernel: Kernel
        self._threads = 1
        self._deadline_ms = request.shared and request.shared.deadline_ms
        if request.runs_alone or self._deadline_ms:
            for pair in nodes.tolist() if engine.parts.subject == "pair" else ():  # Before any is searched.
                check_rank(replace(request, subject=Subject(tuple(pair))), engine.parts.graph)
            self.chunk_size = _CPU_CHUNK if self._has_quick_pass() else _LONE_CHUNK
            return
        self._template = as_batch([request])
        if dispatcher.on_gpu is not None and dispatcher.uses_gpu(len(nodes), request.classifier):
            self._prepare_gpu(dispatcher.on_gpu, cast(Explainer, request.explainer))
            return
        self._kernel, self.chunk_size = dispatcher.kernel_for(self._template)
        if self._kernel is dispatcher.compiled:  # PyTorch has threads of its own.
            self._threads = cores or _all_cores()
            self.chunk_size = min(self.chunk_size, _CPU_CHUNK, -(-len(nodes) // self._threads) or 1)

    def batches(self, done: Callable[[int, int], None]) -> Iterator[pa.RecordBatch]:
        """Yield the answers in the nodes' order, and tell `done` the count so far and the total."""
        total, count = len(self._nodes), 0
        chunks = [self._nodes[first : first + self.chunk_size] for first in range(0, total, self.chunk_size)]
        for batch in self._in_order(chunks):
            done(count := count + len(batch), total)
            yield batch

    def _in_order(self, chunks: list[np.ndarray]) -> Iterator[pa.RecordBatch]:
        if self._threads == 1:
            yield from map(self._answer, chunks)
            return
        with ThreadPoolExecutor(self._threads, "bulk") as pool:
            running: deque[Future[pa.RecordBatch]] = deque()
            for chunk in chunks:
                running.append(pool.submit(self._answer, chunk))
                if len(running) > self._threads:
                    yield running.popleft().result()
            yield from (future.result() for future in running)

    def _prepare_gpu(self, gpu: ReferenceKernel, explainer: Explainer) -> None:
        """Set up the GPU's kernel. The quick pass runs by itself there, and only its misses are searched."""
        self._template = template = self._template._replace(quick_only=explainer.cost == Cost.QUICK)
        self._kernel, self.chunk_size = gpu, gpu.capacity(template)
        if not (template.quick_only and gpu.has_constant_cost(template.classifier)):
            return
        kernel, capacity = self._dispatcher.kernel_for(self._batch(self._nodes[: self.chunk_size]))
        if len(self._nodes) >= _WORTH_CAPTURING * self.chunk_size:
            # It lives only as long as this call, so a resident model does not keep that much memory.
            kernel = CudaGraphKernel(
                gpu, template.classifier, explainer, [self.chunk_size], [template.bounds is not None]
            )
            capacity = kernel.capacity(template)
        if capacity:
            self._kernel, self.chunk_size = kernel, capacity

    def _batch(self, nodes: np.ndarray) -> Batch:
        aims = self._template.aims.repeat(len(nodes), axis=0)
        aims[:, layout.NODE] = nodes
        return self._template._replace(aims=aims, held=self._held.of_nodes(nodes, self._request.freed))

    def _requests(self, nodes: np.ndarray) -> list[Request]:
        """Make a request for each subject, since each needs searches of its own."""
        engine, shared, subjects = self._engine, self._request, self._engine.parser.subjects
        if shared.movable and shared.shared:
            return [
                engine.parser.parse(shared.shared.model_copy(update={subjects.field: name}))
                for name in subjects.names(nodes)
            ]
        return [
            replace(
                shared,
                subject=Subject((node,)),
                held=self._held.of(engine.parts.graph.blanks(node), shared.freed),
            )
            for node in nodes.tolist()
        ]

    def _has_quick_pass(self) -> bool:
        """Whether a first pass may run as a batch under a deadline. Nothing stops a batch once it runs."""
        request = self._request
        quick = cast(Explainer, request.explainer).cost is Cost.QUICK and not request.runs_alone
        return quick and self._dispatcher.host.has_constant_cost(request.classifier)

    def _one_by_one(self, requests: list[Request]) -> tuple[list[Result], list[bool]]:
        """Search for each request under a deadline of its own, and also tell which ran out of time."""
        engine, found, ran_out = self._engine, [], []
        firsts = engine.solve(requests, quick=True) if self._has_quick_pass() else [None] * len(requests)
        for request, result in zip(requests, firsts, strict=True):
            budget = Budget(monotonic() + self._deadline_ms / 1000 if self._deadline_ms else None)
            if result is None or result.head_start is not None or result.support < 0:
                result = Search(engine.dispatcher, engine.panel, request, budget).solve(request, result)
            found.append(result)
            ran_out.append(budget.ran_out)
        return found, ran_out

    def _answer(self, nodes: np.ndarray) -> pa.RecordBatch:
        alone = self._request.runs_alone or self._deadline_ms
        if alone or self._request.goal.min_survival:
            requests = self._requests(nodes)
            found, ran_out = self._one_by_one(requests) if alone else (self._engine.solve(requests), [])
            results = as_results(found)
            return self._tabulator.record_batch(nodes, results, _starts(results), found, requests, ran_out)
        batch = self._batch(nodes)
        results = self._kernel.explain(batch, Budget())
        table, features, values, head_starts = results
        starts = _starts(results)
        if head_starts is not None:
            (short,) = (table[:, layout.SLACK] < -TOLERANCE).nonzero()
            rest = self._batch(nodes[short])._replace(quick_only=False, head_starts=head_starts[short])
            for further in self._dispatcher.explain(rest) if len(short) else ():
                places, short = np.split(short, [len(further.table)])
                table[places], starts[places] = further.table, len(features) + _starts(further)
                features = np.concatenate([features, further.features])
                values = np.vstack([values, further.values])
        return self._tabulator.record_batch(nodes, Results(table, features, values), starts)


def _all_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _starts(results: Results) -> np.ndarray:
    """Find where each query's changes begin."""
    counts = results.table[:, layout.CHANGED].astype(np.int64)
    return counts.cumsum() - counts
