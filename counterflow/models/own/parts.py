"""Building a model's parts from a user's module and graph, for `from_pyg` and `adopt` alike."""

from collections.abc import Callable
from copy import deepcopy
from itertools import chain

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from counterflow.errors import OwnModelError, summarise
from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import Graph
from counterflow.graphs.guidance import Guidance
from counterflow.graphs.matrices import dense
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.model import Own
from counterflow.models.own.probe import probe
from counterflow.models.own.view import Output
from counterflow.models.parts import BundleParts
from counterflow.models.statistics import ClassStatistics
from counterflow.profile import Profile
from counterflow.support.precision import full_precision


def private_copy(module: Callable[[Tensor, Tensor], Tensor], x: Tensor, confirm: bool | None) -> Own:
    """Wrap a copy of the module, in evaluation mode and on its own device. The original is never called."""
    if not callable(module):
        raise OwnModelError(f"The model is a {type(module).__name__}, which cannot be called.")
    try:
        with torch.no_grad():  # Or a scripted module's copy would stay tied to the original.
            copied = deepcopy(module, _detached(module))
    except Exception as error:
        raise OwnModelError(
            f"The model cannot be copied, and so not left as it is: {summarise(error)}."
        ) from error
    held = chain(module.parameters(), module.buffers()) if isinstance(module, nn.Module) else ()
    own = Own(copied, dtype=x.dtype, confirm=confirm)
    own.temperature = own.temperature.to(next(iter(held), x).device)
    return own.eval()


def own_parts(
    own: Own,
    graph: Graph,
    with_classes: Callable[[int], Graph],
    profile: Profile | None,
    hops: int | None,
    output: Output | None,
) -> BundleParts:
    """Probe the module on its graph, and gather what explaining it takes.

    Args:
        with_classes: Returns the graph with its classes, given how many the module scores.
    """
    scales = Scales.fit(graph.features, graph.x)
    with full_precision(own.temperature.device):
        logits = probe(own, GraphTensors(graph, scales.scaler), hops, output)
    nodes, count = logits.shape
    graph = with_classes(count)
    guidance = Guidance.fit(graph, profile)
    members = csr_array((np.ones(nodes), (logits.argmax(1).numpy(), np.arange(nodes))), shape=(count, nodes))
    means = torch.from_numpy(dense(members @ graph.x) / members.sum(1).clip(min=1)[:, None])
    unknown = torch.zeros_like(means)
    return BundleParts(
        graph=graph,
        scales=scales,
        immutable=guidance.immutable(graph.features),
        guidance=guidance,
        classifiers={own.name: own},
        caches={own.name: {}},
        logits={own.name: logits},
        statistics=ClassStatistics(means[:, :0], means, unknown, unknown, means[:, :0]),
    )


def _detached(module: object) -> dict[int, Tensor]:
    """Detach the activations that a module has kept from its last call, which `deepcopy` would refuse."""
    layers = module.modules() if isinstance(module, nn.Module) else ()
    kept = [value for layer in layers for value in vars(layer).values()]
    kept += [item for value in kept if isinstance(value, list | tuple) for item in value]
    return {id(each): each.detach() for each in kept if isinstance(each, Tensor) and not each.is_leaf}
