"""The explainers. Each is written once, against a view, for a batch of nodes."""
