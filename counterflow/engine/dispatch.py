"""Choosing the kernel that runs a batch: compiled code, PyTorch on the CPU, or a GPU."""

from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import cast

import numpy as np
import torch

from counterflow.engine.request import Request, as_batch
from counterflow.fast.base import Batch, Kernel, Results, Viewers
from counterflow.fast.cpu.compiler import COMPILER
from counterflow.fast.cpu.kernel import CompiledKernel
from counterflow.fast.cuda_graphs import CudaGraphKernel
from counterflow.fast.layout import NODE
from counterflow.fast.reference import ReferenceKernel
from counterflow.graphs.edit import LinkEdits, Subject
from counterflow.graphs.matrices import among
from counterflow.graphs.shape import UsualDegrees
from counterflow.methods.base import Explainer
from counterflow.methods.registry import explainers_for
from counterflow.methods.search.budget import Budget
from counterflow.methods.search.favour import Favour, Leaning, Likeness
from counterflow.methods.search.link_candidates import LinkChooser
from counterflow.methods.search.link_limits import LinkLimits
from counterflow.methods.search.objective import Objective
from counterflow.models.base import Scene
from counterflow.models.conditional_flow import ConditionalViewer
from counterflow.models.flow import Flow
from counterflow.models.parts import BundleParts
from counterflow.models.viewer import RAGGED_BATCH
from counterflow.support.cost import Cost

_WORTH_COMPILING = 20_000
CAPTURED_SIZES = (8, 32, 128)
"""The batch sizes that are captured as CUDA graphs. A server's batches hold at most the last."""
LEAST_GPU_NODES, LEAST_GPU_COLUMNS = RAGGED_BATCH, 1 << 13
"""A batch with fewer nodes, or fewer nodes times columns, is done on the CPU before a GPU has started."""


class Dispatcher:
    """Holds a model's kernels, and gives each batch to the fastest. A GPU gets only large batches.

    Attributes:
        host: The reference on the CPU.
        compiled: The CPU's faster kernel, if the model has the conditional flow.
        on_gpu: The reference on the GPU, if the model is on one.
    """

    def __init__(
        self, parts: BundleParts, device: torch.device, *, whole_graph: bool, compiled: bool
    ) -> None:
        self.parts = parts
        self.host = ReferenceKernel(parts, torch.device("cpu"), whole_graph=whole_graph)
        self._link_chooser = LinkChooser(parts.graph, self.host.columns.scaler)
        self.compiled: CompiledKernel | None = None
        viewer = self.host.viewers[parts.default_classifier]
        if compiled and isinstance(viewer, ConditionalViewer):
            self.compiled = CompiledKernel(parts, viewer, self.host.columns)
            COMPILER.load_if_cached()
        self.on_gpu = (
            ReferenceKernel(parts, device, whole_graph=whole_graph) if device.type == "cuda" else None
        )
        self.whole_graph = whole_graph
        self._width = len(self.host.columns.owner)
        self._cpu_kernels: list[Kernel] = [self.compiled, self.host] if self.compiled else [self.host]
        self._captured: list[Kernel] | None = None

    def prepare_for(self, nodes: int) -> None:
        """Wait for the compiler if PyTorch would take longer over that many nodes."""
        if nodes >= _WORTH_COMPILING:
            self.compile(wait=True)

    def compile(self, *, wait: bool) -> None:
        if self.compiled is not None:
            finished = COMPILER.start()
            if wait:
                finished.wait()

    def capture(self) -> None:
        sizes = [size for size in CAPTURED_SIZES if self.uses_gpu(size)]
        if self.on_gpu is not None and self._captured is None and sizes:
            self._captured = [
                CudaGraphKernel(self.on_gpu, name, explainer, sizes)
                for name, classifier in self.parts.served.items()
                for explainer in explainers_for(classifier).values()
                if explainer.cost == Cost.QUICK and self.on_gpu.has_constant_cost(name)
            ]

    def instant_kernel(self, classifier: str, explainer: Explainer | None) -> CompiledKernel | None:
        """Return the kernel that would take such a query alone, if its quick pass costs `Cost.INSTANT`."""
        kernel = self.compiled
        return kernel if kernel and kernel.instant and kernel.accepts(classifier, explainer) else None

    def searches_instantly(self, classifier: str, explainer: Explainer, nodes: int) -> bool:
        """Whether going on after a quick pass costs less than handing the work on would."""
        kernel = self.instant_kernel(classifier, explainer)
        return kernel is not None and kernel.instant_search and not self.uses_gpu(nodes, classifier)

    def uses_gpu(self, nodes: int, classifier: str = Flow.name) -> bool:
        """Whether a batch of that size is faster there. A view of a neighbourhood has many rows a node."""
        if self.on_gpu is None:
            return False
        wide = nodes * self._width >= LEAST_GPU_COLUMNS or not self.host.has_constant_cost(classifier)
        return self.whole_graph or (nodes >= LEAST_GPU_NODES and wide)

    def least_gpu_batch(self) -> int | None:
        """Count the fewest queries to the default classifier that run on the GPU, if there is one."""
        name = self.parts.default_classifier
        return next(size for size in count(1) if self.uses_gpu(size, name)) if self.on_gpu else None

    def kernel_for(self, batch: Batch) -> tuple[Kernel, int]:
        """Find the first kernel that takes the batch, and how many of its queries at a time."""
        kernels = self._cpu_kernels
        if (
            self.on_gpu is not None
            and batch.viewers is None
            and self.uses_gpu(len(batch.aims), batch.classifier)
        ):
            kernels = [*(self._captured or ()), self.on_gpu]
        for kernel in kernels:
            if capacity := kernel.capacity(batch):
                break
        return kernel, capacity

    def batch(self, requests: Sequence[Request], viewers: Viewers | None = None) -> Batch:
        """Make the batch of requests that are alike. One that changes the graph gets its own viewers."""
        batch, subject = as_batch(requests), requests[0].subject
        if not subject.changes_graph:
            return batch
        batch.aims[:, NODE] = 0
        return batch._replace(
            rows=self.parts.graph.row_of(subject)[None], viewers=viewers or self.host.around(subject)
        )

    def scene(self, request: Request) -> Scene:
        """Bind the model to a request about a pair or a whole graph. Those need no kernel."""
        return self.host.viewers[request.classifier].scene(
            request.graph or self.parts.graph, request.goal.readout
        )

    def link_edits(
        self, request: Request, subject: Subject, limits: LinkLimits, objective: Objective
    ) -> tuple[LinkEdits, bool]:
        """List the candidates for a node or a pair, and say whether they are all that `limits` allow."""
        parts, target, rival = self.parts, int(objective.target), int(objective.rival)
        favour: Favour = Leaning(parts.logits[request.classifier].numpy(), target, rival, objective.readout)
        if parts.subject == "pair":
            rising = (target > rival) != bool(objective.readout and objective.readout.ranked)
            favour = Likeness(parts.graph.both_ways(), subject.nodes[1], rising=rising, sides=self._sides)
        return self._link_chooser.edits(subject, limits, parts.classifiers[request.classifier], favour)

    @cached_property
    def usual_degrees(self) -> UsualDegrees:
        return UsualDegrees(
            self.parts.graph, list(self.parts.classifiers[self.parts.default_classifier].stepwise)
        )

    @cached_property
    def _sides(self) -> np.ndarray | None:
        """The targets, if they are one side of a bipartite graph whose nodes have no types to say so."""
        graph, targets = self.parts.graph, cast(np.ndarray, self.parts.graph.targets)
        crossing = among(graph.edges[0], targets) != among(graph.edges[1], targets)
        return targets if not graph.other_ids and len(crossing) and crossing.all() else None

    def classify(self, batch: Batch) -> list[list[float]]:
        kernel, capacity = self.kernel_for(batch)
        return [logits for part in batch.split(capacity) for logits in kernel.classify(part).tolist()]

    def explain(self, batch: Batch, budget: Budget | None = None) -> list[Results]:
        """Run the batch's method, a part at a time. A batch with a `budget` holds a single query."""
        kernel, capacity = self.kernel_for(batch)
        if len(batch.aims) <= capacity:
            return [kernel.explain(batch, budget or Budget())]
        return [kernel.explain(part, budget or Budget()) for part in batch.split(capacity)]
