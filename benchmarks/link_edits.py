"""Link edits on the three synthetic graphs of C2Explainer, with its published weights.

Prints a Markdown table.
Any other class counts. So each is asked for, the smallest answer is kept, and the times are added up.
Every kept answer is put to the module in plain PyG, on the whole edited graph.
"""

import os
from statistics import fmean, median
from time import perf_counter

import numpy as np
import torch
from rig import print_table
from safetensors.torch import load_model
from torch import nn
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_undirected
from trained import parser_for

from counterflow.graph import Split
from counterflow.graphs.matrices import dense
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from counterflow.store import Store
from training.adopt import adopt
from training.sources import SourceOptions, load_source

FACTORY = "link_edits:Published"
CONSTRAINTS = {"links": {"scope": "nearby"}, "max_changes": 9}
# Each graph's name, and the row that Ma, Takigawa and Yamamoto give for C2Explainer.
PUBLISHED = {
    "ba_shapes": ("BA-Shapes", "130/140, 2.18"),
    "tree_cycles": ("Tree-Cycles", "173/174, 1.57"),
    "tree_grid": ("Tree-Grid", "242/246, 1.33"),
}


class Published(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.conv1 = GCNConv(10, 100, normalize=False)
        self.conv2 = GCNConv(100, 100, normalize=False)
        self.conv3 = GCNConv(100, 20, normalize=False)
        self.lin = nn.Linear(20, classes)

    def forward(self, x, edge_index):
        x = self.conv2(self.conv1(x, edge_index).relu(), edge_index).relu()
        return self.lin(self.conv3(x, edge_index))


def smallest(model, node_id, classes):
    """The smallest valid answer, if any, and the seconds that all took."""
    started, own = perf_counter(), model.node(node_id, limit=0).predicted_class
    answers = [
        model.explain(
            CounterfactualQuery(node_id=node_id, target_class=name, method="links", constraints=CONSTRAINTS)
        )
        for name in classes
        if name != own
    ]
    valid = [answer for answer in answers if answer.valid]
    return min(valid, key=lambda answer: len(answer.link_changes), default=None), perf_counter() - started


def gnn_explainer_seconds(module, data, nodes):
    """With its default settings, and only the mask of edges, which is its fastest use here."""
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer, seconds = Explainer(module, GNNExplainer(), "model", config, None, "object"), []
    for node in nodes:
        started = perf_counter()
        explainer(data.x, data.edge_index, index=int(node))
        seconds.append(perf_counter() - started)
    return median(seconds)


def measure(options, name):
    folder = options.data / "link_benchmarks" / name
    graph = load_source(folder, SourceOptions(keep_columns=True)).graph
    weights, store = folder / "weights.safetensors", Store(options.store)
    classes = sorted(graph.classes)
    if not store.versions(name):
        store.publish(
            name,
            adopt(graph, FACTORY, weights, arguments={"classes": len(classes)}, directed=False, device="cpu"),
        )
    model, module = NodeModel(store.open(name), "cpu"), Published(len(classes)).eval()
    load_model(module, weights)
    data = Data(
        torch.tensor(dense(graph.x), dtype=torch.float32), to_undirected(torch.from_numpy(graph.edges))
    )
    nodes = np.flatnonzero(np.isin(graph.split, [Split.VALIDATION, Split.TEST]))
    if options.train:
        nodes = np.random.default_rng(0).permutation(np.flatnonzero(graph.split == Split.TRAIN))[
            : options.train
        ]
    answers, seconds = zip(*(smallest(model, graph.ids[node], classes) for node in nodes), strict=True)
    found = [(node, answer) for node, answer in zip(nodes, answers, strict=True) if answer]
    for node, answer in found:
        edited = answer.apply(data, ids=graph.ids)
        assert classes[module(edited.x, edited.edge_index)[node].argmax()] == answer.target_class
    sizes = [len(answer.link_changes) for _, answer in found]
    label, published = PUBLISHED[name]
    theirs = gnn_explainer_seconds(module, data, nodes[:: max(len(nodes) // 5, 1)][:5])
    ours = f"{len(found)}/{len(nodes)}, {fmean(sizes):.2f}"
    return label, ours, published, f"{1000 * median(seconds):.0f}", f"{1000 * theirs:,.0f}"


def main():
    parser = parser_for(__doc__, list(PUBLISHED))
    parser.add_argument("--train", type=int, metavar="N", help="explain N training nodes instead, for tuning")
    options = parser.parse_args()
    os.environ["COUNTERFLOW_TRUSTED_FACTORIES"] = FACTORY
    torch.set_num_threads(1)
    print_table(
        [
            "Graph",
            "`links`: found, mean edits",
            "C2Explainer, as published",
            "`links`, ms",
            "GNNExplainer, ms",
        ],
        (measure(options, name) for name in options.graphs),
    )


if __name__ == "__main__":
    main()
