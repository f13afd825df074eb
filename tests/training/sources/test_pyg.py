import pytest
import torch
from torch_geometric.data import Data

from counterflow.errors import InvalidDataError
from training.sources import from_pyg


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
    with (
        pytest.warns(UserWarning, match="1 node without a label"),
        pytest.warns(match="1 one-way link, of 2"),
    ):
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


def test_links_are_listed_as_they_are_and_what_training_drops_is_said():
    pairs = [[2, 0, 1, 0, 3, 6], [6, 1, 0, 1, 3, 2]]
    weights, attributes = torch.arange(6.0), torch.arange(12).reshape(6, 2)
    given = data(edge_index=torch.tensor(pairs), edge_weight=weights, edge_attr=attributes, edge_type=weights)
    with pytest.warns(UserWarning, match="link|label|loop|trained") as caught:
        listed = from_pyg(given).listed
    assert (listed.pairs.tolist(), listed.exact) == (pairs, True)
    assert (listed.weight_name, listed.weights.tolist()) == ("edge_weight", weights.tolist())
    assert listed.attribute_names == ("edge_attr0", "edge_attr1")
    assert listed.attributes.tolist() == attributes.tolist()
    said = " ".join(str(each.message) for each in caught)
    assert "do not use the edge_weight or edge_attr or edge_type" in said
    assert "one-way" not in said


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": None}, "needs node features"),
        ({"y": torch.zeros(7, 3)}, "one class for each node"),
        ({"y": torch.zeros(1)}, "7 nodes, but 1 values"),
        ({"edge_index": torch.tensor([[0], [7]])}, "outside 0 to 6"),
        ({"edge_weight": torch.ones(2)}, r"3 links, but edge_weight of shape \(2,\)"),
    ],
)
def test_unusable_data_is_refused(changes, message):
    with pytest.raises(InvalidDataError, match=message):
        from_pyg(data(**changes))
