"""`LinkProblem`, the input of a method that edits links."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import LinkEdits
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
    """The link edits that a search may use, the most promising first.

    Attributes:
        complete: They are all that the constraints allow.
    """

    edits: LinkEdits
    complete: bool
    view: LinkView


@dataclass(frozen=True)
class LinkProblem(Generic[OutcomeT]):
    """One node to take to its goal. A set of edits is an array of places in `choices.edits`.

    Attributes:
        start: Its logits before any link is edited, (C,).
        most: How many links may change.
        list_choices: Lists the candidates. It is called at most once, since it reads the neighbourhood.
        finish: Makes a set of edits and scores the result afresh. `with_features` lets the method's
            `feature_method` go on from there, and `minimal` says that no smaller set would do.
        retrained: The classifier is one that we train, and not a user's.
    """

    objective: Objective
    start: Tensor
    most: int
    budget: Budget
    list_choices: Callable[[], Choices]
    finish: Finish[OutcomeT]
    retrained: bool = True

    @cached_property
    def choices(self) -> Choices:
        return self.list_choices()

    def slack(self, logits: Tensor) -> np.ndarray:
        """Compute the slack of each set's logits: (K, C) → (K,). It is -inf where the model gave NaN."""
        return self.objective.slack(logits[None])[0].nan_to_num(-torch.inf, neginf=-torch.inf).numpy()

    def score(self, sets: np.ndarray, *, first: int) -> Tensor:
        """Score `sets`, (K, E), a part at a time, until one meets the goal or time runs out.

        The first part has at most `first` sets, and each later one twice as many as the last.
        """
        view, done, size = self.choices.view, 0, first
        # Made beforehand: small results that are kept between large passes stop the heap from shrinking.
        logits = self.start.new_empty(len(sets), len(self.start))
        while done < len(sets) and not self.budget.out_of_time():
            self.budget.passes += 1
            part = slice(done, done := done + min(size, view.at_a_time))
            logits[part] = view.logits(sets[part])
            if self.slack(logits[part]).max() >= 0:
                break
            size *= 2
        return logits[:done]
