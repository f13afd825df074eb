"""Oracles: the two-class graph classifiers that GRACIE explains."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx
import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from counterflow.dynamic.features import NUM_FEATURES, GraphBatch, Inputs, Standardiser
from counterflow.dynamic.graphs import WeightedGraph
from counterflow.errors import InvalidRequestError, quote
from counterflow.support.precision import full_precision

GCN = "gcn"
CALLABLE = "callable"

GraphFunction = Callable[[nx.Graph], object]
Decide = Callable[[WeightedGraph], int]


@dataclass(frozen=True)
class Rule:
    """A built-in oracle. `decide` gives a graph's index in `classes`."""

    classes: tuple[str, str]
    decide: Decide


def _has_cycle(graph: WeightedGraph) -> int:
    # An ego graph's label is decided on its rows, where a pair may come twice without being a cycle.
    return int(WeightedGraph.of_arrays(graph.n, graph.pairs, graph.weights).independent_cycles() > 0)


def _mean_weight_is_high(graph: WeightedGraph) -> int:
    return int(graph.weights.sum() > 1.5 * len(graph.weights))


def _total_weight_is_high(graph: WeightedGraph) -> int:
    return int(graph.weights.sum() >= 10)


def _most_are_negative(graph: WeightedGraph) -> int:
    return int(2 * (graph.weights < 0).sum() > len(graph.weights))


def _negatives_pass_log(graph: WeightedGraph) -> int:
    """As published, with ln 0 = −∞. So a graph with no edges is distrusted: nobody vouches for it."""
    negative = int((graph.weights < 0).sum())
    others = len(graph.weights) - negative
    return int(others == 0 or negative > math.log(others))


RULES = {
    "cycle": Rule(("acyclic", "cyclic"), _has_cycle),
    "mean-weight": Rule(("light", "heavy"), _mean_weight_is_high),
    "total-weight": Rule(("low", "high"), _total_weight_is_high),
    "negative-majority": Rule(("trusted", "distrusted"), _most_are_negative),
    "negative-log": Rule(("trusted", "distrusted"), _negatives_pass_log),
}


class GcnClassifier(nn.Module):
    """A GCN that classifies whole graphs. It learns the data's labels, and then serves as the oracle."""

    def __init__(self, hidden: int = 32) -> None:
        super().__init__()
        self.standardiser = Standardiser()
        self.convolutions = nn.ModuleList([GCNConv(NUM_FEATURES, hidden), GCNConv(hidden, hidden)])
        self.head = nn.Linear(hidden, 2)

    def forward(self, graphs: GraphBatch) -> Tensor:
        """Logits, (B, 2). Weights come in as features, since a negative one breaks normalisation."""
        x = self.standardiser(graphs).x
        for convolution in self.convolutions:
            x = convolution(x, graphs.edge_index).relu()
        return self.head(graphs.mean(x))

    @torch.inference_mode()
    def decide(self, graph: WeightedGraph) -> int:
        with full_precision(device := self.head.weight.device):
            return int(self(GraphBatch.of([Inputs.of(graph)], device)).argmax())


def ask_function(function: GraphFunction, graph: WeightedGraph) -> str:
    """The name of the class that a user's function gives `graph`."""
    network = nx.empty_graph(graph.n)
    network.add_weighted_edges_from(graph.edge_list().edges)
    return str(function(network))


def function_oracle(function: GraphFunction, classes: tuple[str, str]) -> Decide:
    def decide(graph: WeightedGraph) -> int:
        name = ask_function(function, graph)
        if name not in classes:
            raise InvalidRequestError(
                f"The oracle answered {quote(name)}, but the model's classes are {quote(classes[0])} and "
                f"{quote(classes[1])}. Pass the function that the model was trained with."
            )
        return classes.index(name)

    return decide
