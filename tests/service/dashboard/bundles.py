"""The synthetic models that the dashboard is tested on. Some of their names look like markup or formulas."""

import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch_geometric.data import Data
from torch_geometric.nn.models import GCN

from counterflow.features import Feature
from counterflow.profile import Profile
from counterflow.store import Store
from tests.graphs import TABLE, WORDS, flagged_graph, publish, random_graph
from tests.own_models import fitted
from training.adopt import adopt

SCRIPT_TITLE = "<script>console.error('ran')</script> & <b>bold</b> claims"
FORMULA = '=1+1,"<img src=x>"'
VOCABULARY = [f"{start}{end}" for start, end in product(["ba", "ké", "lo", "mi", "tu"], "dgnprstv")]
PROFILE = {
    "desired": "1",
    "noun": "applicant",
    "classes": {"1": "approved"},
    "features": {
        "income": {"label": "Yearly income", "unit": "EUR", "bounds": [0, 500_000]},
        "age": {"direction": "none"},
        "rents": {"label": "Rents a home"},
    },
}


def fill_store(root):
    publish(root, _papers(), "papers", epochs=20)
    loans = replace(random_graph((Feature(FORMULA, "continuous"), *TABLE)), classes=("low", "<i>mid", "high"))
    publish(root, loans, "loans", epochs=20)
    shuffled = np.random.default_rng(0).permutation(loans.labels)
    publish(root, replace(loans, labels=shuffled, synthetic=False), "weak", epochs=2)
    publish(root, _credit(), "credit", epochs=20, twins=True, profile=Profile(**PROFILE))
    Store(root).publish("adopted", _adopted(root))
    shutil.copytree(Path(__file__).parents[2] / "fixtures/store-1/tiny-dynamic", root / "tiny-dynamic")


def _papers():
    """Each text has an emoji before its words: it is one code point, but two of JavaScript's units."""
    features = [Feature(word, "binary", word=True) for word in VOCABULARY]
    graph = random_graph(features, classes=2, links=300, sparse=True)
    titles = [SCRIPT_TITLE if name == "a/b" else f"Study {node:02}" for node, name in enumerate(graph.ids)]
    bags = [[VOCABULARY[column] for column in row.nonzero()[0]] for row in graph.x.toarray()]
    texts = [f"{title}\n🙂 On {', '.join(bag).title()}." for title, bag in zip(titles, bags, strict=True)]
    return replace(graph, titles=titles, texts=texts, classes=("accept", "reject"))


def _credit():
    graph = flagged_graph(nodes=300)
    reading = {"options": {}, "files": [], "columns": {"Good": "label"}}
    return replace(graph, classes=("-1", "1"), labels=(graph.labels == 0).astype(int), reading=reading)


def _adopted(root):
    graph, shape = (
        random_graph(WORDS),
        {"in_channels": 13, "hidden_channels": 8, "num_layers": 2, "out_channels": 3},
    )
    x, edges, y = (torch.as_tensor(each) for each in (graph.x, graph.edges, graph.labels))
    module = fitted(lambda *_: GCN(**shape), Data(x.float(), edges.long(), y=y.long()))
    save_file(module.state_dict(), weights := root / "weights.safetensors")
    return adopt(graph, "torch_geometric.nn.models:GCN", weights, arguments=shape, epochs=1, device="cpu")
