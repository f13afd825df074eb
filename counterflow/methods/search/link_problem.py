"""`SetProblem`, the choice of a few edits among many, and `LinkProblem`, the input of a method for links."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from counterflow.methods.search.budget import Budget
from counterflow.methods.search.objective import Objective
from counterflow.models.base import LinkView


class Outcome(Protocol):
    """A finished answer, as the model scored it."""

    @property
    def met(self) -> bool: ...
    @property
    def slack(self) -> float: ...
    @property
    def effort(self) -> float: ...


OutcomeT = TypeVar("OutcomeT", bound=Outcome, covariant=True)


class Finish(Protocol[OutcomeT]):
    def __call__(
        self, chosen: np.ndarray, *, with_features: bool = False, minimal: bool = False
    ) -> OutcomeT: ...


class Choices(NamedTuple):
    """The edits that a search may use, the most promising first. A set of them is an array of their places.

    Attributes:
        keys: A number for what each edits. No set has two with the same one.
        complete: They are all that the constraints allow.
        allowed: Masks the sets, (K, E), that obey the rules which span several edits. It is quick.
        possible: A further test of one set, which is slow.
    """

    keys: np.ndarray
    complete: bool
    view: LinkView
    allowed: Callable[[np.ndarray], np.ndarray] | None = None
    possible: Callable[[np.ndarray], bool] | None = None


@dataclass(frozen=True)
class SetProblem:
    """One subject to take to its goal, by a set of its `choices`.

    Attributes:
        start: Its logits before any edit, (C,).
        most: How many edits a set may have.
        list_choices: Lists the candidates. It is called at most once, since it reads the neighbourhood.
        retrained: The classifier is one that we train, and not a user's.
    """

    objective: Objective
    start: Tensor
    most: int
    budget: Budget
    list_choices: Callable[[], Choices]
    retrained: bool

    @cached_property
    def choices(self) -> Choices:
        return self.list_choices()

    def slack(self, logits: Tensor) -> np.ndarray:
        """Compute the slack of each set's logits: (K, C) → (K,). It is -inf where the model gave NaN."""
        return self.objective.slack(logits[None])[0].nan_to_num(-torch.inf, neginf=-torch.inf).numpy()

    def score(self, sets: np.ndarray, *, first: int) -> Tensor:
        """Score `sets`, (K, E), a part at a time, until one meets the goal or time runs out.

        The first part has at most `first` sets, and each later one twice as many as the last. A set that is
        not allowed or not possible gets NaN.
        """
        _, _, view, allowed, possible = self.choices
        places, done, size = np.flatnonzero(allowed(sets)) if allowed else np.arange(len(sets)), 0, first
        # Made beforehand: small results that are kept between large passes stop the heap from shrinking.
        logits, met = self.start.new_full((len(sets), len(self.start)), torch.nan), False
        while done < len(places) and not met and not self.budget.out_of_time():
            self.budget.passes += 1
            part = places[done : (done := done + min(size, view.at_a_time))]
            logits[part] = view.logits(sets[part])
            slack, size = self.slack(logits[part]), 2 * size
            for best in part[np.argsort(-slack, kind="stable")[: (slack >= 0).sum()]]:
                if met := possible is None or possible(sets[best]):
                    break
                logits[best] = torch.nan
        if possible and not met:  # The next round grows these sets, and a miss reports one.
            for place in np.flatnonzero(np.isfinite(self.slack(logits))):
                logits[place] = logits[place] if possible(sets[place]) else torch.nan
        return logits[: places[done]] if done < len(places) else logits


@dataclass(frozen=True)
class LinkProblem(SetProblem, Generic[OutcomeT]):
    """One node to take to its goal, by link edits.

    Attributes:
        finish: Makes a set of edits and scores the result afresh. `with_features` lets the method's
            `feature_method` go on from there, and `minimal` says that no smaller set would do.
    """

    finish: Finish[OutcomeT]
