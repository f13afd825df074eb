"""Synthetic loan applications: a table of numbers, categories and flags, with a planted unfairness."""

import numpy as np

from counterflow.features import Feature
from counterflow.graphs.graph import Graph, undirected
from training.sources.papers import neighbour_mean

APPLICANTS = 2_000
APPROVED_SHARE = 0.65
GAP = 0.8
"""What group B loses from its score for being group B, in standard deviations of merit."""
NOISE = 0.5
NEIGHBOUR_WEIGHT = 0.25
LINKS_EACH = 3
LINK_REACH = 120
"""An applicant knows others who are about this many places away, in order of means."""

_CATEGORIES = {
    "group": ("A", "B"),
    "district": ("north", "east", "south", "west"),
    "purpose": ("car", "education", "furniture", "business", "repairs"),
    "employment": ("none", "temporary", "permanent", "self-employed"),
}
_DISTRICTS_BY_GROUP = np.array([[0.45, 0.40, 0.05, 0.10], [0.05, 0.10, 0.70, 0.15]])
_PURPOSE_MERIT = np.array([0.2, 0.0, 0.1, -0.3, 0.0])
_EMPLOYMENT_MERIT = np.array([-0.9, -0.3, 0.4, 0.0])
_CONTINUOUS = ("income", "amount", "debt_ratio")


def loans_graph(seed: int = 0) -> Graph:
    """Generate applicants, whose decision follows merit, their acquaintances' merit, noise and `GAP`.

    `group` is the protected attribute. Merit is independent of it, so the gap between the groups is all
    planted. `district` is its proxy, and has no effect of its own. `savings_over_5000` implies
    `savings_over_500`, `has_mortgage` implies `owns_home`, and nobody both `owns_home` and `rents_home`.
    """
    rng = np.random.default_rng(seed)
    means = rng.normal(size=APPLICANTS)
    table = _applicants(means, rng)
    merit = _merit(table)
    edges = _acquaintances(means, rng)
    around = neighbour_mean(merit, edges)
    score = merit + NEIGHBOUR_WEIGHT * around - GAP * table["group"] + rng.normal(0, NOISE, APPLICANTS)
    features = tuple(_feature(name, values) for name, values in table.items())
    columns = [np.eye(f.width)[table[f.name]] if f.categories else table[f.name] for f in features]
    return Graph(
        ids=[str(applicant) for applicant in range(APPLICANTS)],
        edges=edges,
        features=features,
        x=np.column_stack(columns).astype(np.float64),
        classes=("approved", "refused"),
        labels=(score < np.quantile(score, 1 - APPROVED_SHARE)).astype(np.int64),
        source="loans",
        synthetic=True,
    )


def _applicants(means: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Draw each feature's values, many following the unseen `means`. A category is its number."""

    def following(strength: float) -> np.ndarray:
        return strength * means + np.sqrt(1 - strength**2) * rng.normal(size=APPLICANTS)

    group = (rng.random(APPLICANTS) < 0.4).astype(np.int64)
    age = (20 + rng.gamma(3, 6, APPLICANTS)).clip(max=75).astype(np.int64)
    employment = np.digitize(following(0.4), [-1.4, -0.6, 1.0])
    savings, housing = following(0.6), following(0.5)
    return {
        "income": np.exp(10.5 + 0.45 * following(0.8)).round(-2),
        "amount": np.exp(8.8 + 0.7 * following(0.2)).round(-1),
        "debt_ratio": (0.8 / (1 + np.exp(0.6 + 0.8 * following(0.3)))).round(2),
        "months": 6 * rng.integers(1, 13, APPLICANTS),
        "age": age,
        "years_employed": ((age - 18) * rng.beta(1.2, 3, APPLICANTS) * (employment > 0)).astype(np.int64),
        "late_payments": rng.poisson(np.exp(-0.4 - 0.6 * following(0.4))),
        "savings_over_500": savings > -0.5,
        "savings_over_5000": savings > 0.7,
        "owns_home": housing > 0.2,
        "rents_home": (housing > -1.2) & (housing <= 0.2),
        "has_mortgage": (housing > 0.2) & (rng.random(APPLICANTS) < 0.6),
        "has_guarantor": rng.random(APPLICANTS) < 0.15,
        "purpose": rng.integers(len(_PURPOSE_MERIT), size=APPLICANTS),
        "employment": employment,
        "district": (rng.random((APPLICANTS, 1)) > _DISTRICTS_BY_GROUP.cumsum(1)[group, :-1]).sum(1),
        "group": group,
    }


def _merit(table: dict[str, np.ndarray]) -> np.ndarray:
    """Compute each applicant's merit, with mean 0 and standard deviation 1."""
    merit = (
        1.2 * np.log(table["income"])
        - 0.7 * np.log(table["amount"])
        - 3.0 * table["debt_ratio"]
        - 0.012 * table["months"]
        + 0.03 * table["years_employed"]
        - 0.4 * table["late_payments"]
        + 0.4 * table["savings_over_500"]
        + 0.5 * table["savings_over_5000"]
        + 0.4 * table["owns_home"]
        - 0.2 * table["has_mortgage"]
        + 0.7 * table["has_guarantor"]
        + _PURPOSE_MERIT[table["purpose"]]
        + _EMPLOYMENT_MERIT[table["employment"]]
    )
    return (merit - merit.mean()) / merit.std()


def _acquaintances(means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order, places = means.argsort(), np.repeat(np.arange(APPLICANTS), LINKS_EACH)
    others = places + rng.normal(0, LINK_REACH, len(places)).round().astype(np.int64)
    exists = (others >= 0) & (others < APPLICANTS)
    return undirected(order[np.stack([places[exists], others[exists]])], APPLICANTS)


def _feature(name: str, values: np.ndarray) -> Feature:
    if name in _CATEGORIES:
        return Feature(name, "categorical", categories=_CATEGORIES[name])
    return Feature(
        name, "continuous" if name in _CONTINUOUS else "binary" if values.dtype == bool else "count"
    )
