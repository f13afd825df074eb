"""What link edits find and cost, and how a user's model scales. Prints a Markdown table for each part.

cora:    the GCN's finds, and the flow's time.
minimum: against exhaustive search on small synthetic graphs.
size:    copies of one synthetic graph, so that neighbourhoods are equal.
hub:     a node with 5,000 links.
"""

from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from statistics import fmean
from threading import Event, Thread

import numpy as np
import psutil
import torch
from rig import print_table
from timing import Trial, in_turns
from torch_geometric.data import Data
from torch_geometric.nn import models
from torch_geometric.utils import to_undirected
from trained import bundle_of, parser_for

from counterflow.features import Feature
from counterflow.graphs.graph import Graph, undirected
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from counterflow.store.unpublished import Unpublished
from training.pipeline import Recipe, train

WIDTH, CLASSES = 16, 3


def synthetic(nodes, links, seed=0):
    """Features and four links in five follow the class."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % CLASSES
    first, second = rng.integers(nodes - CLASSES, size=(2, links))
    second = np.where(rng.random(links) < 0.8, second - labels[second] + labels[first], second)
    x = rng.normal(0, 0.4, (CLASSES, WIDTH))[labels] + rng.normal(size=(nodes, WIDTH))
    return Graph(
        ids=list(map(str, range(nodes))),
        edges=undirected(np.stack([first, second]), nodes),
        features=tuple(Feature(f"f{j}", "continuous") for j in range(WIDTH)),
        x=x.astype(np.float32),
        classes=tuple(map(str, range(CLASSES))),
        labels=labels,
        synthetic=True,
    )


def copies(graph, count):
    size = graph.num_nodes
    return replace(
        graph,
        ids=list(map(str, range(count * size))),
        edges=(graph.edges[:, None] + size * np.arange(count)[:, None]).reshape(2, -1),
        x=np.tile(graph.x, (count, 1)),
        labels=np.tile(graph.labels, count),
    )


def as_data(graph):
    return Data(torch.from_numpy(graph.x), to_undirected(torch.from_numpy(graph.edges)))


def fitted(kind, graph):
    torch.manual_seed(0)
    module, data = kind(WIDTH, 16, 2, CLASSES), as_data(graph)
    optimiser = torch.optim.Adam(module.parameters(), 0.02, weight_decay=0.01)
    for _ in range(40):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(
            module(data.x, data.edge_index), torch.from_numpy(graph.labels)
        ).backward()
        optimiser.step()
    return module.eval().requires_grad_(False)


def queries(nodes, **fields):
    return [CounterfactualQuery(node_id=node, **fields) for node in nodes]


def cora(options):
    yield "200 random nodes of Cora", "Found", "Mean edits", "Median ms"
    model = NodeModel(bundle_of(options, "cora"), "cpu", compiled=False)
    ids = [node.node_id for node in model.nodes(limit=10**6).nodes]
    nodes = np.random.default_rng(0).choice(ids, 200, replace=False).tolist()
    on_gcn = {"classifier": "gcn", "method": "links"}
    asked = {
        "GCN, within 5 of their own links": on_gcn | {"constraints": {"max_changes": 5}},
        "The same by removals alone": on_gcn | {"constraints": {"max_changes": 5, "links": {"add": False}}},
        "Conditional flow, `links`": {"method": "links"},
        "Conditional flow, `sparse` through PyTorch": {"method": "sparse"},
    }
    trials = in_turns([Trial(model, queries(nodes, **fields)) for fields in asked.values()], 10)
    for title, trial in zip(asked, trials, strict=True):
        edits = fmean(len(each.changes) + len(each.link_changes) for each in trial.answers if each.valid)
        yield title, f"{trial.found:.0%}", f"{edits:.1f}", f"{trial.median:.1f}"


def true_minimum(module, data, node, target, edits, most):
    """Over all sets of the `edits`, in plain PyG, with many graphs side by side."""
    size = data.num_nodes
    linked = torch.zeros(size, size, dtype=torch.bool).index_put_(tuple(data.edge_index), torch.tensor(True))
    for count in range(1, most + 1):
        for sets in torch.tensor(list(combinations(edits, count))).split(4096):
            graphs, which = linked.repeat(len(sets), 1, 1), torch.arange(len(sets))[:, None]
            graphs[which, sets[..., 0], sets[..., 1]] ^= True
            graphs[which, sets[..., 1], sets[..., 0]] ^= True
            which, *ends = graphs.nonzero().T
            logits = module(data.x.repeat(len(sets), 1), torch.stack(ends) + size * which)
            if (logits[node::size].argmax(1) == target).any():
                return count
    return None


def minimum(options):
    """Any node may be linked to, so the search has the same edits as the exhaustive one."""
    yield (
        "PyG model, on synthetic graphs of 24 nodes",
        "As small as an exhaustive search's",
        "That need two or more",
    )
    for kind in (models.GCN, models.GraphSAGE, models.GAT, models.GIN):
        pairs, module = [], fitted(kind, synthetic(300, 600))
        for seed in range(1, 4):
            graph = synthetic(24, 50, seed)
            data = as_data(graph)
            model = NodeModel.from_pyg(module, data)
            constraints = {"max_changes": 4, "links": {"candidates": list(graph.ids)}}
            for node, query in enumerate(queries(graph.ids, method="links", constraints=constraints)):
                answer, edits = model.explain(query), [(node, other) for other in range(24) if other != node]
                if least := true_minimum(module, data, node, int(answer.target_class), edits, 4):
                    pairs.append((len(answer.link_changes) if answer.valid else None, least))
        yield kind.__name__, f"{sum(a == b for a, b in pairs)} of {len(pairs)}", sum(b > 1 for _, b in pairs)


def size(options):
    yield "Copies of one synthetic graph", "Median at 1,000 nodes", "At the larger size", "Ratio"
    small, nodes = synthetic(1_000, 3_000), list(map(str, range(200)))
    module = fitted(models.GCN, small)
    own = [
        NodeModel.from_pyg(module, as_data(copies(small, count)), confirm=False) for count in (1, 100, 1_000)
    ]
    yield compare("A PyG GCN, `sparse` with `confirm` off, 100,000 nodes", own[:2], queries(nodes))
    yield compare("The same, `links`, a million nodes", own[::2], queries(nodes, method="links"))
    del own
    # One set of weights on both, so that the searches are the same.
    contents = train(small, Recipe(twins=False), device="cpu")
    parts = BundleParts.load(Unpublished(contents))
    graph = replace(copies(parts.graph, 1_000), split=np.tile(parts.graph.split, 1_000))

    def tiled(tensors):
        return {name: tensor.repeat(1_000, 1) for name, tensor in tensors.items()}

    caches = {name: tiled(cache) for name, cache in parts.caches.items()}
    parts = replace(parts, graph=graph, caches=caches, logits=tiled(parts.logits))
    large = replace(contents, tensors=parts.tensors(), documents=parts.documents())
    pair = [NodeModel(each, "cpu") for each in (contents, large)]
    for name in ("flow", "gcn"):
        yield compare(
            f"Our `{name}`, `links`, a million nodes", pair, queries(nodes, method="links", classifier=name)
        )


def compare(title, pair, asked):
    small, large = in_turns([Trial(model, asked) for model in pair], 10)
    return title, small, large, f"{large.median / small.median:.2f}×"


def hub(options):
    yield "A node with 5,000 links: longest ms", "Deadline 5", "50", "200", "1,000", "30,000", "More MB"
    graph = synthetic(20_000, 60_000)
    spokes = np.stack([np.zeros(5_000, int), 3 * np.arange(1, 5_001)])
    graph = replace(graph, edges=undirected(np.hstack([graph.edges, spokes]), graph.num_nodes))
    bundle = NodeModel(train(graph, Recipe(epochs=20, twins=False), device="cpu"), "cpu")
    own = NodeModel.from_pyg(fitted(models.GCN, graph), as_data(graph))
    for model, name in ((bundle, "flow"), (bundle, "gcn"), (own, "own")):
        model.warm()
        for scope in ("own", "nearby"):
            asked = {"classifier": name, "method": "links", "constraints": {"links": {"scope": scope}}}
            trials = [
                Trial(model, queries(["0"] * 3, deadline_ms=ms, **asked)).run() for ms in (5, 50, 200, 1_000)
            ]
            with peak_growth() as growth:
                trials.append(Trial(model, queries(["0"], deadline_ms=30_000, **asked)).run())
            longest = (f"{max(trial.milliseconds):,.0f}" for trial in trials)
            yield f"`{name}`, scope `{scope}`", *longest, f"{growth[0] / 1e6:.0f}"


@contextmanager
def peak_growth():
    """Of the resident memory, looked at every 5 ms."""
    process, growth, done = psutil.Process(), [0], Event()
    before = process.memory_info().rss

    def watch():
        while not done.wait(0.005):
            growth[0] = max(growth[0], process.memory_info().rss - before)

    Thread(target=watch).start()
    try:
        yield growth
    finally:
        done.set()


def main():
    parts = {part.__name__: part for part in (cora, minimum, size, hub)}
    parser = parser_for(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.parts:
        rows = parts[name](options)
        print_table(next(rows), rows)


if __name__ == "__main__":
    main()
