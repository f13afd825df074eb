"""Model names and references. A name can hold no path, so no reference leaves its store."""

import re
from typing import NamedTuple

from counterflow.errors import StoreError, UnknownModelError, quote

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
VERSION = re.compile(r"[1-9][0-9]{0,8}")


class Ref(NamedTuple):
    """One version of one model."""

    name: str
    version: int

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"


def check_name(name: str) -> None:
    """Refuse a name under which no bundle can be published."""
    if NAME.fullmatch(name.partition("@")[0]) and VERSION.fullmatch(name.partition("@")[2]):
        raise StoreError(f"{quote(name)} cannot name a model, since it has a version. Give the name alone.")
    if not NAME.fullmatch(name):
        raise StoreError(
            f"{quote(name)} cannot name a model. Use up to 64 letters, digits, '.', '_' and '-', "
            "beginning with a letter or digit."
        )


def parse_reference(reference: str) -> tuple[str, int | None]:
    """The name in `NAME` or `NAME@VERSION`, and the version if there is one."""
    name, at, version = reference.partition("@")
    if not NAME.fullmatch(name) or (at and not VERSION.fullmatch(version)):
        raise UnknownModelError(f"{quote(reference)} is not a model reference. Write NAME or NAME@VERSION.")
    return name, int(version) if at else None
