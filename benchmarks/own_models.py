"""PyG models on a real graph: our answers beside a greedy gradient search, or their times.

Prints a Markdown table. Each node gets a random class that is not its predicted one. Every valid answer is
put to the module in plain PyG, on the whole edited graph.
"""

from statistics import fmean, median
from time import perf_counter

import numpy as np
import torch
from rig import print_table
from safetensors.torch import load_model, save_model
from torch import nn
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import APPNP, GCNConv, GraphNorm, SAGEConv, models
from torch_geometric.utils import to_undirected
from trained import LABELS, parser_for, source_of

from counterflow.graph import Split
from counterflow.graphs.matrices import dense
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from training.adopt import adopt
from training.fit.splits import complete_split
from training.sources import SourceOptions, load_source

MODELS = {
    **{name: name for name in ("GCN", "GraphSAGE", "GAT", "GIN")},
    "Skipping": "Skip connections and batch norm",
    "APPNP": "APPNP, 10 hops",
    "Normed": "GCN with GraphNorm",
    "Virtual": "GCN with a virtual node",
}
COMPARED = list(MODELS)[:6]
MOST_GREEDY_EDITS = 200


class Propagated(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.mlp = models.MLP([width, 32, classes], dropout=0.5, norm=None)
        self.spread = APPNP(K=10, alpha=0.1)

    def forward(self, x, edge_index):
        return self.spread(self.mlp(x), edge_index)


class Skipping(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.entry, self.out = nn.Linear(width, 32), nn.Linear(64, classes)
        self.layers = nn.ModuleList([GCNConv(32, 32), SAGEConv(32, 32)])
        self.norms = nn.ModuleList(nn.BatchNorm1d(32) for _ in self.layers)

    def forward(self, x, edge_index):
        first = hidden = self.entry(x).relu()
        for layer, norm in zip(self.layers, self.norms, strict=True):
            hidden = hidden + nn.functional.dropout(
                norm(layer(hidden, edge_index)).relu(), 0.5, self.training
            )
        return self.out(torch.cat([first, hidden], 1)).log_softmax(1)


class Normed(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.first, self.norm, self.second = GCNConv(width, 32), GraphNorm(32), GCNConv(32, classes)

    def forward(self, x, edge_index):
        hidden = self.shared(self.first(x, edge_index)).relu()
        return self.second(nn.functional.dropout(hidden, 0.5, self.training), edge_index)

    def shared(self, hidden):
        return self.norm(hidden)


class Virtual(Normed):
    def shared(self, hidden):
        return hidden + hidden.amax(0) / 10


def build(name, width, classes):
    ours = {"APPNP": Propagated, "Skipping": Skipping, "Normed": Normed, "Virtual": Virtual}
    if name in ours:
        return ours[name](width, classes)
    return getattr(models, name)(
        width, 32, 2, classes, dropout=0.5, **({"heads": 4} if name == "GAT" else {})
    )


def trained(name, data, classes, path):
    torch.manual_seed(0)
    module = build(name, data.num_features, classes)
    if not path.exists():
        optimiser = torch.optim.Adam(module.parameters(), 0.01, weight_decay=5e-4)
        for _ in range(60):
            optimiser.zero_grad()
            output = module(data.x, data.edge_index)[data.train_mask]
            nn.functional.cross_entropy(output, data.y[data.train_mask]).backward()
            optimiser.step()
        save_model(module, path)
    load_model(module, path)
    return module.eval().requires_grad_(False)


def greedy(model, data, node, target, usual):
    """Add or drop the word that the gradient favours, one at a time. The number of edits, or `None`.

    It takes the whole graph's logits from our view, which is far quicker than a pass over that graph.
    """
    view, row = model._engine.dispatcher.host.viewers["own"].view(torch.tensor([node])), data.x[node].clone()
    flipped, free = usual.where(row == 0, 0), torch.ones_like(row, dtype=torch.bool)
    for edits in range(MOST_GREEDY_EDITS + 1):
        tried = row[None].clone().requires_grad_()
        logits = view.logits(tried[None])[0, 0]
        if logits.argmax() == target:
            return edits
        (logits[target] - logits[torch.arange(len(logits)) != target].max()).backward()
        gain, word = (tried.grad[0] * (flipped - row) * free).max(0)
        if gain <= 0:
            break
        row[word], free[word] = flipped[word], False
    return None


def gnn_explainer_seconds(module, data, node):
    """With its default settings, and the masks of PyG's own example."""
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(module, GNNExplainer(), "model", config, "attributes", "object")
    return seconds(explainer, data.x, data.edge_index, index=int(node))


def seconds(work, *arguments, **keywords):
    started = perf_counter()
    work(*arguments, **keywords)
    return perf_counter() - started


def times(model, module, data, pairs, classes):
    """An answer's median time, in ms and in whole passes, and the bulk call's time over a loop's."""
    both = [
        (seconds(ask, model, [pair], classes), seconds(module, data.x, data.edge_index)) for pair in pairs
    ]
    (ours, whole), nodes = map(median, zip(*both, strict=True)), [node for node, _ in pairs]
    loop = sum(seconds(model.explain, node_id=node) for node in nodes)
    bulk = seconds(model.explain_many, nodes, progress=False)
    return f"{1000 * ours:,.0f}", f"{ours / whole:.1f}", f"{bulk / loop:.2f}"


def ask(model, pairs, classes, **fields):
    return [
        model.explain(CounterfactualQuery(node_id=n, target_class=classes[c], **fields)) for n, c in pairs
    ]


def holding(module, data, answers, graph):
    names = {"ids": graph.ids, "feature_names": [feature.name for feature in graph.features]}
    held = 0
    for answer in answers:
        edited, node = answer.apply(data, **names), graph.ids.index(answer.node_id)
        held += graph.classes[module(edited.x, edited.edge_index)[node].argmax()] == answer.target_class
    return held


def measure(options, graph, data, name, path):
    module = trained(name, data, len(graph.classes), path)
    names = [feature.name for feature in graph.features]
    started = perf_counter()
    model = NodeModel.from_pyg(module, data, ids=graph.ids, classes=graph.classes, feature_names=names)
    ready = perf_counter() - started
    rng, count = np.random.default_rng(options.seed), len(graph.classes)
    nodes = rng.choice(graph.num_nodes, options.nodes, replace=False)
    predicted = module(data.x, data.edge_index).argmax(1).numpy()
    targets = (predicted[nodes] + rng.integers(1, count, len(nodes))) % count
    pairs = [(graph.ids[node], target) for node, target in zip(nodes, targets, strict=True)]
    if options.times:
        ours = times(model, module, data, pairs, graph.classes)
        return f"{ready:.1f}", *ours, f"{1000 * gnn_explainer_seconds(module, data, nodes[0]):,.0f}"
    answers = ask(model, pairs, graph.classes)
    usual = torch.tensor([column[column > 0].median() if column.any() else 0.0 for column in data.x.T])
    plain = [greedy(model, data, int(n), int(c), usual) for n, c in zip(nodes, targets, strict=True)]
    both = [(a.summary.changed, edits) for a, edits in zip(answers, plain, strict=True) if a.valid and edits]
    found = [answer for answer in answers if answer.valid]
    arguments = {"name": name, "width": data.num_features, "classes": count}
    adopted = NodeModel(
        adopt(graph, "own_models:build", path, arguments=arguments, classes=graph.classes, directed=False),
        "cpu",
    )
    ecinn = [answer for answer in ask(adopted, pairs, graph.classes, method="ecinn") if answer.valid]
    return (
        f"{len(found)} / {sum(edits is not None for edits in plain)}",
        " / ".join(f"{fmean(side):.1f}" for side in zip(*both, strict=True)),
        f"{len(ecinn)}, {fmean(answer.summary.changed for answer in ecinn):.1f}",
        f"{holding(module, data, found + ecinn, graph)} of {len(found + ecinn)}",
    )


def rows(options, source):
    graph = load_source(source_of(source, options.data), SourceOptions(keep_columns=True)).graph
    data = Data(
        x=torch.tensor(dense(graph.x), dtype=torch.float32),
        edge_index=to_undirected(torch.from_numpy(graph.edges)),
        y=torch.from_numpy(graph.labels).long(),
        train_mask=torch.from_numpy(complete_split(graph, 0) == Split.TRAIN),
    )
    for name in options.models:
        if (source, name) == ("cora-ml", "APPNP"):  # The greedy search takes too long.
            continue
        path = options.store / f"{source}-{name}.safetensors"
        yield LABELS[source], MODELS[name], *measure(options, graph, data, name, path)


def main():
    parser = parser_for(__doc__, ("cora", "cora-ml"))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=COMPARED)
    parser.add_argument("--nodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--times", action="store_true", help="time them, in place of comparing answers")
    options = parser.parse_args()
    options.store.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    columns = (
        ["`from_pyg`, s", "`sparse`, median ms", "In whole passes", "Bulk over a loop", "GNNExplainer, ms"]
        if options.times
        else ["Found: `sparse` / greedy", "Mean edits", "`ecinn`, once adopted: found, edits", "Confirmed"]
    )
    print_table(["Graph", "Model", *columns], (row for name in options.graphs for row in rows(options, name)))


if __name__ == "__main__":
    main()
