"""The next version of a node model: the same weights on a changed graph."""

from training.extension.pipeline import extend
from training.extension.summary import Extension

__all__ = ["Extension", "extend"]
