"""Neighbours' features: a PyG GCN on Cora, where a node's own words give no answer. Prints a Markdown table.

Each of 100 test nodes gets a random other class. Those that 10 of their own words do not take there are
asked about their neighbours, with the default limit of 64 edits. Every valid answer's printed changes are
put to plain PyG. The baseline flips the word that the gradient favours, one at a time: in each single
neighbour, then in each two of the five that got furthest, and then in all.
"""

from itertools import combinations
from statistics import fmean, median
from time import perf_counter

import numpy as np
import torch
from own_models import trained
from rig import print_table
from torch_geometric.data import Data
from torch_geometric.utils import k_hop_subgraph, to_undirected
from trained import graph_of, parser_for

from counterflow import NodeModel
from counterflow.graph import Split
from counterflow.graphs.matrices import dense

ASKED, OWN_EDITS, MOST_EDITS = 100, 10, 64


def greedy(module, x, edge_index, node, target, free):
    """The edits that reach the target, as (node, word), or None; and the last margin."""
    x, edits = x.clone(), []
    while True:
        rows = x[free].requires_grad_()
        logits = module(x.index_put((free,), rows), edge_index)[node]
        margin = logits[target] - logits[torch.arange(len(logits)) != target].max()
        if margin > 0 or len(edits) == MOST_EDITS:
            return edits if margin > 0 else None, margin.item()
        gains = torch.autograd.grad(logits.log_softmax(0)[target], rows)[0] * (1 - 2 * x[free])
        place, word = divmod(int(gains.argmax()), x.shape[1])
        edits.append((int(free[place]), word))
        x[edits[-1]] = 1 - x[edits[-1]]


def baseline(module, data, node, target):
    nodes, edge_index, (centre,), _ = k_hop_subgraph(node, 3, data.edge_index, relabel_nodes=True)
    near, x = edge_index[0, edge_index[1] == centre], data.x[nodes]

    def tried(free):
        return greedy(module, x, edge_index, centre, target, torch.as_tensor(free))

    alone = sorted(((*tried([each]), each) for each in near.tolist()), key=lambda each: -each[1])
    pairs = (tried(two)[0] for two in combinations([each for *_, each in alone[:5]], 2))
    for attempts in ((edits for edits, *_ in alone), pairs, (tried(near)[0] for _ in range(len(near) > 2))):
        if found := list(filter(None, attempts)):
            return min(found, key=len)
    return None


def summary(answers):
    """The mean nodes and edits of answers, each a list of (node, word)."""
    return f"{fmean(len({n for n, _ in each}) for each in answers):.2f}", f"{fmean(map(len, answers)):.1f}"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--split", default="test", help="'validation' is for tuning")
    options = parser.parse_args()
    torch.set_num_threads(1)
    graph, rng = graph_of("cora", options.data), np.random.default_rng(0)
    x, links = torch.tensor(dense(graph.x), dtype=torch.float32), to_undirected(torch.from_numpy(graph.edges))
    data = Data(
        x, links, y=torch.from_numpy(graph.labels), train_mask=torch.from_numpy(graph.split == Split.TRAIN)
    )
    options.store.mkdir(parents=True, exist_ok=True)
    module = trained("GCN", data, 7, options.store / "neighbours.safetensors")
    model, now = NodeModel.from_pyg(module, data), module(x, links).argmax(1).tolist()

    ours, theirs, seconds, false = [], [], [], 0
    for node in rng.permutation(np.flatnonzero(graph.split == Split[options.split.upper()]))[:ASKED].tolist():
        target = int(now[node] + rng.integers(1, 7)) % 7
        if model.explain(node_id=node, target_class=target, constraints={"max_changes": OWN_EDITS}).valid:
            continue
        started = perf_counter()
        answer = model.explain(node_id=node, target_class=target, constraints={"nodes": "neighbours"})
        seconds.append(perf_counter() - started)
        edits, edited = [(int(each.node_id), int(each.feature[1:])) for each in answer.changes], x.clone()
        for edit, change in zip(edits, answer.changes, strict=True):
            edited[edit] = change.after
        false += answer.valid and int(module(edited, links)[node].argmax()) != target
        ours.append(edits if answer.valid else None)
        theirs.append(baseline(module, data, node, target))

    both = [pair for pair in zip(ours, theirs, strict=True) if all(pair)]
    print_table(
        [f"Of {len(ours)} nodes", "Found", "Mean nodes", "Mean edits", "False", "Median ms"],
        [
            [
                '`"nodes": "neighbours"`',
                sum(map(bool, ours)),
                *summary([each for each, _ in both]),
                false,
                f"{1000 * median(seconds):.0f}",
            ],
            ["Greedy", sum(map(bool, theirs)), *summary([each for _, each in both]), "", ""],
        ],
    )


if __name__ == "__main__":
    main()
