"""A toy classifier, whole in this file: a linear model of a node and of the sum of its neighbours."""

from torch import nn

from counterflow.models.module import GraphModule
from counterflow.models.registry import register_classifier


@register_classifier()
class Linear(GraphModule):
    kind = name = "linear"
    label = "Linear"
    description = "A linear model of the node and its neighbours"
    hops = 1

    def __init__(self, width, classes):
        super().__init__(width, classes)
        self.own, self.near = nn.Linear(width, classes), nn.Linear(width, classes)

    def forward(self, x, adjacency):
        return (self.own(x) + adjacency @ self.near(x)) / self.temperature
