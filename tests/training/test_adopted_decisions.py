"""The held-out scores and extensions of adopted models with a threshold, or without features or labels."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch_geometric.utils import degree

from counterflow import Store
from counterflow.errors import InvalidDataError
from counterflow.features import Feature
from counterflow.graphs.graph import UNLABELLED, Graph, Split, undirected
from counterflow.models.parts import BundleParts
from counterflow.store.unpublished import Unpublished
from tests.pyg_setups import NODES, setup
from training.adopt import adopt
from training.evaluation.quality import calibration_note
from training.extension import extend
from training.metrics import judge_classifier

SAGE = "torch_geometric.nn.models:GraphSAGE"
DECISION = {"threshold": 0.005, "desired": "1"}


def graph_of(x, edge_index, labels=None):
    return Graph(
        ids=list(map(str, range(NODES))),
        edges=undirected(edge_index.numpy(), NODES),
        features=tuple(Feature(f"f{j}", "continuous") for j in range(x.shape[1])),
        x=x.numpy(),
        classes=() if labels is None else ("0", "1", "2"),
        labels=np.full(NODES, UNLABELLED) if labels is None else labels.numpy(),
    )


def adopted(folder, graph, **options):
    save_file(setup("labels").module.state_dict(), weights := folder / "weights.safetensors")
    shape = {"in_channels": 4, "hidden_channels": 8, "num_layers": 2, "out_channels": 3}
    return adopt(graph, SAGE, weights, arguments=shape, **DECISION, **options)


def decided(x):
    """Return the decisions by the threshold, and the probabilities."""
    chances = setup("labels").module(x, setup("labels").data.edge_index).softmax(1).detach()
    return torch.where(chances[:, 1] >= 0.005, 1, 2 * chances[:, ::2].argmax(1)).numpy(), chances.numpy()


def degrees(data):
    data.x = degree(data.edge_index[1], data.num_nodes)[:, None] * torch.tensor([1.0, -1, 0.5, 0]) - 1
    return data


def test_held_out_scores_are_of_the_threshold_s_decisions(tmp_path):
    data = setup("labels").data
    predicted, chances = decided(degrees(data.clone()).x)
    graph = graph_of(data.x[:, :0], data.edge_index, torch.from_numpy(predicted))
    contents = adopted(tmp_path, graph, transform=f"{__name__}:degrees")
    parts, metrics = BundleParts.load(Unpublished(contents)), contents.metrics
    test = parts.graph.split == Split.TEST
    assert (chances.argmax(1) != predicted)[test].any()
    assert (metrics["own"]["accuracy"], metrics["own"]["macro_f1"], list(metrics["baselines"])) == (
        1,
        1,
        ["degree"],
    )
    assert list(metrics["own"]["mean_probabilities"].values()) == pytest.approx(
        chances[test].mean(0), abs=1e-5
    )
    assert judge_classifier(parts.graph, parts.logits["own"].numpy(), parts.task.readout())["macro_f1"] == 1
    assert "give '1' from a probability of 0.005" in calibration_note(metrics)


def test_an_extension_counts_by_the_threshold_and_keeps_links_that_the_model_cannot_follow(tmp_path):
    data, store = setup("labels").data, Store(tmp_path / "store")
    x = torch.cat([degrees(data.clone()).x[:, :1], data.x[:, 1:]], 1)  # Counted, and by no transform.
    store.publish("m", adopted(tmp_path, graph_of(x, data.edge_index)))
    (tmp_path / "gone.txt").write_text("7")
    with pytest.raises(InvalidDataError, match="added or removed, since 'f0' is counted"):
        extend(store, "m", remove_nodes=tmp_path / "gone.txt", progress=False)
    (tmp_path / "nodes.csv").write_text("id,f1\n" + "\n".join(f"{node},0.5" for node in range(NODES)))
    result = extend(store, "m", nodes=tmp_path / "nodes.csv", update=True, progress=False)
    (before, old), (after, new) = decided(x), decided(x.index_fill(1, torch.tensor(1), 0.5))
    assert result.reclassified == np.sum(before != after) != np.sum(old.argmax(1) != new.argmax(1))


def test_an_extension_rescales_its_rows_where_the_model_s_sum_to_one(tmp_path):
    data, store = setup("labels").data, Store(tmp_path / "store")
    store.publish("m", adopted(tmp_path, graph_of(data.x.softmax(1), data.edge_index)))
    (tmp_path / "nodes.csv").write_text("id,f0,f1,f2,f3\nnew,20,10,10,0")
    assert "rescaled" in extend(store, "m", nodes=tmp_path / "nodes.csv", progress=False).warnings[-1]
    assert BundleParts.load(store.open("m")).graph.x[-1].tolist() == [0.5, 0.25, 0.25, 0]
