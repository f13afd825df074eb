"""A whole graph, before and after."""

import csv
import io

from playwright.sync_api import expect

MODEL = "tiny-dynamic"


def sees(visitor, reply):
    """Each drawing has its graph's edges, and marks those that the edits remove from it or add to it."""
    for place, (side, action) in enumerate((("original", "remove"), ("counterfactual", "add"))):
        drawing = visitor.answer.locator("figure svg.graph").nth(place)
        expect(drawing.locator("path > title")).to_have_count(len(reply[side]["graph"]["edges"]))
        edges = drawing.locator(f"path.{action} > title")
        edits = [edit for edit in reply["edits"] if edit["action"] == action]
        expect(edges).to_have_count(len(edits))
        ends = {title.partition(",")[0].replace("new ", "") for title in edges.all_text_contents()}
        assert ends == {f"{edit['u']} – {edit['v']}" for edit in edits}
    links = visitor.region("Candidates").get_by_role("link")
    expect(links).to_have_text([candidate["graph_id"] for candidate in reply["candidates"]])


def test_the_graph_is_drawn_before_and_after_with_and_without_the_oracle(visitor):
    page = visitor.page
    graph_id = visitor.look_up("/dynamic/graphs", predicted_class="cyclic")["graphs"][0]["graph_id"]
    visitor.open(model=MODEL, q=graph_id)
    page.get_by_text(f"Graph {graph_id}", exact=True).first.click()
    verified = visitor.ask("/dynamic/counterfactual", graph_id=graph_id, verify=True)
    expect(visitor.answer).to_contain_text("The oracle vouches for this")
    sees(visitor, verified)
    rows = csv.DictReader(io.StringIO(visitor.download("CSV").decode("utf-8-sig")))
    assert [(row["action"], int(row["u"]), int(row["v"])) for row in rows] == [
        (edit["action"], edit["u"], edit["v"]) for edit in verified["edits"]
    ]

    page.get_by_label("Verify with the oracle").uncheck()
    page.get_by_role("slider", name="Candidates").fill("3")
    page.get_by_role("slider", name="Pulling factor").fill("1")
    retrieved = visitor.ask("/dynamic/counterfactual", graph_id=graph_id, k=3, pulling_factor=1, verify=False)
    expect(visitor.answer).to_contain_text("Only the model vouches for this")
    expect(visitor.region("Candidates").get_by_role("row").nth(1)).to_contain_text(
        f"{retrieved['candidates'][0]['distance']:.3f}"
    )
    sees(visitor, retrieved)
    visitor.region("Candidates").get_by_role("link").first.click()
    expect(visitor.title).to_have_text(f"Graph {retrieved['candidates'][0]['graph_id']}")


def test_the_model_page_gives_each_snapshots_drift_and_classes(visitor):
    card = visitor.look_up(f"/models/{MODEL}")
    visitor.open(model=MODEL, view="model")
    drift = visitor.region("Drift")
    expect(drift.get_by_role("rowheader")).to_have_text([each["name"] for each in card["snapshots"]])
    last, cells = card["snapshots"][-1], drift.get_by_role("row").last.get_by_role("cell")
    expect(cells.nth(1)).to_have_text(f"{card['metrics']['updates'][-1]['unfamiliar']:.1%}")
    expect(cells.last).to_have_text(" / ".join(f"{n / last['graphs']:.1%}" for n in last["classes"].values()))
    drift.get_by_role("table").get_by_role("button", name="Drift").press("Enter")
    expect(drift.get_by_role("table").get_by_text("It is about 5% where nothing drifts")).to_be_visible()


def test_a_negative_edge_a_long_name_and_a_disagreement_all_show(visitor):
    graphs = visitor.look_up("/dynamic/graphs", limit=200)["graphs"]
    reply = visitor.ask("/dynamic/counterfactual", graph_id=graphs[0]["graph_id"], verify=True)
    before, after = reply["original"], reply["counterfactual"]
    before["graph"] = {"n": 2, "edges": [[0, 1, 1]]}
    after["graph"] = {"n": 3, "edges": [[0, 1, 1], [0, 2, -10]]}
    after["predicted_class"] = before["oracle_class"]
    reply["edits"] = [{"action": "add", "u": 0, "v": 2, "before": None, "after": -10}]
    reply["node_names"] = ["a trader with a name that goes on and on", "b"]
    visitor.page.route("**/dynamic/counterfactual", lambda route: route.fulfill(json=reply))
    visitor.open(model=MODEL)
    expect(visitor.title).to_have_text(f"Graph {min(graphs, key=lambda graph: graph['edges'])['graph_id']}")
    expect(visitor.answer).to_contain_text("The model and the oracle disagree. After the edits")
    drawing = visitor.answer.locator("figure svg.graph").last
    expect(drawing.locator("text")).to_have_text(["−10", "a trader with a name th…", "new 2"])
    expect(drawing.locator("path.add")).not_to_have_css("stroke-dasharray", "none")
    frame = drawing.bounding_box()
    for box in (text.bounding_box() for text in drawing.locator("text").all()):
        assert frame["x"] <= box["x"] <= frame["x"] + frame["width"] - box["width"]
