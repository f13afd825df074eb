import pytest
import torch
from torch_geometric.explain import Explainer
from torch_geometric.explain.metric import fidelity, unfaithfulness

from counterflow.errors import InvalidRequestError
from counterflow.pyg import CounterfactualExplainer
from tests.own_models import LOCAL, fitted, numbers
from tests.pyg_setups import setup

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


def test_an_answer_that_only_adds_links_is_found_and_drawn(module, monkeypatch):
    made = explainer(module, edges="object", constraints={"links": {"remove": False}})
    with pytest.warns(UserWarning, match="only adds links"):
        node = int(made(DATA.x, DATA.edge_index, index=torch.arange(4)).found.int().argmax())
    with pytest.warns(UserWarning, match=f"node {node} only adds links"):
        explanation = made(DATA.x, DATA.edge_index, index=node)
    grown = torch.cat([DATA.edge_index, explanation.added_edge_index], 1)
    assert (explanation.found.tolist(), explanation.edge_mask.sum()) == ([True], 0)
    assert module(DATA.x, grown)[node].argmax() == int(explanation.answers[0].target_class)
    drawn = []
    monkeypatch.setattr(
        "counterflow.pyg.visualize_graph", lambda links, mask, *_: drawn.append(links[:, mask > 0])
    )
    explanation.visualize_graph()
    assert torch.equal(drawn[0], explanation.added_edge_index)


def test_keyword_arguments_follow_the_edits_and_one_way_links_are_marked_one_way():
    data, module = setup("one-way weights").data, setup("one-way weights").module
    made = explainer(module, edges="object", constraints={"links": {"add": False}})
    explanation = made(data.x, data.edge_index, edge_weight=data.edge_weight, index=torch.arange(6))
    node = int(explanation.found.int().argmax())
    explanation = made(data.x, data.edge_index, edge_weight=data.edge_weight, index=node)
    (answer,), kept = explanation.answers, explanation.edge_mask == 0
    assert (~kept).sum() == len(answer.link_changes) > 0
    output = module(data.x, data.edge_index[:, kept], edge_weight=data.edge_weight[kept])
    assert output[node].argmax() == int(answer.target_class)


def test_a_heterogeneous_graph_gets_a_mask_for_each_type():
    data, module = setup("to_hetero").data, setup("to_hetero").module

    class Films(torch.nn.Sequential):
        def forward(self, x_dict, edge_index_dict):
            return self[0](x_dict, edge_index_dict)["film"]

    made = explainer(
        Films(module), "attributes", "object", method="links", constraints={"links": {"add": False}}
    )
    explanation = made(data.x_dict, data.edge_index_dict, index=torch.arange(8))
    node = int(explanation.found.int().argmax())
    explanation = made(data.x_dict, data.edge_index_dict, index=node)
    left = {key: links[:, explanation[key].edge_mask == 0] for key, links in data.edge_index_dict.items()}
    assert module(data.x_dict, left)["film"][node].argmax() == int(explanation.answers[0].target_class)
    assert explanation.get_explanation_subgraph().num_edges == 0  # No node is marked.
    assert explanation.added_edge_index.keys() == left.keys()
    assert explanation["user"].node_mask.shape == data["user"].x.shape


def test_a_regression_aims_at_the_phenomenon_s_value_or_at_the_range_given():
    data, module = setup("value").data, setup("value").module
    config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    target = module(data.x, data.edge_index).detach() - 0.3
    made = Explainer(module, CounterfactualExplainer(), "phenomenon", config, "attributes")
    explanation = made(data.x, data.edge_index, target=target, index=3)
    edited = explanation.answers[0].apply(data)
    assert module(edited.x, edited.edge_index)[3] <= target[3]
    assert torch.equal(explanation.node_mask > 0, edited.x != data.x)
    with pytest.raises(InvalidRequestError, match="Give 'min_value' or 'max_value'"):
        Explainer(module, CounterfactualExplainer(), "model", config, "attributes")(
            data.x, data.edge_index, index=3
        )
