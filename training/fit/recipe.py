"""`Recipe`, the options of a training."""

from dataclasses import dataclass
from typing import Any, Literal

from counterflow.profile import Profile


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train.

    Attributes:
        epochs: An epoch is a fixed amount of work whatever the graph's size: a step or a few.
        seed: Of the weights, and of the split unless that has a `split_seed`.
        balanced: Decide as if all classes were equally common. The probabilities then ignore their rates.
        twins: Also train with other seeds, and keep those models to tell whether an answer survives that.
        immutable: Features that no answer of this bundle may change.
        profile: The decision, wording, limits, costs and rules, which the bundle stores.
    """

    flow: Literal["conditional", "graph"] = "conditional"
    epochs: int = 100
    seed: int = 0
    split_seed: int | None = None
    balanced: bool = False
    twins: bool = True
    immutable: tuple[str, ...] = ()
    profile: Profile | None = None

    @property
    def seed_of_split(self) -> int:
        return self.seed if self.split_seed is None else self.split_seed

    def as_json(self) -> dict[str, Any]:
        """Return it as a manifest's `recipe`. The profile is stored apart."""
        return {name: value for name, value in vars(self).items() if name != "profile"}
