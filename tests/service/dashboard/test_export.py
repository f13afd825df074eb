"""Answers that leave the page."""

import csv
import io
import json
import shlex

from playwright.sync_api import expect

from tests.service.dashboard.bundles import FORMULA


def test_json_csv_and_curl_all_give_the_answer_and_a_formula_stays_text(visitor):
    reply = visitor.ask(model="loans", node_id="a/b", w=3)
    assert FORMULA in [change["feature"] for change in reply["changes"]]
    visitor.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visitor.open(model="loans", node="a/b", w=3)

    assert json.loads(visitor.download("JSON")) | {"timing": None} == reply | {"timing": None}

    rows = list(csv.DictReader(io.StringIO(visitor.download("CSV").decode("utf-8-sig"))))
    for row, change in zip(rows, reply["changes"], strict=True):
        assert row["feature"] == change["feature"].replace(FORMULA, f"'{FORMULA}")
        assert type(change["after"])(row["after"]) == change["after"]

    visitor.button("Copy as curl").click()
    expect(visitor.answer).to_contain_text("Copied")
    _, url, *_, body = shlex.split(visitor.page.evaluate("navigator.clipboard.readText()"))
    assert visitor.ask(url, **json.loads(body))["changes"] == reply["changes"]


def test_the_curl_command_quotes_what_a_shell_would_read(visitor):
    abstract = """It's $HOME, `bad` and "bag" \\ !"""
    visitor.open(view="draft", draft=json.dumps({"abstract": abstract}))
    visitor.button("Copy as curl").click()
    body = shlex.split(visitor.answer.locator("pre").inner_text())[-1]
    assert json.loads(body)["draft"]["text"] == abstract
