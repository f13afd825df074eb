"""Finding a paper and a model, and what the page says when that fails."""

import re

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.bundles import SCRIPT_TITLE
from tests.service.dashboard.visitor import percent


def test_the_list_pages_filters_and_searches_and_the_url_keeps_it(visitor):
    def sees(**query):
        nodes = visitor.look_up("/nodes", limit=20, **query)["nodes"]
        expect(visitor.items).to_have_text([node["title"] for node in nodes])

    page = visitor.page
    visitor.open(target="")
    expect(visitor.title).to_have_text("Study 00")
    visitor.button("Next page").click()
    sees(offset=20)
    expect(page.get_by_text("21–40 of 90 papers")).to_be_visible()
    page.get_by_label("Predicted class").select_option("reject")
    sees(predicted_class="reject")
    page.get_by_role("searchbox").press_sequentially("study 4")
    sees(predicted_class="reject", q="study 4")
    chosen = visitor.items.last.inner_text()
    visitor.items.last.click()
    page.reload()
    expect(visitor.title).to_have_text(chosen)
    sees(predicted_class="reject", q="study 4")
    page.get_by_role("searchbox").fill("no such title")
    expect(page.get_by_text("No paper matches")).to_be_visible()
    page.get_by_label("Predicted class").select_option("")
    for q, title in (("study 1", chosen), ("study 17", "Study 17")):  # Enter opens only a lone match.
        page.get_by_role("searchbox").fill(q)
        page.keyboard.press("Enter")
        sees(q=q)
        expect(visitor.title).to_have_text(title)


def test_a_paper_shows_its_prediction_and_leads_to_its_neighbours(visitor):
    node, prediction = visitor.look_up("/node", node_id="007"), visitor.ask("/classify", node_id="007")
    visitor.open(node="007")
    expect(visitor.region("Abstract").locator(".prose")).to_have_text(node["text"].partition("\n")[2])
    shares = sorted(prediction["probabilities"].values(), reverse=True)
    expect(visitor.region("Prediction").locator(".number")).to_have_text([*map(percent, shares)])
    marks = visitor.region("Neighbours").locator("svg a")
    expect(marks).to_have_count(node["degree"])
    marks.first.click()
    expect(visitor.title).to_have_text(min(node["neighbours"], key=lambda n: n["predicted_class"])["title"])
    visitor.page.go_back()
    expect(visitor.title).to_have_text(node["title"])


def test_a_title_with_markup_stays_text(visitor):
    policy = visitor.open(q="<script>").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    expect(visitor.items).to_have_text([SCRIPT_TITLE])
    visitor.items.click()
    expect(visitor.title).to_have_text(SCRIPT_TITLE)
    expect(visitor.page).to_have_title(f"{SCRIPT_TITLE} · Counterflow")
    visitor.sees(visitor.ask(node_id="a/b"))
    expect(visitor.page.locator("body script, h1 b")).to_have_count(0)


def test_the_model_page_sets_quality_beside_the_baseline_and_ranks_features(visitor):
    metrics = visitor.look_up("/models/papers")["metrics"]
    visitor.open(view="model", to="reject", **{"from": "accept"})
    rows = [metrics["flow"], metrics["gcn"], *metrics["baselines"].values(), metrics["baseline"]]
    cells = visitor.region("Held-out quality").get_by_role("cell")
    expect(cells).to_have_count(15)
    for cell, score in zip(cells.all_inner_texts()[::3], rows, strict=True):
        shown = [float(number) for number in cell.replace("–", " ").split()]
        assert shown == pytest.approx([score["accuracy"], *score["intervals"]["accuracy"]], abs=0.0051)
    ranking = visitor.look_up("/importance", from_class="accept", to_class="reject", limit=20)["features"]
    expect(visitor.page.locator(".ranking .chip")).to_have_text(
        [f"{'+' if entry['mean_delta'] > 0 else '−'} {entry['feature']}" for entry in ranking]
    )
    # Nobody has said that "reject" is wanted, so no word is green or red.
    colours = visitor.page.locator(".ranking .chip").evaluate_all(
        "(all) => all.map((chip) => getComputedStyle(chip).color)"
    )
    assert (len({entry["mean_delta"] > 0 for entry in ranking}), len(set(colours))) == (2, 1)


def test_an_adopted_model_shows_its_own_answers_methods_and_scores(visitor):
    card, reply = visitor.look_up("/models/adopted"), visitor.ask(model="adopted", node_id="n4")
    (own,) = card["classifiers"]
    visitor.open(model="adopted", node="n4")
    visitor.sees(reply)
    expect(visitor.region("Question").get_by_role("radio")).to_have_count(len(own["methods"]))
    visitor.link("Model").click()
    row = visitor.region("Held-out quality").get_by_role("row").nth(1)
    expect(row).to_contain_text(f"{own['label']}{card['metrics']['own']['accuracy']:.3f}")
    expect(visitor.page.get_by_text("are the model’s own")).to_be_visible()


def test_synthetic_data_and_a_weak_model_are_marked_beside_the_answer(visitor):
    visitor.open(node="7")
    expect(visitor.answer).to_contain_text(re.compile("says.*not the reviewers.*The data is synthetic"))
    expect(visitor.answer).not_to_contain_text("Read with care")
    visitor.page.get_by_label("Model", exact=True).select_option("weak")
    visitor.link("None in particular").click()
    expect(visitor.answer).to_contain_text("Read with care. This is a weak model.")
    expect(visitor.answer).not_to_contain_text("AUC")
    expect(visitor.page.get_by_text("synthetic")).to_have_count(0)
    visitor.link("Model").click()
    expect(visitor.page.get_by_role("main")).to_contain_text(visitor.look_up("/models/weak")["caveat"])


def test_an_address_that_names_nothing_says_so_and_offers_a_way_out(visitor):
    for state, cause in (
        ({"model": "gone"}, "gone"),
        ({"model": "papers", "node": "gone"}, "The graph has no node 'gone'"),
        ({"model": "papers", "view": "draft", "draft": '{"title": "Cut sh'}, "incomplete"),
        ({"model": "papers", "view": "draft", "draft": '{"links": 5}'}, "incomplete"),
    ):
        visitor.open(**state)
        expect(visitor.page.get_by_role("alert")).to_contain_text(cause)
        visitor.page.get_by_role("link", name="Start afresh").click()
        heading = "Try your own draft" if "draft" in state else "Which outcome do people want?"
        expect(visitor.page.get_by_role("heading", name=heading)).to_be_visible()
    visitor.forgive(404)


def test_a_lost_connection_can_be_tried_again(visitor, answer):
    visitor.page.route("**/counterfactual", lambda route: route.abort(), times=1)
    visitor.open(node=answer["node_id"])
    expect(visitor.page.get_by_role("alert")).to_contain_text("The server did not answer")
    visitor.button("Try again").click()
    visitor.sees(answer)
    visitor.forgive("ERR_FAILED")


def test_a_server_that_hangs_gets_a_message_after_its_deadline(visitor, answer):
    page, deadline = visitor.page, visitor.look_up("/models", brief=True)["deadline_ms"]
    page.clock.install()
    page.route("**/counterfactual", lambda route: None, times=1)
    visitor.open(node=answer["node_id"])
    expect(visitor.region("Neighbours").locator(".share")).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(1)
    page.clock.fast_forward(int(deadline) + 5000)
    expect(visitor.answer.get_by_role("alert")).to_contain_text("has not answered in 35 seconds")
    visitor.button("Try again").click()
    visitor.sees(answer)


def test_an_empty_store_says_how_to_fill_it_and_the_page_follows(visitor):
    listed = {"models": [], "problems": [], "loading": [], "store": "/srv/my models"}
    page = visitor.page
    page.clock.install()
    page.route("**/models?brief=true", lambda route: route.fulfill(json=listed))
    visitor.open()
    expect(page.locator("code")).to_have_text(
        "counterflow train papers --name papers --store '/srv/my models'"
    )
    listed |= {"loading": ["papers"], "store": None}
    page.clock.fast_forward(2000)
    expect(page.get_by_text("The server is loading papers")).to_be_visible()
    page.unroute("**/models?brief=true")
    page.clock.fast_forward(2000)
    expect(visitor.items.first).to_have_text("Study 00")
