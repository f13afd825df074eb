"""How much is run."""

from dataclasses import dataclass

from training.pipeline import Recipe

CURVE_W = (1.0, 1.25, 1.5, 1.75, 2.0)
"""The thesis's points in Figure 5.3. The first is its tipping point, and the last its "convincing"."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The seeds and sizes of a reproduction. The defaults are the full one.

    Attributes:
        name: Keeps the finished runs of different plans apart.
        tuning_seeds: Those on which one of `candidate_w` is chosen. None of them is reported.
        candidate_w: Also the points of the default flow's curve.
        download: Whether citation graphs may be fetched.
        epochs_each_rate: Of the thesis's flow, at each of its three learning rates.
        epochs: Of our recipe.
        pairs: The most node and target pairs in a row of one seed. `None` means all.
        costly_pairs: The same, for the one row that takes 300 steps through the graph flow for each pair.
    """

    name: str = "full"
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    tuning_seeds: tuple[int, ...] = (5, 6, 7, 8, 9)
    candidate_w: tuple[float, ...] = tuple(step / 10 for step in range(10, 21))
    sigmas: tuple[float, ...] = (0.25, 0.5)
    download: bool = True
    epochs_each_rate: int = 250
    epochs: int = Recipe().epochs
    wachter_steps: int = 300
    pairs: int | None = None
    costly_pairs: int = 20


FULL = Plan()
QUICK = Plan(
    name="quick",
    seeds=(0,),
    tuning_seeds=(5,),
    candidate_w=(1.5, 1.75),
    sigmas=(0.25,),
    download=False,
    epochs_each_rate=7,
    epochs=3,
    wachter_steps=10,
    pairs=4,
    costly_pairs=2,
)
