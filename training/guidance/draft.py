"""A first profile, from what the data shows, for a person to correct."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.codes import suspected_codes
from counterflow.graphs.graph import Graph
from counterflow.graphs.protected import find_protected, values_of
from counterflow.profile import NO_PROFILE, Rule

_MOST_DECIMALS = 3
_HEADING = """\
# A profile drafted from {source}. Correct it, and give it to `counterflow train --profile`.
#
# desired    The class that people want. Set it here, above [classes]: desired = "NAME"
# threshold  The probability from which that class is given. Set it here too: threshold = 0.7
# [classes]  What people are shown for each class.
# label      What people are shown for the feature, and its unit.
# step       A changed value is a multiple of this.
# bounds     What is possible at all. A request outside is refused. An open end is inf or -inf.
# cost       The weight of a change in an answer's effort.
# direction  "up" or "down" if advice may move it only that way, or "none" if never.
# protected  true: never changed and never a reason. false: not protected, whatever its name.
# missing    Codes that mean "not known", such as [8888].
# formula    How the feature is worked out from others, such as "amount / months".
# rules      Those between flags replace the ones that the data shows. For none at all: rules = []
#            A condition on numbers is written as holds = "years_employed <= age - 14".

"""


def write_profile(path: Path, graph: Graph, rules: list[Rule]) -> None:
    source = ascii(graph.source) + " (synthetic data)" * graph.synthetic
    text = _HEADING.format(source=source) + tomli_w.dumps(_draft(graph, rules))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError as error:
        raise InvalidDataError(
            f"{quote(str(path))} exists, and may hold your edits. Name a new file."
        ) from error
    except OSError as error:
        raise InvalidDataError(f"{quote(str(path))} cannot be written: {error.strerror}.") from error


def _draft(graph: Graph, rules: list[Rule]) -> dict[str, Any]:
    features: dict[str, dict[str, Any]] = {
        feature.name: {"label": feature.name[:200].replace("_", " "), "cost": 1}
        for feature in graph.features
        if not feature.word
    }
    suspected = suspected_codes(graph, NO_PROFILE)
    for feature, values in values_of(graph):
        codes = suspected.get(feature.name, [])
        real = values[~np.isin(values, np.array(codes, values.dtype))]
        features[feature.name] |= {"unit": "", **_step(real), "bounds": _bounds(real)}
        if codes:
            features[feature.name]["missing"] = list(map(_plain, codes))
    for name in find_protected(graph, NO_PROFILE):
        features[name]["protected"] = True
    draft: dict[str, Any] = {"classes": {name: name[:200] for name in graph.classes}, "features": features}
    return draft | ({"rules": [rule.model_dump(exclude_none=True) for rule in rules]} if rules else {})


def _step(values: np.ndarray) -> dict[str, float]:
    """Find the greatest number that divides every value, if people have rounded them."""
    distinct = np.unique(values).astype(np.float64)
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = distinct * 10**decimals
        if np.abs(scaled).max() < 2**53 and np.abs(scaled - scaled.round()).max() < 1e-4:
            divisor = int(np.gcd.reduce(scaled.round().astype(np.int64)))
            return {"step": _plain(divisor / 10**decimals)} if divisor else {}
    return {}


def _bounds(values: np.ndarray) -> list[float]:
    """Choose round bounds around the values."""
    low, high = float(values.min()), float(values.max())
    if low == high:
        return [-math.inf, math.inf]
    digits = -math.floor(math.log10(high - low))
    unit = 10.0**-digits
    ends = round(math.floor(low / unit) * unit, digits), round(math.ceil(high / unit) * unit, digits)
    return [_plain(min(ends[0], low)), _plain(max(ends[1], high))]


def _plain(value: float) -> float:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
