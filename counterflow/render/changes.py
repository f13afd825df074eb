"""The bulk call's changes as text."""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from counterflow.features import WORD_PREFIX, Feature
from counterflow.profile import Profile
from counterflow.support.display import number


class ChangeWording:
    """With a profile it is for people: labels, units, and yes or no. Without, it is as a request would be."""

    def __init__(self, features: Sequence[Feature], profile: Profile | None = None) -> None:
        self._for_people = profile is not None
        self._names = [f.name if profile is None else _label(f, profile) for f in features]
        self._values = [number if profile is None else _writer(f, profile) for f in features]

    def of(self, changes: pa.StructArray) -> list[tuple[str, str, str]]:
        """Each change's feature, and its values before and after."""
        features = changes.field("feature").indices.to_numpy().tolist()

        def values(when: str) -> list[str]:
            numbers = changes.field(when).to_numpy(zero_copy_only=False).tolist()
            categories = changes.field(f"category_{when}").dictionary_decode().to_numpy(zero_copy_only=False)
            return [
                self._values[feature](value) if category is None else category
                for feature, value, category in zip(features, numbers, categories, strict=True)
            ]

        return list(
            zip(map(self._names.__getitem__, features), values("before"), values("after"), strict=True)
        )

    def of_link(self, edit: Mapping[str, str]) -> tuple[str, str, str]:
        source, target = (
            (self._for_people and edit[f"{end}_title"]) or edit[end] for end in ("source", "target")
        )
        states = ("not linked", "linked")[:: 1 if edit["action"] == "add" else -1]
        return f"{source} – {target}", states[0], states[1]


def _label(feature: Feature, profile: Profile) -> str:
    plain = f"The word “{feature.name.removeprefix(WORD_PREFIX)}”" if feature.word else feature.name
    return profile.of(feature.name).label or plain


def _writer(feature: Feature, profile: Profile) -> Callable[[float], str]:
    if feature.word:
        return lambda value: "used" if value else "not used"
    if feature.kind == "binary":
        return lambda value: "yes" if value else "no"
    unit = profile.of(feature.name).unit
    return lambda value: f"{_readable(value)} {unit}" if unit else _readable(value)


def _readable(value: float) -> str:
    """A number of four digits may be a year, which takes no comma."""
    return number(value) if abs(value) < 10_000 else f"{round(value, 4):,.15g}"
