"""Callers' identities, and the file of named keys."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from counterflow.errors import field_and_reason

Role = Literal["author", "reader", "writer"]


class Identity(NamedTuple):
    """Who is calling. An author holds a token, which is for some `nodes` of one `model`."""

    name: str
    role: Role
    model: str = ""
    nodes: frozenset[str] = frozenset()


ANONYMOUS = Identity("anonymous", "writer")
"""Any caller of a server without keys or tokens, or of a route that needs none."""


class Key(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: str = Field(max_length=64, pattern=r"^[\w .@-]+$")
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]
    role: Literal["reader", "writer"]


class Keys(BaseModel):
    """The contents of the file COUNTERFLOW_KEYS."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    keys: list[Key] = Field(min_length=1)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            raise ValueError(f"in {path}, {field_and_reason(error.errors()[0])}") from None
        except (OSError, ValueError) as error:
            raise ValueError(f"{path} cannot be read as TOML ({error})") from None

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if len({key.sha256 for key in self.keys}) < len(self.keys):
            raise ValueError("one key is listed twice")
        return self
