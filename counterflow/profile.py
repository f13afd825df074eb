"""The profile: what a data set's owner knows and the data does not show, such as the decision and rules."""

import math
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from counterflow.errors import InvalidDataError, nearest, quote, reason_of
from counterflow.expressions import parse

__all__ = ["FeatureProfile", "Profile", "Rule"]

MAX_COST = 1e6
RuleKind = Literal["implies", "at_most_one", "exactly_one", "holds"]

_LARGEST_FILE = 16 << 20
_Wording = Annotated[str, Field(max_length=200)]
_Noun = Annotated[str, Field(min_length=1, max_length=50)]
_Group = Annotated[list[str], Field(min_length=2)]


class _Part(BaseModel):
    """The base of a profile's sections: frozen, with no unknown keys and only finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FeatureProfile(_Part):
    """One feature's wording, allowed values, cost and direction of change."""

    label: _Wording | None = None
    unit: _Wording | None = None
    step: float | None = Field(default=None, ge=1e-12, description="A changed value is a multiple of this.")
    bounds: Annotated[list[float | None], Field(min_length=2, max_length=2)] | None = Field(
        default=None, description="[low, high] of what is possible at all. Null is an open end."
    )
    cost: float = Field(default=1.0, gt=0, le=MAX_COST)
    direction: Literal["up", "down", "none"] | None = Field(
        default=None, description="The only way that advice may move it. 'none' makes it immutable."
    )
    protected: bool | None = Field(
        default=None,
        description="Never changed, never a reason, and offered for audits. Default: as its name suggests.",
    )
    missing: list[float | str] = Field(default=[], max_length=100, description="Codes for 'not known'.")
    formula: str | None = Field(default=None, description="How it is worked out from other features.")

    @field_validator("formula")
    @classmethod
    def _parses(cls, formula: str | None) -> str | None:
        if formula is not None and not parse(formula).columns:
            raise ValueError("a formula needs at least one other column")
        return formula

    @field_validator("bounds", mode="before")
    @classmethod
    def _open_ends(cls, bounds: Any) -> Any:
        """Turn infinite ends into None, because TOML has no null and JSON no infinity."""
        if not isinstance(bounds, list | tuple) or len(bounds) != 2:
            return bounds
        return [None if end == far else end for end, far in zip(bounds, (-math.inf, math.inf), strict=True)]

    @field_validator("bounds")
    @classmethod
    def _in_order(cls, bounds: Any) -> Any:
        if bounds and None not in bounds and bounds[0] > bounds[1]:
            raise ValueError("give [low, high], with the lower first")
        return bounds

    @property
    def floor(self) -> float:
        return -math.inf if self.bounds is None or self.bounds[0] is None else self.bounds[0]

    @property
    def ceiling(self) -> float:
        return math.inf if self.bounds is None or self.bounds[1] is None else self.bounds[1]


class Rule(_Part):
    """A rule between features. Exactly one field is set. All but `holds` join flags: columns of 0 and 1."""

    implies: Annotated[list[str], Field(min_length=2, max_length=2)] | None = Field(
        default=None, description="Where the first is 1, so is the second."
    )
    at_most_one: _Group | None = None
    exactly_one: _Group | None = None
    holds: str | None = Field(default=None, description="A condition, such as 'savings <= income'.")

    @field_validator("holds")
    @classmethod
    def _parses(cls, holds: str | None) -> str | None:
        if holds is not None and not (parse(holds).is_condition and parse(holds).columns):
            raise ValueError("give a comparison of columns, such as 'years_employed <= age - 14'")
        return holds

    @model_validator(mode="after")
    def _is_one_rule(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of 'implies', 'at_most_one', 'exactly_one' and 'holds'")
        if len(set(self.flags)) < len(self.flags):
            raise ValueError(f"{self.kind!r} names a feature twice")
        return self

    @property
    def kind(self) -> RuleKind:
        return next(kind for kind in get_args(RuleKind) if vars(self)[kind] is not None)

    @property
    def flags(self) -> list[str]:
        return self.implies or self.at_most_one or self.exactly_one or []

    def __str__(self) -> str:
        if self.holds:
            return " ".join(self.holds.split())
        names = list(map(quote, self.flags))
        if self.implies:
            return " implies ".join(names)
        return f"{self.kind.replace('_', ' ')} of {', '.join(names)}"


class Profile(_Part):
    """A data set's profile. Its display names are for people: requests and replies keep the real names."""

    desired: str | None = Field(default=None, description="The class that people want.")
    threshold: float | None = Field(
        default=None, gt=0, lt=1, description="The desired class is given at this probability or more."
    )
    min_survival: float | None = Field(default=None, ge=0, le=1, description="For requests that give none.")
    noun: _Noun | None = Field(default=None, description="What a node is called, such as 'applicant'.")
    plural: _Noun | None = Field(default=None, description="Default: the noun with an 's'.")
    classes: dict[str, _Wording] = Field(default={}, description="Each class's display name.")
    features: dict[str, FeatureProfile] = {}
    rules: list[Rule] | None = Field(
        default=None, description="Rules between flags, or an empty list, replace those that the data shows."
    )

    @field_validator("desired", mode="before")
    @classmethod
    def _as_name(cls, desired: Any) -> Any:
        return str(desired) if type(desired) is int else desired

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a profile from a TOML file. A mistake raises an `InvalidDataError` that names its key."""
        path = Path(path)
        try:
            if path.stat().st_size > _LARGEST_FILE:
                raise InvalidDataError(f"The profile {quote(path.name)} is over {_LARGEST_FILE >> 20} MiB.")
            fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InvalidDataError(
                f"The profile {quote(str(path))} cannot be read: {error.strerror}."
            ) from error
        except UnicodeDecodeError as error:
            raise InvalidDataError(
                f"The profile {quote(path.name)} is not UTF-8. Save it as that."
            ) from error
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InvalidDataError(f"The profile {quote(path.name)} is not TOML: {error}.") from error
        return cls.checked(fields)

    @classmethod
    def checked(cls, fields: Any) -> Self:
        """Build a profile from parsed TOML or JSON, raising `InvalidDataError` for the first mistake."""
        try:
            return cls.model_validate(fields, strict=True)
        except ValidationError as error:
            fault = error.errors()[0]
            place, reason = fault["loc"], f"{reason_of(fault)}."
            if fault["type"] == "extra_forbidden":
                part = cls if len(place) == 1 else Rule if place[0] == "rules" else FeatureProfile
                reason = f"No such key. {nearest(str(place[-1]), part.model_fields)}"
            if place[0:1] == ("features",) and place[2:3] == ("missing",):
                place, reason = place[:4], "Give a list of at most 100 numbers or categories."
            raise mistake(place, reason) from error

    def as_json(self) -> dict[str, Any]:
        """Return the profile as a JSON-ready dict, without the keys that have their default value."""
        return self.model_dump(exclude_defaults=True)

    def deciding(self, desired: str | None, threshold: float | None) -> Self:
        """Return the profile with a desired class and a threshold that were given beside it, if any."""
        given = {"desired": desired, "threshold": threshold}
        return self.checked(self.as_json() | {key: each for key, each in given.items() if each is not None})

    @property
    def flag_rules(self) -> list[Rule] | None:
        """The rules between flags, or None if it leaves those to the data."""
        rules = [rule for rule in self.rules or () if rule.flags]
        return rules if rules or self.rules == [] else None

    @property
    def conditions(self) -> list[Rule]:
        """The `holds` rules."""
        return [rule for rule in self.rules or () if rule.holds]

    def of(self, feature: str) -> FeatureProfile:
        return self.features.get(feature, _PLAIN)


_PLAIN = FeatureProfile()
NO_PROFILE = Profile()


def mistake(key: tuple[str | int, ...], reason: str) -> InvalidDataError:
    """Build the error for one key of a profile. List items are numbered from 1, as people count them."""
    name = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key)[1:]
    return InvalidDataError(f"In the profile, {quote(name, 200)}: {reason}")
