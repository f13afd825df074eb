"""What a method that edits links is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from counterflow.methods.search.budget import Budget
from counterflow.methods.search.objective import Objective
from counterflow.models.base import LinkView

if TYPE_CHECKING:
    from counterflow.methods.base import Explainer


class Outcome(Protocol):
    """A finished answer, as the model judged it."""

    @property
    def met(self) -> bool: ...
    @property
    def slack(self) -> float: ...
    @property
    def effort(self) -> float: ...


OutcomeT = TypeVar("OutcomeT", bound=Outcome)


class Choices(NamedTuple):
    """The link edits that a search may use, (M, 3), the most promising first.

    Attributes:
        complete: They are all that the constraints allow.
    """

    edits: np.ndarray
    complete: bool
    view: LinkView


@dataclass(frozen=True)
class LinkProblem(Generic[OutcomeT]):
    """One node to take to its goal. A set of edits is an array of places in `choices.edits`.

    Attributes:
        start: Its logits before any link is edited, (C,).
        most: How many links may change.
        list_choices: Is called at most once, since it costs a look at the node's surroundings.
        finish: Makes a set of edits, lets a method change the features too if one is given, and judges the
            result afresh. The last argument says that no smaller set would do.
    """

    objective: Objective
    start: Tensor
    most: int
    budget: Budget
    list_choices: Callable[[], Choices]
    finish: Callable[[np.ndarray, "Explainer | None", bool], OutcomeT]

    @cached_property
    def choices(self) -> Choices:
        return self.list_choices()

    def edits(self, chosen: np.ndarray) -> np.ndarray:
        return self.choices.edits[chosen] if len(chosen) else np.empty((0, 3), np.int64)

    def slack(self, logits: Tensor) -> np.ndarray:
        """(K, C) → (K,). It is -inf where the model gave NaN."""
        return self.objective.slack(logits[None])[0].nan_to_num(-torch.inf, neginf=-torch.inf).numpy()

    def tried(self, sets: np.ndarray, *, first: int) -> Tensor:
        """The logits of `sets`, (K, E), as far as the part in which one meets the goal, or time runs out.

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
