"""Users' own models: thresholds, directed and typed links, labels, values, pairs and graphs."""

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
from tests.pyg_setups import ByRatings, Relational, setup
from tests.service.dashboard.visitor import percent
from tests.service.harness import Server
from tests.subject_setups import Pooled, Recommender, graph_model, link_model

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
    publish("edge types", Relational)
    graph_model("plain").publish(store, "molecules", factory=Pooled, synthetic=True)
    link_model("hetero").publish(store, "films", factory=Recommender, synthetic=True)
    data = setup("labels").data.clone().update({"y": torch.arange(80) % 3, "pos": torch.randn(80, 3)})
    with pytest.warns(UserWarning, match="not local"):
        model = NodeModel.from_pyg(Holding(data.num_edges), data, threshold=0.2, desired="1")
    model.publish(store, "holding", factory=Holding, arguments={"links": data.num_edges})


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    trusted = f"tests.pyg_setups:counting,tests.pyg_setups:ByRatings,{__name__}:Holding"
    trusted += ",tests.pyg_setups:Relational"
    trusted += "".join(f",tests.subject_setups:{name}" for name in ("Pooled", "Recommender", "recommend"))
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
            title = edit[other] if "/" in edit[other] else f"Node {edit[other]}"
            rows.append(f"{sign}link {way} {title} {', '.join(details)}")
    expect(visitor.answer.locator("label:has(:checked)")).to_have_text(rows)
    visitor.sees_probability(reply["counterfactual"]["probabilities"][reply["target_class"]])
    _, *saved = csv.reader(io.StringIO(visitor.download("CSV").decode("utf-8-sig")))
    table = Explanation(**reply).to_frame().to_numpy().tolist()
    assert [[name, *map(float, numbers)] for name, *numbers, _ in saved] == table
    assert {row[-1] for row in saved} == {str(reply["valid"]).lower()}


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
    visitor.proposes(both)
    visitor.open(model="featureless", node=reply["node_id"])
    sees_links(visitor, reply)
    panel = visitor.region("Neighbours")
    expect(panel.locator(".spoke")).to_have_count(visitor.look_up("/node", **asked)["degree"])
    expect(panel.locator(".spoke[data-action] .arrow")).to_have_count(2)

    visitor.answer.locator(".link input").click()
    sees_links(visitor, visitor.ask(**asked, proposal={"link_changes": [altered]}))
    expect(panel.locator(".chip")).to_have_text("alter incoming")
    visitor.button(f"Without the link to Node {rater}").click()
    cut = visitor.ask(**asked, link_changes=[{"source": rater, "target": rated, "action": "remove"}])
    expect(visitor.answer.locator(".supposed")).to_have_text("With 1 link cut")
    sees_links(visitor, cut)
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
    expect(panel.locator("a")).to_have_count(0)
    cuts = [link | {"action": "remove"} for link in node["links"]]
    alone = visitor.ask("/classify", model="ratings", node_id=reply["node_id"], link_changes=cuts)
    expect(panel.locator(".share b").last).to_have_text(
        percent(alone["probabilities"][node["predicted_class"]])
    )

    with visitor.page.expect_request("**/letter") as sent:
        visitor.letter()
    fields = ("source", "target", "action", "type", "attributes")
    edits = [{name: edit[name] for name in fields} for edit in reply["link_changes"]]
    assert sent.value.post_data_json["proposal"]["link_changes"] == edits
    visitor.button("Close").click()

    rater = next(edit["source"] for edit in edits if edit["action"] == "set")
    visitor.button(f"Lock {rater}").click()
    kept = visitor.ask(node_id=reply["node_id"], constraints={"links": {"keep": [rater]}}, **asked)
    visitor.sees_probability(kept["counterfactual"]["probabilities"][kept["target_class"]])
    expect(visitor.answer.locator(".held")).to_have_text(f"{rater} is locked")
    visitor.link("Draft").click()
    expect(visitor.page.locator("form")).to_contain_text("cannot link a draft of this model")


def test_a_draft_s_link_is_given_its_direction_and_type(visitor):
    draft, link = (
        {"features": {"f0": 1, "f1": 0, "f2": 0, "f3": 0}},
        {"source": "5", "action": "add", "type": "1"},
    )
    visitor.open(model="types", view="draft", draft=json.dumps(draft | {"links": [["5", False, "0"]]}))
    expect(visitor.answer.locator(".sentence")).to_be_visible()
    visitor.page.get_by_label("The link with Node 5").select_option("1: From it to the draft")
    visitor.button("Explain this draft").click()
    expect(visitor.region("Neighbours")).to_contain_text("1, incoming")
    reply = visitor.ask(model="types", draft=draft, link_changes=[link])
    expect(visitor.answer.locator(".reading .number")).to_have_text(
        " → ".join(
            percent(reply[when]["probabilities"][reply["target_class"]])
            for when in ("original", "counterfactual")
        )
    )


def test_a_threshold_decides_and_what_the_classifier_cannot_do_is_not_offered(visitor):
    def outvoted(reply):
        return reply["predicted_class"] != max(reply["probabilities"], key=reply["probabilities"].get)

    reply = first(visitor, outvoted, route="/classify", model="holding")
    visitor.open(model="holding", node=reply["node_id"], without='["0","1",null]')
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


def test_a_source_s_targets_are_ranked_and_one_is_taken_across_the_edge_of_the_top(visitor):
    page, sources = visitor.page, visitor.look_up("/nodes", model="films", sources=True, limit=20)["nodes"]
    source = sources[3]["node_id"]
    targets = visitor.look_up("/ranking", model="films", source=source, limit=10)["targets"]
    visitor.open(model="films", node=source, top=2)
    expect(page.locator(".side .title")).to_have_text([each["title"] or each["node_id"] for each in sources])
    expect(visitor.region("Targets").locator(".note")).to_have_text([f"Rank {n}" for n in range(1, 11)])
    for place, goal, words in (
        (1, {"min_rank": 3}, "outside the top 2"),
        (2, {"max_rank": 2}, "in the top 2"),
    ):
        visitor.region("Targets").get_by_role("link").nth(place).click()
        asked = {"model": "films", "pair": [source, targets[place]["node_id"]], **goal}
        reply = visitor.ask(**asked)
        assert reply["valid"]
        expect(visitor.answer.locator(".sentence")).to_contain_text(f", and the model ranks it {words}")
        expect(visitor.answer.locator(".reading")).to_have_text(
            f"Rank{place + 1} → {reply['counterfactual']['rank']}"
        )
        expect(visitor.region("Before and after").locator(".band")).to_have_count(len(reply["link_changes"]))
    for box in visitor.answer.get_by_role("checkbox").all():
        box.click()
    expect(visitor.answer.locator(".sentence")).to_have_text(
        "Change nothing, and the model does not rank it in the top 2"
    )
    visitor.link("Model").click()
    expect(page.locator(".facts")).to_contain_text("Targets")


def test_a_whole_graph_is_drawn_before_and_after_and_its_nodes_changes_are_ticked_apart(visitor):
    asked = {"model": "molecules", "method": "sparse"}
    replies = (visitor.ask(graph_id=graph, **asked) for graph in range(20))
    reply = next(each for each in replies if each["valid"] and len(each["changes"]) > 1)
    first, *rest = reply["changes"]
    visitor.open(graph=reply["graph_id"], **asked)
    visitor.sees_probability(reply["counterfactual"]["probabilities"][reply["target_class"]])
    before, after = visitor.region("Before and after").locator("figure").all()
    for figure, value in ((before, "before"), (after, "after")):
        expect(figure.locator("circle")).to_have_count(len(reply["outline"]["nodes"]))
        expect(figure.locator("text", has_text=f"{first['node_id']} {first[value]}")).to_have_count(1)
    visitor.answer.get_by_role("checkbox", name=f"of node {first['node_id']}").click()
    others = {change["node_id"]: {change["feature"]: change["after"]} for change in rest}
    part = visitor.ask(graph_id=reply["graph_id"], proposal={"other_features": others}, wording=True, **asked)
    expect(visitor.answer.locator(".sentence")).to_have_text(part["wording"]["headline"])
    _, *saved = csv.reader(io.StringIO(visitor.download("CSV").decode("utf-8-sig")))
    assert [row[0] for row in saved] == Explanation(**part).to_frame()["feature"].tolist()
    expect(visitor.button("Letter")).to_have_count(0)
