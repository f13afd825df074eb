"""What `from_pyg` takes from the data, what it asks for, and what it refuses."""

import re

import pytest
import torch
from torch import nn
from torch_geometric import transforms
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, SGConv, models
from torch_geometric.utils import degree, to_torch_csr_tensor, to_undirected

from counterflow import NodeModel
from counterflow.errors import CounterflowError, InvalidRequestError, OwnModelError
from tests.own_models import LOCAL, fitted, numbers
from tests.pyg_setups import attributed, plain, setup, weighted

DATA = numbers(nodes=45, links=60)
pytestmark = pytest.mark.filterwarnings("ignore:.*(not local|half precision|Sparse)")


def changed(**attributes):
    return Data(**DATA.to_dict() | attributes)


@torch.no_grad()
def assert_holds(model, run, data, node=3, **fields):
    answer = model.explain(node_id=node, **fields)
    true = run(answer.apply(data))[node].float().softmax(0).tolist()
    assert list(answer.counterfactual.probabilities.values()) == pytest.approx(true, abs=2e-4)
    assert answer.status == "found"
    return answer


def test_an_optional_weight_is_asked_about_and_the_line_that_is_printed_works():
    module, data = setup("weights").module, setup("weights").data
    with pytest.raises(OwnModelError, match=r"other outputs with data\.edge_weight") as refusal:
        NodeModel.from_pyg(module, data)
    for line, run in zip(str(refusal.value).splitlines()[1:], (weighted, plain), strict=True):
        model = NodeModel.from_pyg(module, data, **eval(f"dict({line})"))
        assert_holds(model, lambda data, run=run: run(module, data), data)


def test_a_returned_pair_is_told_apart_by_the_labels_or_asked_about():
    inner = fitted(LOCAL["sage"][0], DATA)
    model = NodeModel.from_pyg(lambda x, edge_index: (x, inner(x, edge_index)), DATA)
    assert_holds(model, lambda data: plain(inner, data), DATA)
    with pytest.raises(OwnModelError, match=re.escape("module(data.x, data.edge_index)[1]")):
        NodeModel.from_pyg(lambda x, edge_index: (x[:, :3], inner(x, edge_index)), DATA)


@pytest.mark.parametrize(
    ("module", "data", "options", "words"),
    [
        (lambda x: x[:, 0], changed(y=DATA.x[:, 0]), {}, "fractions.*task='value'"),
        (lambda x: x[:, 0], DATA, {}, "more than two values.*task='value'"),
        (lambda x: x[:, 0] + 50, changed(y=None), {}, "never changes its sign.*task='value'"),
        (lambda x: x, changed(y=(DATA.x > 0).float()), {}, "several columns.*task='labels'"),
        (lambda x: x.sigmoid(), changed(y=None), {}, "do not sum to 1.*task='labels'"),
        (lambda x: -x[:, 0].abs(), DATA, {"task": "classes"}, "output='log_probabilities'"),
        (lambda x: x, DATA, {"output": "probabilities"}, "which are no probabilities"),
        (lambda x: x.repeat(1, 2), DATA, {}, "10 outputs for 3 classes"),
        (lambda x: x, DATA, {"task": "valeu"}, "Did you mean 'value'"),
        (lambda x: x[:, :2], DATA, {"threshold": 0.2}, "desired='0' or desired='1'"),
        (lambda x: x, DATA, {"threshold": 20}, "between 0 and 1"),
        (lambda x: x, DATA, {"desired": "yes"}, "no class 'yes'"),
        (lambda x: x, DATA, {"task": "value", "desired": "0"}, "'min_value' or 'max_value'"),
        (
            lambda x, edge_index, time: x,
            DATA,
            {},
            r"'time'.*call=lambda module, data: module\(data.x, data.edge_index, …",
        ),
        (lambda x: x, DATA, {"transform": lambda data: 1 / 0}, "transform raised ZeroDivisionError"),
        (lambda x: x, DATA, {"node_type": "film"}, "is for HeteroData"),
        (lambda x: x, DATA, {"attribute_names": ["rating"]}, "no 'edge_attr0'"),
        (lambda x: x, changed(adj_t=torch.eye(45)), {}, "same links.*ToSparseTensor"),
    ],
)
def test_a_set_up_that_is_open_or_wrong_stops_with_a_way_on(module, data, options, words):
    with pytest.raises(CounterflowError, match=words):
        NodeModel.from_pyg(module, data, **options)


def test_a_threshold_holds_at_its_very_value_and_the_desired_class_is_the_default_target():
    data = Data(torch.tensor([[0.1], [0.19], [0.2], [0.6]]))
    model = NodeModel.from_pyg(lambda x: x, data, classes=["fine", "fraud"], threshold=0.2, desired="fraud")
    assert [node.predicted_class for node in model.nodes().nodes] == ["fine", "fine", "fraud", "fraud"]
    assert model.explain_many(progress=False)["status"].to_pylist() == 2 * ["found"] + 2 * ["already_target"]
    (change,) = model.explain(node_id=3, target_class="fine").changes
    assert 0.18 < change.after < 0.2
    assert model.explain(node_id=0, min_probability=0.4).changes[0].after == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize("method", ["sparse", "nearest"])
def test_a_narrow_range_of_values_is_hit_from_either_side(method):
    data = Data(torch.linspace(0, 1e5, 30)[:, None], y=torch.rand(30))
    model = NodeModel.from_pyg(lambda x: 3 * x, data, task="value")
    for node in (0, 29):
        answer = model.explain(node_id=node, min_value=1e5, max_value=1.001e5, method=method)
        assert 1e5 <= 3 * answer.changes[0].after <= 1.001e5
        assert (answer.valid, answer.target_class, answer.counterfactual.probabilities) == (True, None, None)
    now = model.classify(node_id=4).value
    assert model.explain(node_id=4, min_value=now).status == "already_target"


@pytest.mark.parametrize(
    "make", [lambda c: models.GCN(5, 8, 2, 3, cached=c), lambda c: SGConv(5, 3, 2, cached=c)]
)
def test_a_cache_is_dropped_in_our_copy_alone_even_inside_a_function(make):
    module, fresh = fitted(lambda *_: make(True), DATA), make(False).eval()
    fresh.load_state_dict(module.state_dict())
    other, before = changed(edge_index=numbers(nodes=45, links=80).edge_index), plain(module, DATA)
    model = NodeModel.from_pyg(lambda x, edge_index: module(x, edge_index), other)
    assert model.card().classifiers[0].hops == 2
    assert_holds(model, lambda data: plain(fresh, data), other, method="links")
    assert torch.equal(plain(module, other), before)


class Holding(nn.Module):
    def __init__(self, links):
        super().__init__()
        self.conv, self.links, self.weights = GCNConv(5, 3), links, torch.rand(DATA.num_edges)

    def forward(self, x, edge_index):
        self.last = {"scores": self.conv(x, edge_index if self.links is None else self.links, self.weights)}
        return self.last["scores"]


@pytest.mark.parametrize(
    ("make", "counted", "words"),
    [
        (lambda *_: Holding(None), False, "order or the number of the links"),
        (lambda *_: Holding(DATA.edge_index), False, "does not read the data's links"),
        (LOCAL["sage"][0], True, "'f0' is counted from the links.*'transform'"),
    ],
)
def test_a_model_that_cannot_follow_link_edits_has_its_features_explained(make, counted, words):
    data = DATA.clone()
    if counted:
        data.x[:, 0] = degree(data.edge_index[1], 45).log1p() / 3 - 1
    model = NodeModel.from_pyg(module := fitted(make, data), data)
    assert_holds(model, lambda data: plain(module, data), data)
    assert model.card().immutable == ["f0"] * counted
    assert model.card().classifiers[0].methods == ["sparse", "nearest", "wachter"]
    link = {"source": 3, "target": 44, "action": "add"}
    for fields in ({"method": "links"}, {"method": "mixed"}, {"link_changes": [link]}):
        with pytest.raises(InvalidRequestError, match=words):
            model.explain(node_id=3, **fields)


@pytest.mark.parametrize("dense", [False, True])
def test_a_matrix_of_links_stays_a_matrix(dense):
    made = setup("one-way weights")
    links = to_torch_csr_tensor(made.data.edge_index.flip(0), made.data.edge_weight, 80)
    data = Data(made.data.x, adj_t=links.to_dense() if dense else links)
    model = NodeModel.from_pyg(lambda x, adj_t: x[:, :3] + adj_t @ x[:, 1:], data)
    answer = assert_holds(model, lambda d: d.x[:, :3] + d.adj_t @ d.x[:, 1:], data, method="links")
    edited, expected = answer.apply(data), links.to_dense()
    for edit in answer.link_changes:
        expected[int(edit.target), int(edit.source)] = (edit.attributes or {}).get("edge_weight", 0)
    assert (set(edited.keys()), edited.adj_t.layout) == ({"x", "adj_t"}, data.adj_t.layout)
    assert torch.equal(edited.adj_t.to_dense(), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_the_dtype_is_kept(dtype):
    module, data = fitted(LOCAL["sage"][0], DATA).to(dtype), changed(x=DATA.x.to(dtype))
    answer = assert_holds(NodeModel.from_pyg(module, data), lambda data: plain(module, data), data)
    assert answer.apply(data).x.dtype == dtype


@pytest.mark.parametrize("beside_numbers", [False, True])
def test_a_code_for_an_embedding_is_searched_among_its_known_values(beside_numbers):
    table = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 9], [1, 0]])
    codes = torch.tensor([0, 1, 2, 4] * 5)[:, None]
    data = Data(torch.cat([codes, torch.rand(20, 1)], 1) if beside_numbers else codes)
    model = NodeModel.from_pyg(
        lambda x: table[x[:, 0].long()] + 0.1 * x[:, 1:].sum(1, True), data, task="classes"
    )
    assert [(change.feature, change.after) for change in model.explain(node_id=0).changes] == [("f0", 2)]


def test_rows_that_sum_to_one_are_kept_so_and_a_new_word_weighs_as_the_others():
    made = setup("normalised")
    data = transforms.NormalizeFeatures()(made.data)
    answer = assert_holds(NodeModel.from_pyg(made.module, data), lambda data: plain(made.module, data), data)
    words = made.data.x[3].clone()
    for change in answer.changes:
        words[int(change.feature[1:])] = change.after > 0
    assert any(change.before == 0 for change in answer.changes)
    torch.testing.assert_close(answer.apply(data).x[3], words / words.sum())
    assert [notice.code for notice in answer.warnings] == ["rescaled"]


def test_a_draft_is_refused_where_the_model_reads_what_it_cannot_give():
    model = NodeModel.from_pyg(lambda x, pos: x[:, :3] + pos, changed(pos=DATA.x[:, 2:]))
    with pytest.raises(InvalidRequestError, match=r"reads data\.pos"):
        model.classify(draft={"features": {}})


@pytest.mark.parametrize(
    "forward",
    [
        lambda x, edge_index, strengths=None: x[:, :3] * (1 if strengths is None else strengths.mean()),
        lambda x, edge_index, edge_weight=None, strengths=None: (
            x[:, :3] * (1 if strengths is None else strengths[0])
        ),
        lambda x, edge_index, **more: x[:, :3] * more.get("edge_weight", torch.ones(1)).mean(),
    ],
)
def test_weights_are_not_dropped_for_a_parameter_s_name(forward):
    with pytest.raises(OwnModelError, match=r"(strengths|edge_weight)=data\.edge_weight"):
        NodeModel.from_pyg(forward, changed(edge_weight=torch.rand(DATA.num_edges)))


def test_hops_are_found_in_the_one_deep_component_among_thousands_of_pairs():
    pairs, chain = (
        torch.arange(4_000).view(-1, 2).T,
        torch.stack([torch.arange(11), torch.arange(1, 12)]) + 4_000,
    )
    data = Data(torch.randn(4_012, 5), to_undirected(torch.cat([pairs, chain], 1)))
    assert NodeModel.from_pyg(SGConv(5, 3, 5), data).card().classifiers[0].hops == 5


@pytest.mark.parametrize(
    ("made", "name"), [(transforms.GCNNorm(), "edge_weight"), (transforms.OneHotDegree(44), "f[0-9]+")]
)
def test_what_pyg_s_transforms_counted_beforehand_is_noticed(made, name):
    data = made(DATA)
    model = NodeModel.from_pyg(models.GCN(data.num_features, 8, 1, 3), data, call=weighted)
    with pytest.raises(InvalidRequestError, match=f"'{name}' is counted from the links"):
        model.explain(node_id=3, method="links")


def test_a_limit_on_a_share_is_refused_since_rescaling_would_break_it():
    model = NodeModel.from_pyg(lambda x: 9 * x[:, :3], changed(x=DATA.x.softmax(1)))
    assert model.explain(node_id=3, constraints={"max_changes": 2}).valid
    for constraints in ({"immutable": ["f0"]}, {"mutable": ["f1"]}, {"ranges": {"f0": [0.1, 0.9]}}):
        with pytest.raises(InvalidRequestError, match="'f0' can be neither held nor limited"):
            model.explain(node_id=3, constraints=constraints)


def test_a_module_that_could_not_be_copied_is_never_altered():
    held = {"net": nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3))}
    with pytest.raises(OwnModelError, match="BatchNorm1d that could not be copied"):
        NodeModel.from_pyg(lambda x: held["net"](x), DATA)
    assert not held["net"][1].running_mean.any()
    held["net"].eval()
    assert_holds(NodeModel.from_pyg(lambda x: held["net"](x), DATA), lambda data: held["net"](data.x), DATA)


def test_one_hot_columns_beside_a_number_stay_one_hot():
    data = setup("counted").data.clone()
    data.edge_attr = torch.cat([torch.eye(3)[torch.arange(data.num_edges) % 3], data.edge_attr], 1)
    torch.manual_seed(0)
    model = NodeModel.from_pyg(models.GAT(4, 8, 1, 3, edge_dim=4), data, call=attributed)
    for limits in ({"remove": False}, {"add": False, "remove": False, "set": True}):
        answers = [model.explain(node_id=n, method="links", constraints={"links": limits}) for n in range(6)]
        assert any(answer.link_changes for answer in answers)
        assert all((answer.apply(data).edge_attr[:, :3].sum(1) == 1).all() for answer in answers)


def test_links_ids_do_not_make_a_graph_directed_but_the_user_may():
    data = changed(e_id=torch.arange(DATA.num_edges))
    module = fitted(LOCAL["sage"][0], data)
    for directed in (None, True):
        answer = NodeModel.from_pyg(module, data, directed=directed).explain(node_id=3, method="links")
        assert answer.apply(data).is_directed() == bool(directed)
        assert answer.apply(data).edge_index.is_contiguous()


def test_a_new_word_gets_its_usual_weight_where_the_rows_were_no_counts():
    made = setup("normalised")
    data = Data(nn.functional.normalize(made.data.x * torch.linspace(1, 3, 120)), made.data.edge_index)
    answer = assert_holds(NodeModel.from_pyg(made.module, data), lambda data: plain(made.module, data), data)
    added = {int(change.feature[1:]): change.after for change in answer.changes if change.after}
    assert added == {word: data.x[data.x[:, word] > 0, word].median().item() for word in added} != {}
    assert answer.apply(data).x[3].norm().item() == pytest.approx(1)
