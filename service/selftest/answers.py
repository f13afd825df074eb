"""The checks that need no server: the device's answers against the CPU's, their truth, and their speed."""

import warnings
from collections.abc import Sequence
from statistics import median
from time import perf_counter
from typing import Any

import torch

from counterflow.answers import Explanation, Prediction, what_if_of
from counterflow.dynamic.model import DynamicModel
from counterflow.dynamic.queries import InlineGraph
from counterflow.node_model import NodeModel
from counterflow.queries import Constraints, CounterfactualQuery
from counterflow.store import Bundle
from service.selftest.report import require

_BATCH = {"cuda": 16, "cpu": 8}
_CLOSE = 0.01
"""In probability. Devices round differently, and a search may then stop one step sooner or later."""
_SHARE_ALIKE = 0.9
_BULK_SECONDS = 1.0


def warmed(bundle: Bundle, device: torch.device) -> NodeModel:
    """Load and warm a model. Fail if a kernel was not compiled or captured, which elsewhere only warns."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = NodeModel(bundle, device)
        model.warm()
    for warning in caught:
        require(warning.category is not RuntimeWarning, str(warning.message))
    return model


def _chance(prediction: Prediction, answer: Explanation) -> float:
    """Read the probability that a prediction gives an answer's target."""
    return (prediction.probabilities or {})[str(answer.target_class)]


def alike(one: Explanation, other: Explanation) -> bool:
    changed, theirs = ({change.feature for change in each.changes} for each in (one, other))
    reached, their_reach = (_chance(each.counterfactual, other) for each in (one, other))
    return (
        (one.status, one.target_class) == (other.status, other.target_class)
        and len(changed & theirs) >= _SHARE_ALIKE * len(changed | theirs)
        and abs(reached - their_reach) < _CLOSE
    )


def compare(bundle: Bundle, device: torch.device) -> list[Explanation]:
    """Check every batched method and classifier against PyTorch on the CPU. Return the valid answers."""
    model, reference = warmed(bundle, device), NodeModel(bundle, "cpu", compiled=False)
    card, valid = model.card(), []
    # A narrow model's smaller batches would run on the CPU.
    size = max(_BATCH[device.type], card.gpu_batch or 0)
    constraints = Constraints(immutable=[feature.name for feature in card.features[::3]], max_shift=0.6)
    batched = {each.name for each in card.methods if not each.edits_links}  # The others run on the CPU.
    settings: list[dict[str, Any]] = [
        {"classifier": each.name, "method": method}
        for each in card.classifiers
        for method in each.methods
        if method in batched
    ]
    for fields in [*settings, {"constraints": constraints, "min_probability": 0.7, "on_topic": False}]:
        queries = [CounterfactualQuery(node_id=str(node), **fields) for node in range(size)]
        ours: Any = model.answer(queries)
        pairs: Any = list(zip(ours, reference.answer(queries), strict=True))
        where = f"{bundle.ref}, {ours[0].method} on the {ours[0].classifier}"
        for one, other in pairs:
            gap = max(abs(p - other.original.probabilities[c]) for c, p in one.original.probabilities.items())
            require(gap < 1e-4, f"{where}: node {one.node_id}'s probabilities are {gap:.2g} from the CPU's.")
        same = sum(alike(*pair) for pair in pairs)
        require(
            same >= min(_SHARE_ALIKE * size, size - 1),
            f"{where}: only {same} of {size} answers are the CPU's.",
        )
        valid += [answer for answer in ours if answer.valid]
    return valid


def replay(bundle: Bundle, answers: Sequence[Explanation]) -> None:
    """Check that the whole graph on the CPU, with each answer's changes made, gives what it said."""
    require(answers, f"{bundle.ref} gave no valid answer.")
    truth = NodeModel(bundle, "cpu", whole_graph=True)
    for answer in answers:
        again, target = truth.classify(what_if_of(answer)), answer.target_class
        gap = abs(_chance(again, answer) - _chance(answer.counterfactual, answer))
        require(
            again.predicted_class == target and gap < 1e-3,
            f"{bundle.ref}: {answer.method}'s answer for node {answer.node_id} does not hold in the graph.",
        )


def compare_dynamic(bundle: Bundle, device: torch.device) -> None:
    ours, reference = DynamicModel(bundle, device), DynamicModel(bundle, "cpu")
    for length in (3, 4):  # A path, and then a ring.
        graph = InlineGraph(n=4, edges=[(i, (i + 1) % 4, 1) for i in range(length)])
        one, other = (model.classify(graph=graph).probabilities for model in (ours, reference))
        require(
            all(abs(one[c] - other[c]) < 1e-3 for c in one), f"{bundle.ref} gives {one}, and the CPU {other}."
        )


def time_model(bundle: Bundle, device: torch.device) -> dict[str, float]:
    """Measure one answer's compute, and the bulk call's rate, which on a GPU grows with the call's size."""
    held = _reserved(device)
    model = warmed(bundle, device)
    figures = {"gpu_mb": round((_reserved(device) - held) / 1e6)} if device.type == "cuda" else {}
    ids = [node.node_id for node in model.nodes(limit=200).nodes]
    computes = [model.explain(CounterfactualQuery(node_id=each)).timing.compute_ms for each in ids]
    seconds = 0.0
    while seconds < _BULK_SECONDS and len(ids) < 1_000_000:
        ids, started = ids * 4, perf_counter()
        found = sum(batch["valid"].true_count for batch in model.explain_stream(ids, progress=False))
        seconds = perf_counter() - started
    require(
        found >= _SHARE_ALIKE * len(ids), f"{bundle.ref}: only {found} of {len(ids)} bulk answers are valid."
    )
    return {"one_ms": round(median(computes), 3), "bulk_per_second": round(len(ids) / seconds), **figures}


def _reserved(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved(device)
