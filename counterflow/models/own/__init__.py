"""A user's own model: their module, called on their data in their way."""

from counterflow.models.own import model as model  # Registers the classifier.
