"""Audits and importance, which run in the background."""

import pytest

from counterflow import Client
from counterflow.descriptions import LineageStep
from counterflow.store.revision import Revision
from service.scheduling import analyses, work
from service.scheduling.work import Batch, run_batch
from tests.service.fakes import PATIENCE, publish, wait_until
from tests.service.harness import problem


@pytest.fixture
def hasty(store, start):
    publish(store, "m")
    return start(deadline_ms=50)


def importance(server, **parameters):
    return server.get("/importance", params=parameters)


def test_an_analysis_outlasts_its_request_holds_up_no_answer_and_is_done_once(hasty, fakes):
    for _ in range(2):
        problem(importance(hasty, label="g"), 503, "in_progress")
    assert hasty.ask(method="wachter", deadline_ms=30_000).status_code == 200
    hasty.release("g")
    wait_until(lambda: importance(hasty, label="g").status_code == 200)
    assert importance(hasty, label="g", model="m@1").json()["from_class"] == "a"
    assert fakes.batches.count(["importance None"]) == 1


def test_an_error_that_came_after_the_request_is_told_to_the_next_and_is_not_kept(hasty, fakes):
    asked = {"label": "g", "from_class": "missing"}
    problem(importance(hasty, **asked), 503, "in_progress")
    hasty.release("g")
    for runs in (1, 2):
        wait_until(lambda: importance(hasty, **asked).status_code == 422)
        assert fakes.batches.count(["importance missing"]) == runs


def test_a_new_version_is_analysed_afresh(store, server):
    assert importance(server).json()["model"] == "m@1"
    publish(store, "m")
    server.refresh()
    assert importance(server).json()["model"] == "m@2"


@pytest.mark.parametrize(("submitted", "answering"), [(True, "m@1"), (False, "m@2")])
def test_an_analysis_under_way_outlasts_submissions_but_not_a_new_model(store, hasty, submitted, answering):
    def result(**more):
        replies = []
        wait_until(lambda: replies.append(importance(hasty, label="g", **more)) or replies[-1].is_success)
        return replies[-1].json()["model"]

    problem(importance(hasty, label="g"), 503, "in_progress")
    counts = {name: 0 for name, field in LineageStep.model_fields.items() if field.annotation is int}
    step = LineageStep(parent="m@1", created=store.manifest("m").created, **counts)
    with store.revising("m") as (_, revise):
        revise(Revision(tensors={}, documents={}, step=step, submitted=submitted))
    hasty.refresh()
    hasty.release("g")
    assert [result(), result(), result(model="m@2")] == [answering, "m@2", "m@2"]


def test_only_a_few_analyses_may_wait_and_they_take_no_search_s_place(hasty):
    for each in "abcdef":
        problem(importance(hasty, label="g", from_class=each), 503, "in_progress")
    problem(importance(hasty, label="g", from_class="z"), 503, "overloaded")
    assert hasty.ask(method="wachter", deadline_ms=30_000).status_code == 200


def test_an_analysis_is_given_up_in_the_end(server, monkeypatch):
    monkeypatch.setattr(analyses, "_LONGEST_SECONDS", 0.01)
    assert "given up" in problem(importance(server, label="g"), 422, "invalid_request")


def test_the_client_waits_for_an_analysis(hasty):
    with Client(str(hasty.base_url)) as client:
        waiting = hasty.pool.submit(client.importance, label="g")
        wait_until(lambda: (hasty.metric("requests_total", route="/importance", status="503") or 0) > 1)
        hasty.release("g")
        assert waiting.result(PATIENCE).model == "m@1"


@pytest.mark.parametrize(("searching", "paused"), [(set(), 0), ({0}, 1 / 0.03)])
def test_background_work_pauses_while_a_search_runs_but_not_for_ever(monkeypatch, searching, paused):
    from counterflow.support.interruption import between_steps

    clock = [work.monotonic()]
    monkeypatch.setattr(work, "monotonic", lambda: clock[0])
    monkeypatch.setattr(work, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    monkeypatch.setattr(work, "_SEARCHING", searching)

    def one_step(model):
        clock[0] = start = clock[0] + 1
        between_steps()
        return clock[0] - start

    (waited,) = run_batch(None, Batch([one_step], [0], ["id"], background=True))
    assert waited == pytest.approx(paused, abs=0.5)
