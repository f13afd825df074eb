"""Users' own models: thresholds, links with directions, types and attributes, labels and values."""

import csv
import io
import json

import pytest
import torch
from playwright.sync_api import expect
from torch_geometric.nn import GCNConv

from counterflow import NodeModel
from counterflow.answers import Explanation
from service.app import create_app
from service.settings import Settings
from tests.pyg_setups import ByRatings, setup
from tests.service.dashboard.visitor import percent
from tests.service.harness import Server

RATING, NEWS = "<b>rating", "<i>news"


class Holding(torch.nn.Module):
    """It holds a weight for each link and reads `pos`, so it takes neither link edits nor drafts."""

    def __init__(self, links):
        super().__init__()
        self.conv, self.weights = GCNConv(4, 3), torch.nn.Parameter(3 * torch.rand(links))

    def forward(self, data):
        return self.conv(data.x, data.edge_index, self.weights) + data.pos


def fill_store(store):
    def publish(name, factory, arguments=None, **options):
        made = setup(name)
        model = NodeModel.from_pyg(made.module, made.data, **made.options, **options)
        model.publish(store, name.split()[-1], factory=factory, arguments=arguments)

    def sage(inputs, layers, outputs):
        shape = {"in_channels": inputs, "hidden_channels": 8, "num_layers": layers, "out_channels": outputs}
        return "torch_geometric.nn.models:GraphSAGE", shape

    publish("featureless", *sage(2, 1, 3), attribute_names=[RATING])
    publish("hetero ratings", ByRatings)
    publish("labels", *sage(4, 2, 3), classes=["sport", NEWS, "art"])
    publish("value", *sage(4, 2, 1))
    data = setup("labels").data.clone().update({"y": torch.arange(80) % 3, "pos": torch.randn(80, 3)})
    with pytest.warns(UserWarning, match="not local"):
        model = NodeModel.from_pyg(Holding(data.num_edges), data, threshold=0.2, desired="1")
    model.publish(store, "holding", factory=Holding, arguments={"links": data.num_edges})


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    trusted = f"tests.pyg_setups:counting,tests.pyg_setups:ByRatings,{__name__}:Holding"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COUNTERFLOW_TRUSTED_FACTORIES", trusted)
        fill_store(store := tmp_path_factory.mktemp("own"))
        settings = {"device": "cpu", "search_process": False, "poll_seconds": 3600, "api_key": None}
        server = Server(create_app(Settings(store=store, default_model="labels", **settings)))
        server.on_loop(server.runtime.registry.scanned.wait())
        yield server
        server.stop()


def first(visitor, wanted, start=0, route="/counterfactual", **body):
    """The first reply that is as `wanted`, from the node `start` on."""
    return next(filter(wanted, (visitor.ask(route, node_id=node, **body) for node in range(start, 80))))


def actions(reply):
    return [edit["action"] for edit in reply["link_changes"]]


def figure(value):
    return f"{value:.4g}".replace("-", "−")


def sees_links(visitor, reply):
    """Each edit has its row, and the CSV says what the library's table does."""
    rows = []
    for action, sign in (("add", "+ "), ("remove", "− "), ("set", "")):
        for edit in (each for each in reply["link_changes"] if each["action"] == action):
            way, other = ("from", "source") if edit["target"] == reply["node_id"] else ("to", "target")
            before = {name: f"{figure(old)} → " for name, old in (edit["attributes_before"] or {}).items()}
            details = ["one-way"] * edit["directed"] + [f"type {edit['type']}"] * bool(edit["type"])
            details += [
                f"{name}: {before.get(name, '')}{figure(new)}" for name, new in edit["attributes"].items()
            ]
            rows.append(f"{sign}link {way} Node {edit[other]} {', '.join(details)}")
    expect(visitor.answer.locator("label:has(:checked)")).to_have_text(rows)
    visitor.sees_probability(reply["counterfactual"]["probabilities"][reply["target_class"]])
    _, *saved = csv.reader(io.StringIO(visitor.download("CSV").decode("utf-8-sig")))
    table = Explanation(**reply).to_frame().to_numpy().tolist()
    assert [[name, *map(float, numbers)] for name, *numbers in saved] == table


def tabs(visitor):
    return visitor.page.get_by_role("navigation").get_by_role("link")


def test_two_links_with_one_neighbour_keep_their_directions_and_are_ticked_apart(visitor):
    pairs = setup("featureless").data.edge_index.T.tolist()
    rater, rated = next(pair for pair in pairs if pair[::-1] not in pairs)
    altered = {"source": rater, "target": rated, "action": "set", "attributes": {RATING: 0.5}}
    added = {"source": rated, "target": rater, "action": "add", "attributes": {RATING: -7}}
    both = {"proposal": {"link_changes": [altered, added]}}
    asked = {"model": "featureless", "node_id": rated}
    reply = visitor.ask(**asked, **both)
    assert sorted(actions(reply)) == ["add", "set"]
    # Few searches end so. The server judges these edits in place of the page's.
    visitor.page.route(
        "**/counterfactual",
        lambda route: route.continue_(post_data=route.request.post_data_json | both),
        times=1,
    )
    visitor.open(model="featureless", node=reply["node_id"])
    sees_links(visitor, reply)
    panel = visitor.region("Neighbours")
    expect(panel.locator(".spoke")).to_have_count(visitor.look_up("/node", **asked)["degree"])
    expect(panel.locator(".spoke[data-action] .arrow")).to_have_count(2)
    expect(panel.get_by_role("button")).to_have_count(0)

    visitor.answer.locator(".link input").click()
    sees_links(visitor, visitor.ask(**asked, proposal={"link_changes": [altered]}))
    expect(panel.locator(".chip")).to_have_text("alter incoming")
    expect(tabs(visitor)).to_have_text(["Explain", "Model", "API"])
    visitor.link("Model").click()
    expect(visitor.region("Held-out quality")).to_contain_text("published without scores")
    expect(visitor.region("What separates two classes")).to_have_count(0)


def test_typed_links_are_sent_back_whole_and_other_types_of_node_do_not_open(visitor):
    asked = {"model": "ratings", "method": "links"}
    reply = first(visitor, lambda each: sorted(actions(each)) == ["add", "set"], 24, **asked)
    node = visitor.look_up("/node", model="ratings", node_id=reply["node_id"])
    visitor.open(node=reply["node_id"], **asked)
    sees_links(visitor, reply)
    panel = visitor.region("Neighbours")
    expect(panel.get_by_role("listitem")).to_have_count(node["degree"] + 1)
    expect(panel.locator("a, button")).to_have_count(0)

    with visitor.page.expect_request("**/letter") as sent:
        visitor.letter()
    fields = ("source", "target", "action", "type", "attributes")
    edits = [{name: edit[name] for name in fields} for edit in reply["link_changes"]]
    assert sent.value.post_data_json["proposal"]["link_changes"] == edits
    visitor.button("Close").click()

    rater = next(edit["source"] for edit in edits if edit["action"] == "set")
    visitor.button(f"Lock Node {rater}").click()
    kept = visitor.ask(node_id=reply["node_id"], constraints={"links": {"keep": [rater]}}, **asked)
    visitor.sees_probability(kept["counterfactual"]["probabilities"][kept["target_class"]])
    expect(visitor.answer.locator(".held")).to_have_text(f"Node {rater} is locked")


def test_a_threshold_decides_and_what_the_classifier_cannot_do_is_not_offered(visitor):
    def outvoted(reply):
        return reply["predicted_class"] != max(reply["probabilities"], key=reply["probabilities"].get)

    reply = first(visitor, outvoted, route="/classify", model="holding")
    visitor.open(model="holding", node=reply["node_id"], without="0")
    expect(visitor.answer.locator(".sentence")).to_have_text("The model already says class 1")
    expect(visitor.answer).to_contain_text("says “class 1” from a probability of 20%")
    expect(visitor.region("Prediction").locator(".number").first).to_have_text(
        percent(reply["probabilities"]["1"])
    )
    expect(visitor.region("Neighbours").locator(".effects")).not_to_contain_text("%")
    expect(tabs(visitor)).to_have_text(["Explain", "Audit", "Model", "API"])


def test_the_chosen_label_holds_for_the_list_the_answer_and_a_draft(visitor):
    asked = {"model": "labels", "label": NEWS}
    # "On" is the likelier, but short of the threshold.
    near = first(visitor, lambda each: 0.5 < each["probabilities"]["on"] < 0.7, route="/classify", **asked)
    reply = visitor.ask(node_id=near["node_id"], **asked)
    visitor.open(node=near["node_id"], **{"class": "on"})
    visitor.page.get_by_label("Label", exact=True).select_option(NEWS)
    expect(visitor.answer.locator(".sentence")).to_contain_text(f", and the model says {NEWS}: on")
    visitor.sees_probability(reply["counterfactual"]["probabilities"][reply["target_class"]])
    nodes = visitor.look_up("/nodes", limit=20)["nodes"]
    expect(visitor.page.locator(".items .note")).to_contain_text(
        [f"{NEWS}: {'on' if NEWS in node['labels_on'] else 'off'} ·" for node in nodes]
    )
    expect(visitor.page.get_by_label("Predicted class")).to_have_count(0)

    draft = {"features": {"f0": 0, "f1": 0, "f2": 0, "f3": 0}, "links": ["3"]}
    visitor.open(view="draft", draft=json.dumps(draft), **asked)
    reply = visitor.ask(draft=draft, **asked)
    visitor.sees_probability(reply["counterfactual"]["probabilities"][reply["target_class"]])


def test_a_model_of_values_asks_for_a_range_and_shows_the_value_before_and_after(visitor):
    page, node = visitor.page, visitor.look_up("/node", model="value", node_id="0")
    least = round(node["values"]["0"]) + 1
    reply = visitor.ask(model="value", node_id="0", min_value=least, max_value=least + 1)
    cuts = [{"source": "0", "target": each["node_id"], "action": "remove"} for each in node["neighbours"]]
    alone = visitor.ask("/classify", model="value", node_id="0", link_changes=cuts)
    visitor.open(model="value", node="0", max=least - 1)
    page.get_by_label("Least value").fill(str(least))
    page.keyboard.press("Enter")
    expect(visitor.answer).to_contain_text("The least value must be below the greatest")
    page.get_by_label("Greatest value").fill(str(least + 1))
    page.keyboard.press("Enter")
    expect(visitor.answer.locator(".sentence")).to_contain_text(
        f", and the model says between {least} and {least + 1}"
    )
    before, after = visitor.answer.locator(".reading .number").inner_text().split(" → ")
    assert before == figure(reply["original"]["value"])
    assert float(after) == round(reply["counterfactual"]["value"], max(3, len(after.partition(".")[2])))
    assert least < float(after) < least + 1
    expect(visitor.region("Neighbours").locator(".share b")).to_have_text(figure(alone["value"]))
    expect(tabs(visitor)).to_have_text(["Explain", "Draft", "Model", "API"])
