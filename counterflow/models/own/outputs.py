"""What a user's module returns, and its task. Where the values leave either open, the user is asked."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar, get_args

import torch
from torch import Tensor

from counterflow.errors import OwnModelError, nearest, quote
from counterflow.models.task import TaskKind

Output = Literal["logits", "log_probabilities", "probabilities"]
Spell = Callable[[str, object], str]
"""Writes an argument and its value as the user would: in Python, or as a flag."""

Kind = TypeVar("Kind")

_LEAST_PROBABILITY = 1e-30
_NEVER = math.log(_LEAST_PROBABILITY)


def as_scores(output: Tensor, form: Output, task: TaskKind) -> Tensor:
    """Convert outputs to values, or to logits. For classes, a single output is that of the second of two."""
    if task == "value":
        return output
    alone = task == "labels" or output.shape[1] == 1
    if form == "probabilities":
        logits, rest = output.clamp(min=_LEAST_PROBABILITY).log(), 1 - output
    else:
        logits, rest = output.masked_fill(output.isneginf(), _NEVER), None
    if alone and form != "logits":
        logits = logits - (-logits.expm1() if rest is None else rest).clamp(min=_LEAST_PROBABILITY).log()
    return torch.cat([torch.zeros_like(logits), logits], 1) if alone and task == "classes" else logits


def find_task(
    task: TaskKind | None, output: Tensor, y: object, *, classifies: bool, spell: Spell
) -> TaskKind:
    """Return `task`, or else "classes" unless `y` or the output speaks against it.

    Args:
        classifies: Other arguments show that the outputs are classes' scores.
    """
    if task is not None:
        return _checked("task", task, get_args(TaskKind))
    doubt, ways = _doubt(output, y, classifies)
    if doubt:
        meanings = {
            "value": "a regression",
            "labels": "labels that are each on or off",
            "classes": "one class for each subject",
        }
        choices = ", or ".join(f"{spell('task', way)} for {meanings[way]}" for way in (*ways, "classes"))
        raise OwnModelError(f"{doubt}, so the model may be no classifier. Write {choices}.")
    return "classes"


def _doubt(output: Tensor, y: object, classifies: bool) -> tuple[str | None, Sequence[str]]:
    single = output.shape[1] == 1
    if not isinstance(y, Tensor) or y.shape[:1] != output.shape[:1]:
        if not single and _within_unit(output) and not _near_one(output.sum(1)):
            return "Each output lies between 0 and 1, but a node's do not sum to 1", ["labels"]
        unclear = single and not classifies and is_one_sided(output)
        return "The model's one output never changes its sign" if unclear else None, ["value"]
    y = y.detach().cpu().to_dense().reshape(len(y), -1).double()
    y = y[y.isfinite().all(1)]
    whole = bool((y == y.round()).all())
    if y.shape[1] > 1:
        if _within_unit(y) and _near_one(y.sum(1)[y.any(1)]):
            return None, []
        return "data.y has several columns that are not one class", [
            "labels" if whole and y.max() <= 1 else "value"
        ]
    if not whole:
        return "data.y holds fractions", ["value"]
    if len(y) and not classifies and output.shape[1] > 2 * (count := int(y.max()) + 1) > 0:
        return f"The model has {output.shape[1]} outputs for {count} classes, as an encoder of links has", [
            "value"
        ]
    unclear = single and not classifies and len(y[y >= 0].unique()) > 2
    return "The model has one output, but data.y has more than two values" if unclear else None, ["value"]


def find_output(form: Output | None, output: Tensor, task: TaskKind, spell: Spell) -> Output:
    """Return `form`, or else what the values show. A declared form must be possible."""
    alone = task == "labels" or output.shape[1] == 1
    if task == "value":
        return "logits"
    if form is not None:
        _checked("output", form, get_args(Output))
        if form != "logits" and not _within_unit(output if form == "probabilities" else output.exp()):
            raise OwnModelError(
                f"The model returns values from {output.min():.3g} to {output.max():.3g}, which are no "
                f"{form.replace('_', '-')}. Write {spell('output', 'logits')} if they are logits."
            )
        return form
    if _within_unit(output) and (alone or _near_one(output.sum(1))):
        return "probabilities"
    if _within_unit(output) and output.min() < 0.1 < 0.9 < output.max():
        raise OwnModelError(
            f"The outputs span 0 to 1, as sigmoids do, but a node's do not sum to 1. Write "
            f"{spell('output', 'probabilities')} to rescale them, {spell('output', 'logits')}, or "
            f"{spell('task', 'labels')}."
        )
    if alone and (output <= 0).all():
        raise OwnModelError(
            f"No output is above 0. Write {spell('output', 'log_probabilities')} if they are logarithms of "
            f"probabilities, or {spell('output', 'logits')}."
        )
    return "log_probabilities" if not alone and _near_one(output.exp().sum(1)) else "logits"


def is_one_sided(output: Tensor) -> bool:
    """Test whether outputs are no probabilities, and as logits would all give one class."""
    return not _within_unit(output) and bool(output.min() * output.max() >= 0)


def _checked(argument: str, value: Kind, known: Sequence[str]) -> Kind:
    if value not in known:
        raise OwnModelError(f"{quote(value)} is no kind of {argument}. {nearest(str(value), known)}")
    return value


def _within_unit(values: Tensor) -> bool:
    return not ((values < 0) | (values > 1 + 1e-3)).any()


def _near_one(values: Tensor) -> bool:
    """Test for 1, up to the rounding of half precision."""
    return bool(((values - 1).abs() < 2e-2).all())
