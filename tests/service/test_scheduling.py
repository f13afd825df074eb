import asyncio

import pytest

from counterflow.queries import CounterfactualQuery
from service.caller import Caller
from service.scheduling.turns import Refusals
from tests.service.fakes import PATIENCE, publish, wait_until
from tests.service.harness import problem


def lane_of(answer):
    return answer["detail"].split()[1].removeprefix("lane-")


def seconds_left(response):
    return float(response.json()["detail"].split()[2])


@pytest.mark.parametrize(
    ("fields", "lane"),
    [
        ({}, "quick"),
        ({"node_id": "hard"}, "short"),
        ({"node_id": "heavy"}, "short"),
        ({"method": "sparse"}, "short"),
        ({"method": "wachter"}, "long"),
        ({"alternatives": 2}, "long"),
        ({"method": "wachter", "deadline_ms": 2000}, "short"),
    ],
)
def test_work_takes_the_lane_of_its_cost(server, fields, lane):
    assert lane_of(server.ask(**fields).json()) == lane


def test_whatever_is_queued_runs_as_one_batch(server, fakes):
    server.hold("g")
    waiting = [server.queue("quick", server.ask, node, w=w) for node, w in (("x", 1), ("y", 3))]
    waiting.append(server.queue("quick", server.post, "/classify", json={"node_id": "z"}))
    server.release("g")
    assert [future.result().json()["node_id"] for future in waiting] == ["x", "y", "z"]
    assert fakes.batches == [["hold:g"], ["x", "y", "z"]]


def test_a_batch_holds_one_model(store, start, fakes):
    publish(store, "m")
    publish(store, "other")
    server = start()
    server.hold("g")
    waiting = [server.queue("quick", server.answering, model=name) for name in ("m", "other", "m")]
    server.release("g")
    assert [future.result() for future in waiting] == ["m@1", "other@1", "m@1"]


def test_a_long_search_holds_up_nothing_else(server):
    held = server.hold("g", method="wachter")
    for fields in ({}, {"method": "sparse"}, {"method": "wachter", "deadline_ms": 2000}):
        assert server.ask(**fields).status_code == 200
    assert server.get("/nodes").status_code == 200
    assert not held.done()


def test_a_single_search_does_not_wait_for_all_of_a_long_batch(server, fakes):
    reached = fakes.gates["g"].reached
    nodes = ["hold:g", *map(str, range(20))]
    body = {"requests": [{"node_id": node, "method": "wachter"} for node in nodes]}
    batch = server.pool.submit(server.post, "/counterfactual/batch", json=body)
    assert reached.wait(PATIENCE)
    single = server.queue("long", server.ask, "single", method="wachter")
    server.release("g")
    assert single.result().status_code == 200
    assert [entry["result"]["node_id"] for entry in batch.result().json()["results"]] == nodes
    assert fakes.batches[:3] == [["hold:g"], ["single"], ["0"]]


def batch_of(server, *nodes, **fields):
    body = {"requests": [{"node_id": node, **fields} for node in nodes]}
    return [entry["result"] for entry in server.post("/counterfactual/batch", json=body).json()["results"]]


def test_batch_requests_share_their_lane_equally_and_hold_up_no_quick_request(server, fakes):
    for gate in "gh":
        server.pool.submit(batch_of, server, f"hold:{gate}", *"abcd")
        assert fakes.gates[gate].reached.wait(PATIENCE)
    long = server.queue("batch", batch_of, server, *range(256))
    server.queue("batch", batch_of, server, *"abcde")
    assert [lane_of(each) for each in (server.ask().json(), *batch_of(server, "few"))] == ["quick"] * 2
    server.release("g")
    assert [answer["node_id"] for answer in long.result()] == [*map(str, range(256))]
    assert [len(batch) for batch in fakes.batches] == [5, 5, 1, 1, 69, 128, 64]


def test_a_look_up_passes_a_slow_batch_by_and_is_not_batched_itself(server, fakes):
    for gate in "gh":
        server.pool.submit(batch_of, server, f"hold:{gate}", *"abcd")
        assert fakes.gates[gate].reached.wait(PATIENCE)
    before = server.queue("batch", batch_of, server, *"vwxyz")
    pages = [server.queue("batch", server.get, "/nodes", params={"q": q}) for q in "pq"]
    after = server.queue("batch", batch_of, server, *"klmno")
    server.release("g")
    assert [page.result().json()["nodes"][0]["title"] for page in pages] == ["p", "q"]
    assert [len(each.result()) for each in (before, after)] == [5, 5]
    assert fakes.batches[2:] == [[*"vwxyzklmno"]]


def test_heavy_items_run_together_unless_they_have_deadlines(server):
    assert {lane_of(each) for each in batch_of(server, *["heavy"] * 5)} == {"batch"}
    assert {lane_of(each) for each in batch_of(server, *["heavy"] * 5, deadline_ms=9000)} == {"short"}


def test_short_work_that_turns_out_long_is_passed_by_and_takes_one_thread_a_request(server, fakes):
    stuck = server.pool.submit(batch_of, server, "hold:g", "hold:g", "hold:g", method="sparse")
    assert fakes.gates["g"].reached.wait(PATIENCE)
    server.hold("h", method="sparse")
    assert lane_of(server.ask("next", method="sparse").json()) == "short"
    assert fakes.batches == [["hold:g"], ["hold:h"], ["next"]]
    server.release("g")
    assert len(stuck.result()) == 3


def test_refusals_are_at_once_until_they_flood_and_then_are_paced():
    refusals = Refusals()
    delays = [refusals.delay(100.0) for _ in range(5_000)]
    assert (max(delays[:399]), delays[799], delays[-1]) == (0, pytest.approx(1), 5)
    assert refusals.delay(106.0) == 0


def test_a_refusal_that_is_held_back_still_keeps_to_its_deadline(store, start, monkeypatch):
    publish(store, "m")
    server = start(queue_limit=1)
    monkeypatch.setattr(Refusals, "delay", lambda self, now: 10 * PATIENCE)
    server.hold("g")
    server.queue("quick", server.ask)
    refusal = server.ask(deadline_ms=30)
    problem(refusal, 503, "overloaded")
    assert float(refusal.headers["server-timing"].removeprefix("total;dur=")) > 25


def test_a_full_queue_refuses_at_once_and_recovers(store, start):
    publish(store, "m")
    server = start(queue_limit=2)
    accepted = [server.hold("g"), server.queue("quick", server.ask), server.queue("quick", server.ask)]
    assert "queue is full" in problem(server.ask(), 503, "overloaded")
    problem(server.post("/classify/batch", json={"requests": [{"node_id": "n"}]}), 503, "overloaded")
    assert [server.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert server.ask(method="sparse").status_code == 200
    server.release("g")
    assert [future.result().status_code for future in accepted] == [200] * 3
    assert server.ask().status_code == 200
    assert server.metric("dropped_total", lane="quick", reason="overloaded") == 2


def test_work_put_off_to_a_full_lane_is_refused(store, start):
    publish(store, "m")
    server = start(search_queue_limit=1)
    for gate in "ghij":
        server.hold(gate, method="sparse")
    server.queue("short", server.ask, method="sparse")
    problem(server.ask("hard"), 503, "overloaded")


def test_a_deadline_that_passes_in_the_queue_is_answered_while_the_lane_is_stuck(server, fakes):
    held = server.hold("g")
    assert "20 ms" in problem(server.ask("late", deadline_ms=20), 503, "deadline_expired")
    server.release("g")
    assert held.result().status_code == server.ask("next").status_code == 200
    assert fakes.batches == [["hold:g"], ["next"]]


def test_an_idle_server_never_blames_the_queue_for_a_short_deadline(server):
    assert server.ask(deadline_ms=1e-9).status_code == 200
    problem(server.ask(deadline_ms=1e-9, model="nope"), 404, "unknown_model")


@pytest.mark.parametrize(
    ("settings", "fields", "seconds"),
    [
        ({}, {}, 30),
        ({}, {"deadline_ms": 50_000}, 50),
        ({"deadline_ms": 10_000}, {}, 10),
        ({"whole_graph": True}, {}, 3600),
    ],
)
def test_the_model_is_told_the_deadline(store, start, settings, fields, seconds):
    publish(store, "m")
    assert seconds - 9 < seconds_left(start(**settings).ask("hard", **fields)) < seconds


def test_work_whose_client_has_gone_never_runs(server, fakes):
    server.hold("g")
    with server.send_raw(b'POST /classify HTTP/1.1\r\nContent-Length: 18\r\n\r\n{"node_id":"gone"}'):
        wait_until(lambda: server.metric("queue_depth", lane="quick") == 1)
    wait_until(lambda: server.metric("requests_total", route="/classify", status="499") == 1)
    server.release("g")
    assert server.ask("next").status_code == 200
    assert fakes.batches == [["hold:g"], ["next"]]


def test_one_failing_request_fails_nothing_else_in_its_batch(server):
    server.hold("g")
    good, crash, missing = (server.queue("quick", server.ask, node) for node in ("x", "crash", "missing"))
    server.release("g")
    assert good.result().json()["node_id"] == "x"
    problem(crash.result(), 500, "internal_error")
    problem(missing.result(), 404, "unknown_node")


def test_nothing_that_a_model_raises_ends_its_lane(server):
    problem(server.ask("exit"), 500, "internal_error")
    assert server.ask().status_code == 200


def test_a_batch_keeps_its_order_across_lanes_models_and_errors(server):
    items = [
        {"node_id": "x", "method": "wachter"},
        {"node_id": "hard"},
        {"node_id": "y", "wq": 2},
        {"node_id": "missing"},
        {"node_id": 7},
        {"node_id": "z", "model": "nope"},
        "text",
        {"node_id": "crash"},
    ]
    results = server.post("/counterfactual/batch", json={"requests": items}).json()["results"]
    assert all(len(entry) == 1 for entry in results)
    assert [
        entry["error"]["code"] if "error" in entry else entry["result"]["node_id"] for entry in results
    ] == [
        *("x", "hard", "invalid_request", "unknown_node", "7"),
        *("unknown_model", "invalid_request", "internal_error"),
    ]
    assert [lane_of(results[index]["result"]) for index in (0, 1, 4)] == ["long", "short", "batch"]


def test_timing_counts_the_wait_and_matches_the_header(server):
    held = server.hold("g")
    waiting = server.queue("quick", server.ask)
    problem(server.ask(deadline_ms=20), 503, "deadline_expired")  # So the other has waited that long.
    server.release("g")
    timing = waiting.result().json()["timing"]
    assert 15 < timing["queue_ms"] <= timing["total_ms"]
    header = waiting.result().headers["server-timing"]
    assert header.startswith("queue;dur={queue_ms:.3f}, compute;dur={compute_ms:.3f}, total".format(**timing))
    assert held.result().json()["timing"]["compute_ms"] > 15


def test_instant_work_is_done_on_the_loop_and_is_counted_as_the_quick_lane_s(server):
    response = server.ask("instant")
    assert response.json()["detail"].split()[1] == server.thread.name.split()[0]
    assert response.headers["server-timing"].startswith("queue;dur=")
    wait_until(lambda: server.metric("compute_seconds_count", lane="quick") == 1)
    assert lane_of(server.ask("instant-hard").json()) == "short"


def test_instant_work_that_needs_a_moment_more_does_not_wait_behind_searches(server):
    for gate in "ghij":
        server.hold(gate, method="sparse")
    assert lane_of(server.ask("instant-miss").json()) == "quick"


def test_instant_work_never_jumps_a_queue_nor_escapes_its_limit(store, start):
    publish(store, "m")
    server = start(queue_limit=1)
    server.hold("g")
    waiting = server.queue("quick", server.ask, "instant")
    problem(server.ask("instant"), 503, "overloaded")
    server.release("g")
    assert lane_of(waiting.result().json()) == "quick"


def test_of_instant_requests_that_arrive_together_only_the_first_skips_the_queue(server, fakes):
    async def together():
        served, scheduler = server.runtime.registry.default("node"), server.runtime.scheduler
        queries = (CounterfactualQuery(node_id=f"instant{i}") for i in range(4))
        await asyncio.gather(*(scheduler.answer(Caller("id", None, {}), served, query) for query in queries))

    server.on_loop(together())
    assert fakes.batches == [["instant0"], ["instant1", "instant2", "instant3"]]
