"""A registry of interchangeable parts, each of which registers itself from its own module."""

import pkgutil
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")

_outside_modules: list[str] = []


class Registry(Mapping[str, T]):
    """A mapping of entries, lowest `rank` first. The first lookup imports every module of `package`."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._entries: dict[str, T] = {}
        self._ranks: dict[str, int] = {}
        self._imported = False

    def add(self, key: str, entry: T, rank: int) -> None:
        if key in self._entries:
            raise ValueError(f"{self._package} already has {key!r}. Choose another name.")
        self._ranks[key] = rank
        entries = self._entries | {key: entry}
        self._entries = {key: entries[key] for key in sorted(entries, key=self._ranks.__getitem__)}
        if not entry.__module__.startswith(f"{self._package}."):
            _outside_modules.append(entry.__module__)

    def __getitem__(self, key: str) -> T:
        return self._complete()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._complete())

    def __len__(self) -> int:
        return len(self._complete())

    def _complete(self) -> dict[str, T]:
        if not self._imported:
            for module in pkgutil.iter_modules(import_module(self._package).__path__):
                import_module(f"{self._package}.{module.name}")
            self._imported = True
        return self._entries


def outside_modules() -> tuple[str, ...]:
    """Return the outside modules that registered an entry. Another process must import them to match."""
    return tuple(_outside_modules)
