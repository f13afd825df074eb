import shutil

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import CitationFull, Planetoid

from counterflow.errors import InvalidDataError
from training.sources import from_pyg, load_source


def data(**changes):
    fields = {
        "x": torch.arange(14.0).reshape(7, 2) - 0.5,
        "y": torch.tensor([1, 0, 1, 0, 1, 0, -1]),
        "edge_index": torch.tensor([[0, 1, 2], [1, 0, 6]]),
        "train_mask": torch.arange(7) < 4,
        "test_mask": torch.arange(7) >= 4,
    }
    return Data(**fields | changes)


@pytest.mark.parametrize("layout", [torch.Tensor.clone, torch.Tensor.to_sparse])
def test_from_pyg(plain, layout):
    x = data().x
    with pytest.warns(UserWarning, match="1 node without a label"):
        graph = from_pyg(
            data(x=layout(x)), ids=[*"abcdefg"], classes=["no", "maybe"], feature_names=["u", "v"]
        )
    assert plain(graph) == {
        "ids": [*"abcdefg"],
        "edges": [[0, 1], [2, 6]],
        "labels": ["maybe", "no"] * 3 + [None],
        "features": {"u": ("continuous", x[:, 0].tolist()), "v": ("continuous", x[:, 1].tolist())},
    }
    assert graph.classes == ("no", "maybe")
    assert graph.split.tolist() == [1, 1, 1, 1, 3, 3, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None}, "needs node features"),
        ({"y": torch.zeros(7, 3)}, "one class for each node"),
        ({"y": torch.zeros(1)}, "7 nodes, but 1 values"),
        ({"edge_index": torch.tensor([[0], [7]])}, "outside 0 to 6"),
    ],
)
def test_unusable_data_is_refused(changes, message):
    with pytest.raises(InvalidDataError, match=message):
        from_pyg(data(**changes))


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    def offline(self):
        raise OSError("no route to host")

    monkeypatch.setenv("COUNTERFLOW_DOWNLOADS", str(tmp_path))
    monkeypatch.setattr(Planetoid, "download", offline)
    monkeypatch.setattr(CitationFull, "download", offline)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "file", "folder"),
    [("pubmed", "ind.pubmed.allx", "PubMed"), ("cora-ml", "cora_ml.npz", "cora_ml")],
)
def test_offline_it_says_what_to_do(downloads, name, file, folder):
    with pytest.raises(InvalidDataError) as error:
        load_source(name)
    assert file in str(error.value)
    assert str(downloads / folder / "raw") in str(error.value)


@pytest.mark.parametrize("name", ["Cora", "CiteSeer"])
def test_planetoid_matches_its_plain_copy(data_dir, downloads, monkeypatch, name):
    def download(self):
        shutil.copytree(data_dir / "planetoid" / name / "raw", self.raw_dir, dirs_exist_ok=True)

    monkeypatch.setattr(Planetoid, "download", download)
    expected = load_source(data_dir / "planetoid_plain" / name).graph
    for graph in (load_source(name.lower()).graph, load_source(data_dir / "planetoid" / name).graph):
        assert (graph.ids, graph.classes, graph.features) == (
            expected.ids,
            expected.classes,
            expected.features,
        )
        assert (graph.x != expected.x).nnz == 0
        for field in ("edges", "labels", "split"):
            assert np.array_equal(getattr(graph, field), getattr(expected, field))


def test_cora_ml_keeps_its_words(data_dir, downloads):
    (downloads / "cora_ml/raw").mkdir(parents=True)
    shutil.copy(data_dir / "cora_ml/cora_ml.npz", downloads / "cora_ml/raw")
    graph, expected = load_source("cora-ml").graph, load_source(data_dir / "cora_ml").graph
    assert (graph.ids, graph.classes, graph.features) == (expected.ids, expected.classes, expected.features)
    assert (graph.x != expected.x).nnz == 0
    assert np.array_equal(graph.labels, expected.labels)
