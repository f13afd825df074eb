"""Held features: those that advice leaves alone unless a request's `constraints.mutable` names them."""

from collections.abc import Collection, Iterable

import numpy as np

from counterflow.errors import quote
from counterflow.graphs.matrices import dense
from counterflow.models.parts import BundleParts


class Held:
    """Makes masks of the held columns: protected features, common words, and values that are not known.

    A formula or rule cannot be checked without one of its values, so then all of its columns are held.
    """

    def __init__(self, parts: BundleParts) -> None:
        features, guidance = parts.graph.features, parts.guidance
        self._missing = parts.graph.missing
        self._places = {feature.name: place for place, feature in enumerate(features)}
        self._owner = np.repeat(np.arange(len(features)), [feature.width for feature in features])
        self._formulas = parts.formulas
        self._always = self._mask([*guidance.protected, *guidance.common_words])
        # A user's own model reads a code as it is, and no search can start from there.
        self._coded = self._mask(
            f.name for f in features if parts.reads_codes and f.gradual and guidance.of(f.name).missing
        )
        self._usual = self._always[self._owner] if self._always.any() else None

    def of(self, unknown: Collection[str] = (), freed: Collection[str] = ()) -> np.ndarray | None:
        """Mask one subject's held columns, (D,), if it has any. Its `unknown` values were assumed."""
        return self._held(self._mask(unknown), freed) if unknown or freed else self._usual

    def of_nodes(self, nodes: np.ndarray, freed: Collection[str] = ()) -> np.ndarray | None:
        """Mask the held columns of stored nodes, (B, D), if they have any."""
        if self._missing is not None:
            return self._held(dense(self._missing[nodes]), freed)
        held = self.of((), freed)
        return None if held is None else np.tile(held, (len(nodes), 1))

    def of_each(self, unknown: Iterable[Collection[str]], freed: Collection[str]) -> np.ndarray | None:
        """Mask the held columns of several nodes, (n, D), if they have any."""
        masks = [self.of(each, freed) for each in unknown]
        if all(mask is None for mask in masks):
            return None
        return np.array([np.zeros(len(self._owner), bool) if mask is None else mask for mask in masks])

    def cause(self, name: str, unknown: Collection[str], freed: Collection[str]) -> str:
        """Say why a feature is held, and what frees it."""
        column = self._owner.searchsorted(self._places[name])
        for blank in unknown if name in freed or not self._always[self._places[name]] else ():
            if (held := self.of([blank], freed)) is not None and held[column]:
                what = "its value" if blank == name else f"{quote(blank)}, to which an expression ties it,"
                return f"is left alone while {what} is missing. {self.remedy([blank])}"
        return "is left alone by default. Name it in 'constraints.mutable'."

    def remedy(self, unknown: Collection[str]) -> str:
        """Say how to free values that are missing."""
        if (self._mask(unknown) & self._coded).any():
            return "Give what is missing in 'features'."
        return "Give what is missing in 'features', or name it in 'constraints.mutable'."

    def _held(self, unknown: np.ndarray, freed: Collection[str]) -> np.ndarray | None:
        kept = ~self._mask(freed)
        held = unknown & (kept | self._coded)
        if self._formulas is not None:
            places, tied = [self._places[name] for name in self._formulas.names], self._formulas.tied
            # A worked-out column that is unknown only through its inputs is freed with them.
            outputs = self._formulas.movers < 0
            through_inputs = outputs & ((unknown[..., places] & ~outputs) @ tied)
            held[..., places] = (held[..., places] & ~through_inputs) @ tied
        held |= self._always & kept
        return np.ascontiguousarray(held[..., self._owner]) if held.any() else None

    def _mask(self, names: Iterable[str]) -> np.ndarray:
        mask = np.zeros(len(self._places), bool)
        mask[[self._places[name] for name in names]] = True
        return mask
