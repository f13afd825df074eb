"""Changing a node model's graph by files: the next version with the same weights, or an erasure."""

from training.extension.erasure import forget
from training.extension.pipeline import extend
from training.extension.summary import Extension

__all__ = ["Extension", "extend", "forget"]
