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
    retrieved = visitor.ask("/dynamic/counterfactual", graph_id=graph_id, k=3, pulling_factor=1)
    expect(visitor.answer).to_contain_text("Only the model vouches for this")
    expect(visitor.region("Candidates").get_by_role("row").nth(1)).to_contain_text(
        f"{retrieved['candidates'][0]['distance']:.3f}"
    )
    sees(visitor, retrieved)
    visitor.region("Candidates").get_by_role("link").first.click()
    expect(visitor.title).to_have_text(f"Graph {retrieved['candidates'][0]['graph_id']}")


def test_the_model_page_lists_the_snapshots(visitor):
    snapshots = visitor.look_up(f"/models/{MODEL}")["snapshots"]
    visitor.open(model=MODEL, view="model")
    expect(visitor.region("Snapshots").get_by_role("rowheader")).to_have_text(
        [each["name"] for each in snapshots]
    )
