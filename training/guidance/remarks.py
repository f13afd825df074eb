"""What `train` and `inspect` point out about a graph's columns, since it would spoil the advice."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from counterflow.errors import quote
from counterflow.features import Feature, first_columns
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import dense
from counterflow.graphs.rules import broken
from counterflow.profile import Profile
from counterflow.support.display import span

_FEWEST_ROWS = 20
_ROWS_READ = 20_000
_NAMES = {
    "a year": {"year", "yr"},
    "a date": {"date", "timestamp", "datetime"},
    "an id": {"id", "uuid", "guid", "zip", "zipcode", "postcode"},
}
_UNIX_SECONDS = (9.4e8, 2.1e9)


def values_of(graph: Graph, most_rows: int | None = None) -> Iterator[tuple[Feature, np.ndarray]]:
    """Yield each numeric feature with its values, in at most `most_rows` rows."""
    first, numbers = first_columns(graph.features), [feature for feature in graph.features if feature.gradual]
    if numbers:
        x = graph.x[:most_rows]
        x = x if isinstance(x, np.ndarray) else x.tocsc()
        for feature in numbers:
            yield feature, dense(x[:, [first[feature.name]]])[:, 0]


def unchangeable(graph: Graph) -> dict[str, str]:
    """Find the features that look like a year, a date or an id, and say which."""
    found = {
        feature.name: _resembles(feature.name, values) for feature, values in values_of(graph, _ROWS_READ)
    }
    found |= {feature.name: _named_like(feature.name) for feature in graph.features if feature.categories}
    return {name: kind for name, kind in found.items() if kind}


def remarks(graph: Graph, profile: Profile | None = None, immutable: Collection[str] = ()) -> list[str]:
    """Warn of features that cannot change, and of nodes that break the profile, which has been checked."""
    profile = profile or Profile()
    said = [
        f"{quote(name)} looks like {kind}, and a change to it would be no advice. Keep it fixed with "
        '--immutable or the profile\'s direction = "none", or leave it out with --ignore.'
        for name, kind in unchangeable(graph).items()
        if name not in immutable and profile.of(name).direction is None
    ]
    for feature, values in values_of(graph) if profile.features else ():
        own = profile.of(feature.name)
        if outside := np.count_nonzero((values < own.floor) | (values > own.ceiling)):
            said.append(
                f"{outside:,} of the nodes lie outside the profile's bounds for {quote(feature.name)}, "
                f"{span(own.floor, own.ceiling)}. Advice leaves that value of theirs alone."
            )
    rules = profile.rules or []
    for rule, count in zip(rules, broken(rules, graph.features, graph.x).sum(0), strict=True):
        if count:
            said.append(f"{count:,} of the nodes break the profile's rule: {rule}.")
    return said


def _named_like(name: str) -> str | None:
    """Tell a column's meaning by its last word, so that `birth_year` is a year and `year_income` not."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name) or [""]
    last = "" if len(words) > 1 and words[-2].lower() in ("per", "last", "a") else words[-1].lower()
    return next((kind for kind, names in _NAMES.items() if last in names), None)


def _resembles(name: str, values: np.ndarray) -> str | None:
    if kind := _named_like(name):
        return kind
    if len(values) < _FEWEST_ROWS or (values != values.round()).any():
        return None
    low, high = values.min(), values.max()
    if 1900 <= low < high <= 2100:
        return "a year"
    month, day = values // 100 % 100, values % 100
    compact = 19_000_101 <= low < high <= 21_001_231 and month.max() <= 12 and day.max() <= 31
    if compact or _UNIX_SECONDS[0] <= low < high <= _UNIX_SECONDS[1]:
        return "a date"
    # Nearly consecutive whole numbers, of which no two are the same.
    return "an id" if len(np.unique(values)) == len(values) > (high - low) / 2 else None
