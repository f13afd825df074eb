"""A judge of answers that shares no code with Counterflow, which import-linter holds it to.

It reads a request and a reply as JSON, makes the printed changes on a plain copy of the graph, and runs the
model on all of it: a user's module in PyG, and a bundle's classifiers in dense NumPy, from their files.
"""

import json

import numpy as np
import torch
from safetensors.numpy import load_file
from scipy import stats


class Judge:
    """`links` lists senders and receivers. `columns` gives each feature's first column and categories."""

    def __init__(self, ids, columns, classes, x, links, run):
        self.ids, self.columns, self.classes = list(ids), columns, list(classes)
        self.x, self.links, self.run = np.array(x, float), links, run
        self.directed = sorted(links) != sorted((b, a) for a, b in links)

    def probabilities(self, request, reply, answer=None):
        """The subject's, as the request describes it, and with an `answer`'s changes made too."""
        x, links, draft = self.x.copy(), list(self.links), request.get("draft")
        node = len(x) if draft else self.ids.index(request["node_id"])
        values, edits = request.get("features") or {}, request.get("link_changes") or []
        if draft:
            x = np.vstack([x, np.zeros(x.shape[1])])
            values = reply["assumed_features"] | draft["features"] | values
            edits = [{"target": other, "action": "add"} for other in set(draft["links"])] + edits
            if all((each, each) in links for each in range(node)):
                links.append((node, node))
        by_node = {None: values, **(request.get("other_features") or {})}
        written = [(owner, *each) for owner, own in by_node.items() for each in own.items()]
        if answer:
            written += [(each.get("node_id"), each["feature"], each["after"]) for each in answer["changes"]]
            edits = edits + answer["link_changes"]
        for owner, name, value in written:
            (first, categories), row = self.columns[name], node if owner is None else self.ids.index(owner)
            x[row, first : first + max(len(categories), 1)] = [value == c for c in categories] or value
        for edit in edits:
            a, b = (
                node if edit.get(end) is None else self.ids.index(edit[end]) for end in ("source", "target")
            )
            meant = [(a, b)] if self.directed else [(a, b), (b, a)]
            others = [link for link in links if link not in meant]
            assert (len(others) == len(links)) == (edit["action"] == "add"), f"{edit} cannot be made"
            links = others + meant * (edit["action"] == "add")
        logits = self.run(reply["classifier"], x, np.array(links, int).reshape(-1, 2).T)[node]
        weights = np.exp(logits - logits.max())
        return dict(zip(self.classes, weights / weights.sum(), strict=True))

    @classmethod
    def of_module(cls, module, data, returns_probabilities=False):
        @torch.no_grad()
        def run(_, x, links):
            output = module(torch.tensor(x, dtype=torch.float32), torch.tensor(links)).double().numpy()
            return np.log(output) if returns_probabilities else output

        columns = {f"f{j}": (j, ()) for j in range(data.num_features)}
        links = list(map(tuple, data.edge_index.T.tolist()))
        return cls(
            map(str, range(data.num_nodes)),
            columns,
            map(str, range(int(data.y.max()) + 1)),
            data.x.numpy(),
            links,
            run,
        )

    @classmethod
    def of_bundle(cls, folder, twin=None):
        """With a number as `twin`, that twin of each classifier judges."""
        schema, nodes = (json.loads((folder / f"{name}.json").read_text()) for name in ("schema", "nodes"))
        graph, scales = (load_file(folder / f"{name}.safetensors") for name in ("graph", "scales"))
        columns, width = {}, 0
        for feature in schema["features"]:
            columns[feature["name"]] = width, feature["categories"]
            width += max(len(feature["categories"]), 1)
        if (x := graph.get("x")) is None:
            x = np.zeros(graph["x.shape"])
            x[np.arange(len(x)).repeat(np.diff(graph["x.indptr"])), graph["x.indices"]] = graph["x.data"]

        def run(classifier, x, links):
            weights = load_file(folder / f"{classifier}{'' if twin is None else '_twins'}.safetensors")
            weights = {name.removeprefix(f"{twin}."): tensor for name, tensor in weights.items()}
            scaled = np.pad((x - scales["center"]) / scales["scale"], [(0, 0), (0, int(width == 1))])
            adjacency = np.eye(len(x))
            adjacency[links[1], links[0]] = 1
            adjacency /= np.sqrt(np.outer(adjacency.sum(1), adjacency.sum(1)))
            logits = MODELS[schema["classifiers"][classifier]["kind"]](weights, scaled, adjacency)
            return logits / weights["temperature"] + weights.get("offsets", 0)

        links = [link for a, b in graph["edges"].T.tolist() for link in ((a, b), (b, a))]
        return cls(nodes["ids"], columns, schema["classes"], x, links, run)


def survival(twins, request, reply, answer):
    """The chance of docs/reference/methods.md, from the margins under judges that stand for the twins."""
    names, margins = ["flow", "gcn"] if reply["classifier"] == "both" else [reply["classifier"]], []
    for twin in twins:
        each = [twin.probabilities(request, reply | {"classifier": name}, answer) for name in names]
        margins.append(min(np.log(p.pop(reply["target_class"]) / max(p.values())) for p in each))
    spread = np.std(margins, ddof=1) * np.sqrt(1 + 1 / len(twins))
    chance = stats.t.sf(0, len(twins) - 1, np.mean(margins), spread)
    return np.interp(chance, [0, 0.7, 0.95, 0.998], [0, 0.7, 0.9, 0.99])


def linear(weights, layer, x):
    return x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]


def convolution(weights, layer, x, adjacency):
    return adjacency @ x @ weights[f"{layer}.lin.weight"].T + weights[f"{layer}.bias"]


def gcn(weights, x, adjacency):
    return convolution(weights, "second", convolution(weights, "first", x, adjacency).clip(0), adjacency)


def mixture(weights, x, blocks, clamp, subnet):
    """Each class's log-density of the codes, less what all classes share."""
    halves = np.hsplit(x * weights["gain"], [x.shape[1] // 2])
    for block in range(blocks):
        for changed, name in enumerate(("subnet2", "subnet1")):
            scale, shift = np.hsplit(subnet(f"blocks.{block}.{name}", halves[1 - changed]), 2)
            halves[changed] = halves[changed] * np.exp(clamp * np.tanh(scale)) + shift
    return -((np.hstack(halves)[:, None] - weights["means"]) ** 2).sum(2) / 2


def conditional_flow(weights, x, adjacency):
    others = [(power - np.diag(power.diagonal())) @ x for power in (adjacency, adjacency @ adjacency)]
    context = np.tanh(linear(weights, "embedding", np.hstack(others)))

    def subnet(name, half):
        return linear(weights, f"{name}.3", linear(weights, f"{name}.0", np.hstack([half, context])).clip(0))

    return mixture(weights, x, 1, 1, subnet) + linear(weights, "prior", context)


def graph_flow(weights, x, adjacency):
    def subnet(name, half):
        return linear(weights, f"{name}.out", convolution(weights, f"{name}.conv", half, adjacency).clip(0))

    return mixture(weights, x, 2, 2, subnet)


MODELS = {"gcn": gcn, "conditional_flow": conditional_flow, "graph_flow": graph_flow}
