"""The graph that `train` and `adopt` take."""

from counterflow.graphs.graph import Graph, Split

__all__ = ["Graph", "Split"]
