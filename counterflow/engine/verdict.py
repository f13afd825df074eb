"""`Goal`, what an answer must reach, and the verdict: the one place where scores become `valid`.

Every function takes one subject's logits as a list, or many subjects' as an array, (…, C). A lone request
stays in lists, since NumPy's overhead would be a large part of its time.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np
import torch
from scipy.special import softmax

from counterflow.fast.layout import IMPOSSIBLE, OWN, RUNNER_UP
from counterflow.methods.search.objective import NARROW_MARGIN, Objective
from counterflow.methods.tuning import TOLERANCE
from counterflow.models.task import Readout

Key = TypeVar("Key")
Logits = list[float] | np.ndarray
Scores = TypeVar("Scores", bound=Logits)
Index = int | np.ndarray
Number = float | np.ndarray
Truth = bool | np.ndarray


class Goal(NamedTuple):
    """What must hold after an edit. A *margin* is the target's logit less the highest other.

    Attributes:
        target: The class to reach, or `RUNNER_UP`.
        w: How far to go, as a wish: an answer that falls short of it is still valid. None for a method
            that takes none.
        searched: The edit comes from a search, and not from the user.
        min_margin: The margin that one search is to reach. The ladder raises it, to reach `min_survival`.
        reachable: False if `min_survival` is more than is ever stated, so that no answer is valid.
        readout: What the model's scores decide: by a threshold, for one label, or against a range of values.
            Without one, they are the classes' logits and the largest decides.
        only_changes: `min_survival` is asked of changes alone: a subject that has its target needs none.
    """

    target: int = RUNNER_UP
    w: float | None = None
    min_probability: float = 0.0
    searched: bool = True
    min_survival: float = 0.0
    min_margin: float = 0.0
    reachable: bool = True
    readout: Readout | None = None
    only_changes: bool = False


class Verdict(NamedTuple):
    """Whether an edit meets its goal.

    Attributes:
        already: The goal holds with no edit at all.
        w_achieved: How much of the goal's `w` the edit reaches, up to that `w`.
    """

    valid: Truth
    already: Truth
    w_achieved: Number


def objective_of(goal: Goal, scores: list[float]) -> Objective:
    """Make the objective of a search that counts whole edits, for a subject that now has these `scores`."""
    least = torch.tensor([goal.min_probability], dtype=torch.float64) if goal.min_probability else None
    margin = goal.min_margin and goal.min_margin + 2 * TOLERANCE
    target, w = torch.tensor([goal.target]), torch.tensor([goal.w or 1.0])
    return Objective.of(
        torch.tensor([scores]), target, w, torch.tensor([margin]), least, NARROW_MARGIN, goal.readout
    )


def meets(goal: Goal, scores: Logits, target: Index, searched: bool = False) -> Truth:
    """Test whether a model's `scores` meet the goal, for its `target` as a class's number.

    A `searched` edit must also clear the boundary by more than rounding, since a search stops close to it.
    """
    logits = scores if goal.readout is None else votes_of(goal.readout, scores)
    if (met := decision(logits) == target) is False:
        return False
    met &= margin_of(logits, target) >= (
        max(goal.min_margin, TOLERANCE * searched) if goal.reachable else math.inf
    )
    if goal.min_probability:
        met &= probability_of(logits_of(goal.readout, scores), target) >= goal.min_probability
    return met


def judge(
    goal: Goal,
    target: Index,
    slack: Number,
    start: Index,
    before: Logits,
    after: Logits,
    support: Number = math.inf,
) -> Verdict:
    """Judge an edit by the scores `before` and `after` it, whatever its search believed.

    Args:
        slack: How far past the search's whole objective, `w` included, the edit ends.
        start: Whether the constraints allow the subject's own row, force changes to it, or allow none.
        support: How far past what is asked of other models, such as twins, the edit ends.
    """
    unchanged = goal._replace(min_margin=0.0, reachable=True) if goal.only_changes else goal
    already = meets(unchanged, before, target) & (start == OWN)
    valid = already | (meets(goal, after, target, goal.searched) & (start != IMPOSSIBLE) & (support >= 0))
    w, all_of_w = goal.w or 1.0, already | (valid & (slack >= -TOLERANCE))
    if all_of_w is True:
        return Verdict(valid, already, w)
    deficit, margin = (
        -margin_of(votes_of(goal.readout, before), target),
        margin_of(votes_of(goal.readout, after), target),
    )
    if isinstance(deficit, float):
        return Verdict(valid, already, min(max(1 + margin / deficit, 0.0), w) if deficit > 0 else w * valid)
    reached = np.clip(1 + margin / np.maximum(deficit, 1e-30), 0, w)
    return Verdict(valid, already, np.where(all_of_w, w, np.where(deficit > 0, reached, w * valid)))


def votes_of(readout: Readout | None, scores: Scores) -> Scores:
    """Turn scores into the logits that `decision` and `margin_of` take."""
    if readout is None:
        return scores
    if readout.threshold is None or readout.output is not None or not isinstance(scores, list):
        return _through(readout.votes, scores)
    (gated, least), votes = readout.threshold, scores.copy()
    if len(votes) == 2:
        votes[gated] -= least
        return votes  # type: ignore[return-value]
    own, top = votes.pop(gated), max(votes)
    votes.insert(gated, own - math.log(sum([math.exp(each - top) for each in votes])) - least)
    return cast(Scores, votes)


def logits_of(readout: Readout | None, scores: Scores) -> Scores:
    """Turn scores into the logits that give the classes' probabilities."""
    return scores if readout is None or readout.output is None else _through(readout.logits, scores)


def _through(read: Callable[[torch.Tensor], torch.Tensor], scores: Scores) -> Scores:
    logits = read(torch.tensor(scores, dtype=torch.float64))
    return cast(Scores, logits.tolist() if isinstance(scores, list) else logits.numpy())


def decision(logits: Logits) -> Index:
    """Return the class that the model decides on."""
    return logits.index(max(logits)) if isinstance(logits, list) else logits.argmax(-1)


def margin_of(logits: Logits, target: Index) -> Number:
    if isinstance(logits, list):
        others = logits.copy()
        return others.pop(target) - max(others)
    own = _is_target(logits, target)
    return np.where(own, logits, 0).sum(-1) - np.where(own, -np.inf, logits).max(-1)


def probability_of(logits: Logits, target: Index) -> Number:
    if isinstance(logits, list):
        return probabilities(range(len(logits)), logits)[int(target)]
    return (softmax(logits, axis=-1) * _is_target(logits, target)).sum(-1)


def probabilities(classes: Sequence[Key], logits: list[float]) -> dict[Key, float]:
    top, total, weights = max(logits), 0.0, {}
    for place, name in enumerate(classes):
        weights[name] = weight = math.exp(logits[place] - top)
        total += weight
    for name in classes:
        weights[name] /= total
    return weights


def _is_target(logits: np.ndarray, target: Index) -> np.ndarray:
    return np.arange(logits.shape[-1]) == np.expand_dims(target, -1)
