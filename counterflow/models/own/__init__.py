"""A user's own model: any module that is called as `module(x, edge_index)`."""

from counterflow.models.own import model as model  # Registers the classifier.
