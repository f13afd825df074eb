"""Conversion of PyTorch's dense outputs into a list of changes on the host."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.fast import layout
from counterflow.fast.base import Results
from counterflow.methods.tuning import TOLERANCE


class Outputs(NamedTuple):
    """`Results` in fixed shapes. `by_feature`, (B, 3, F), holds values before, values after and influence."""

    table: Tensor
    by_feature: Tensor
    head_starts: Tensor | None


def compact(outputs: Outputs) -> Results:
    """Convert `outputs` to `Results`. Changes are selected and sorted on the device, to copy only those."""
    before, after, influence = outputs.by_feature.unbind(1)
    queries, features = (before != after).nonzero(as_tuple=True)
    order = influence[queries, features].argsort(descending=True, stable=True)
    order = order[queries[order].argsort(stable=True)]
    queries, features = queries[order], features[order]
    values = outputs.by_feature[queries, :2, features] + 0.0  # Turns -0.0 into 0.0.
    table, owners, changed, pairs = _to_host(outputs.table, queries, features, values)
    table[:, layout.CHANGED] = np.bincount(owners, minlength=len(table))
    (short,) = (table[:, layout.SLACK] < -TOLERANCE).nonzero()
    if outputs.head_starts is None or not len(short):
        return Results(table, changed, pairs)
    head_starts = np.empty(outputs.head_starts.shape)
    (head_starts[short],) = _to_host(outputs.head_starts[torch.from_numpy(short).to(queries.device)])
    return Results(table, changed, pairs, head_starts)


def _to_host(*tensors: Tensor) -> list[np.ndarray]:
    """Copy tensors to NumPy arrays. From a GPU, the copies use pinned memory and share one wait."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors[0].is_cuda:
        torch.cuda.current_stream(tensors[0].device).synchronize()
    return [copy.numpy() for copy in copies]
