"""Protected features: those that advice leaves alone, since they say who a person is, or when, or which."""

import re
from collections.abc import Iterator

import numpy as np

from counterflow.features import Feature, first_columns
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import dense
from counterflow.profile import Profile

DECLARED = "by the profile"

_FEWEST_ROWS = 20
_ROWS_READ = 20_000
_UNIX_SECONDS = (9.4e8, 2.1e9)
# Each pattern is searched for in a name's lower-case words, which are joined by spaces.
_ANYWHERE = {
    "age": "age|aged|age ?(group|band|range|years)|birth|born|dob|birth ?(date|day|year)|(date|year)ofbirth",
    "sex": "sex|gender|males?|females?|pregnant|pregnancy",
    "marital status": "marital(status)?|marriage|(un)?married|divorced|widow(ed|er)?|spouse"
    "|(personal|civil|family|relationship) ?status",
    "ethnicity": "race|racial|ethnic|ethnicity|hispanic|latino|caste|skin colou?r",
    "nationality": "nationality|citizen|citizenship|foreigner|immigrant|national origin|birthplace"
    "|foreign ?(worker|national)|native ?country|country of origin",
    "religion": "religion|religious",
    "disability": "disability|disabilities|handicap|handicapped",
}
# These mean something else in a longer name, as in `single_family_home` or `alerts_disabled`.
_ALONE = {
    "sex": "man|woman",
    "marital status": "single|separated",
    "ethnicity": "white|black|asian",
    "religion": "faith",
    "disability": "disabled",
}
_LAST = {
    "a year": "year|yr",
    "a date": "date|timestamp|datetime",
    "an id": "id|uuid|guid|zip|(zip|post) ?code",
}
_PATTERNS = [
    *((meaning, re.compile(rf"\b({words})\b")) for meaning, words in _ANYWHERE.items()),
    *((meaning, re.compile(rf"^(is )?({words})( flag)?$")) for meaning, words in _ALONE.items()),
    *(
        (meaning, re.compile(rf"(?<!\bper )(?<!\blast )(?<!\ba )(?<!\bhas )\b({words})$"))
        for meaning, words in _LAST.items()
    ),
    ("a date", re.compile(r"^(date|timestamp) ")),
]


def find_protected(graph: Graph, profile: Profile) -> dict[str, str]:
    """Map each protected feature to what it seems to mean, or to `DECLARED`. Words of a text are exempt.

    A profile lifts a guess with `protected = false`, or by saying how the feature moves.
    """
    looks = {feature.name: _looks_like(values) for feature, values in values_of(graph, _ROWS_READ)}
    found = {}
    for feature in graph.features:
        own = profile.of(feature.name)
        if own.protected:
            found[feature.name] = DECLARED
        elif own.protected is None and not (feature.word or own.formula or own.direction in ("up", "down")):
            found[feature.name] = meaning_of(feature) or looks.get(feature.name, "")
    return {name: meaning for name, meaning in found.items() if meaning}


def meaning_of(feature: Feature) -> str:
    """Say which protected trait a feature's name plainly means, or return an empty string."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", feature.name)).lower()
    meaning = next((meaning for meaning, pattern in _PATTERNS if pattern.search(words)), "")
    # A flag such as `verified_id` or `paid_this_year` holds no id or year.
    return "" if feature.kind == "binary" and meaning in _LAST else meaning


def values_of(graph: Graph, most_rows: int | None = None) -> Iterator[tuple[Feature, np.ndarray]]:
    """Yield each numeric feature with its known values, in at most `most_rows` rows."""
    first = first_columns(graph.features)
    if numbers := [(place, feature) for place, feature in enumerate(graph.features) if feature.gradual]:
        x = graph.x[:most_rows]
        x = x if isinstance(x, np.ndarray) else x.tocsc()
        missing = None if graph.missing is None else graph.missing[:most_rows].tocsc()
        for place, feature in numbers:
            values = dense(x[:, [first[feature.name]]])[:, 0]
            known = values if missing is None else np.delete(values, missing[:, [place]].indices)
            yield feature, known if len(known) else values


def _looks_like(values: np.ndarray) -> str:
    if len(values) < _FEWEST_ROWS or (values != values.round()).any():
        return ""
    low, high = values.min(), values.max()
    if 1900 <= low < high <= 2100:
        return "a year"
    month, day = values // 100 % 100, values % 100
    compact = 19_000_101 <= low < high <= 21_001_231 and month.max() <= 12 and day.max() <= 31
    if compact or _UNIX_SECONDS[0] <= low < high <= _UNIX_SECONDS[1]:
        return "a date"
    # Nearly consecutive whole numbers, of which no two are the same.
    return "an id" if len(np.unique(values)) == len(values) > (high - low) / 2 else ""
