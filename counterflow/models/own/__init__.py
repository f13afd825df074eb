"""A user's own model: their module, called on their data in their way."""

# Each registers a classifier.
from counterflow.models.own import graphs as graphs
from counterflow.models.own import model as model
from counterflow.models.own import pairs as pairs
