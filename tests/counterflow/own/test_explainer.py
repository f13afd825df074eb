import pytest
import torch
from torch_geometric.explain import Explainer
from torch_geometric.explain.metric import fidelity, unfaithfulness

from counterflow.errors import InvalidRequestError
from counterflow.pyg import CounterfactualExplainer
from tests.own_models import LOCAL, fitted, numbers

DATA = numbers()


def explainer(module, nodes=None, edges=None, kind="model", level="node", **options):
    config = {"mode": "multiclass_classification", "task_level": level, "return_type": "raw"}
    return Explainer(module, CounterfactualExplainer(**options), kind, config, nodes, edges)


@pytest.fixture
def module():
    return fitted(LOCAL["gcn"][0], DATA)


@pytest.mark.parametrize(
    ("mask", "shape"), [("attributes", (90, 5)), ("object", (90, 1)), ("common_attributes", (1, 5))]
)
def test_pyg_s_metrics_and_plots_accept_the_masks(module, mask, shape, tmp_path):
    made = explainer(module, mask, "object", method="sparse")
    explanation = made(DATA.x, DATA.edge_index, index=4)
    (answer,) = explanation.answers
    assert explanation.validate()
    assert explanation.node_mask.shape == shape
    assert explanation.node_mask.sum() == (1 if mask == "object" else len(answer.changes)) > 0
    assert all(0 <= value <= 1 for value in (*fidelity(made, explanation), unfaithfulness(made, explanation)))
    if mask == "attributes":
        explanation.visualize_feature_importance(str(tmp_path / "features.png"))
        assert (tmp_path / "features.png").exists()


def test_the_edge_mask_shows_the_removals_both_ways(module, tmp_path):
    made = explainer(module, edges="object", constraints={"links": {"add": False}})
    explanation = made(DATA.x, DATA.edge_index, index=torch.arange(1, 30))
    node = next(int(answer.node_id) for answer in explanation.answers if answer.valid)
    explanation = made(DATA.x, DATA.edge_index, index=node)
    (answer,) = explanation.answers
    assert explanation.edge_mask.sum() == 2 * len(answer.link_changes) > 0
    left = DATA.edge_index[:, explanation.edge_mask == 0]
    assert module(DATA.x, left)[node].argmax() == int(answer.target_class)
    explanation.visualize_graph(str(tmp_path / "graph.png"), backend="networkx")


def test_a_phenomenon_s_target_is_aimed_at_and_new_weights_are_noticed(module):
    made = explainer(module, "attributes", kind="phenomenon")
    for _ in range(2):
        predicted = module(DATA.x, DATA.edge_index).argmax(1)
        (answer,) = made(DATA.x, DATA.edge_index, target=(predicted + 2) % 3, index=4).answers
        assert int(answer.original.predicted_class) == predicted[4]
        assert int(answer.target_class) == (predicted[4] + 2) % 3
        module.convs[-1].bias.data[(predicted[4] + 1) % 3] += 50


def test_what_it_cannot_do_is_refused(module):
    with pytest.raises(ValueError, match="does not support"):
        explainer(module, "attributes", level="graph")
    with pytest.raises(InvalidRequestError, match="Give 'index'"):
        explainer(module, "attributes")(DATA.x, DATA.edge_index)
    with pytest.raises(InvalidRequestError, match="Did you mean 'constraints'"):
        CounterfactualExplainer(constraint={})
