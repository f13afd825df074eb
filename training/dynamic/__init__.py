"""Training and updating dynamic models, which classify whole graphs."""

from training.dynamic.options import Reading, Recipe
from training.dynamic.pipeline import Update, train, update

__all__ = ["Reading", "Recipe", "Update", "train", "update"]
