"""Answers that leave the page."""

import csv
import io
import json
import shlex

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.bundles import FORMULA


def test_json_csv_and_curl_all_give_the_answer_and_a_formula_stays_text(visitor):
    reply = visitor.ask(model="loans", node_id="a/b", w=3, wording=True)
    assert FORMULA in [change["feature"] for change in reply["changes"]]
    visitor.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visitor.open(model="loans", node="a/b", w=3)

    assert json.loads(visitor.download("JSON")) | {"timing": None} == reply | {"timing": None}

    rows = list(csv.DictReader(io.StringIO(visitor.download("CSV").decode("utf-8-sig"))))
    for row, change in zip(rows, reply["changes"], strict=True):
        assert row["feature"] == change["feature"].replace(FORMULA, f"'{FORMULA}")
        assert type(change["after"])(row["after"]) == change["after"]
        if change["delta"] is not None:
            assert float(row["delta"]) == pytest.approx(change["delta"], rel=1e-12)

    visitor.button("Copy as curl").click()
    expect(visitor.answer).to_contain_text("Copied")
    _, url, *_, body = shlex.split(visitor.page.evaluate("navigator.clipboard.readText()"))
    assert visitor.ask(url, **json.loads(body))["changes"] == reply["changes"]


def test_a_difference_in_the_csv_has_no_binary_noise(visitor):
    asked = {"draft": {"features": {"debt": 0.3, "score": 100.3}}}
    proposed = {"proposal": {"features": {"debt": 0.1, "score": 100.1}}}
    reply = visitor.ask(model="loans", **asked, **proposed)
    assert -0.19999999999999998 in [change["delta"] for change in reply["changes"]]
    visitor.proposes(proposed)
    visitor.open(model="loans", view="draft", draft=json.dumps(asked["draft"]))
    rows = csv.DictReader(io.StringIO(visitor.download("CSV").decode("utf-8-sig")))
    assert [row["delta"] for row in rows] == ["-0.2", "-0.2"]


def test_a_printed_page_has_every_change_and_no_controls(visitor, answer):
    page, reply = visitor.page, visitor.ask(node_id=answer["node_id"], w=10)
    visitor.open(node=answer["node_id"], w=10)
    visitor.sees(reply)
    rows = visitor.answer.locator(".changes li:visible")
    assert rows.count() < len(reply["changes"])
    page.evaluate(
        "addEventListener('beforeprint', () => (window.shut = document.querySelector('details:not([open])')))"
    )
    assert page.pdf().startswith(b"%PDF")
    assert page.evaluate("window.shut === null")
    assert rows.count() < len(reply["changes"])
    page.emulate_media(media="print")
    expect(page.locator(".side, .tabs, .export, .question").filter(visible=True)).to_have_count(0)
    for part in (
        visitor.answer.locator(".sentence"),
        page.get_by_text("Version 1"),
        visitor.region("Abstract"),
    ):
        expect(part).to_be_visible()


def test_the_curl_command_quotes_what_a_shell_would_read(visitor):
    abstract = """It's $HOME, `bad` and "bag" \\ !"""
    visitor.open(view="draft", draft=json.dumps({"abstract": abstract}))
    visitor.button("Copy as curl").click()
    body = shlex.split(visitor.answer.locator("pre").inner_text())[-1]
    assert json.loads(body)["draft"]["text"] == abstract
