"""Judging a bundle: its classifiers, and its answers on held-out nodes."""
