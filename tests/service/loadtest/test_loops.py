"""The load generator against servers that misbehave on cue."""

import threading
from itertools import count

import httpx
import pytest

from service.loadtest.connection import Target
from service.loadtest.loops import Load, Samples, closed_loop, open_loop
from tests.peers import no_server, reply, scripted_server
from tests.service.fakes import PATIENCE, wait_until

CHUNKED = b'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\n{"va\r\na\r\nlid":true}\r\n0\r\n\r\n'


def load(url, seconds=0.05, patience=PATIENCE):
    target = Target(httpx.URL(url))
    return Load(target, [target.request("/ask", b"%d" % n) for n in range(3)], seconds, patience)


def test_a_closed_loop_keeps_its_connections_busy_at_once_and_counts_every_reply():
    together, seen = threading.Barrier(4), []

    def respond(request):
        seen.append(request.client_address)
        if len(seen) <= 4:
            together.wait(PATIENCE)
        return reply()

    with scripted_server(respond) as url:
        samples = closed_loop(load(url, 0.3), 4)
    assert (len(samples), len(set(seen)), samples.errors) == (len(seen), 4, {})


def test_an_open_loop_goes_on_sending_while_nothing_is_answered():
    together = threading.Barrier(5)

    def respond(_):
        together.wait(PATIENCE)
        return reply()

    with scripted_server(respond) as url:
        samples = open_loop(load(url), 100, 5)
    assert sorted(samples["due"]) == pytest.approx([0, 0.01, 0.02, 0.03, 0.04], abs=1e-6)
    assert sorted(samples["request"]) == [0, 0, 1, 1, 2]


def test_a_stall_counts_against_the_requests_that_it_held_up():
    samples = Samples()

    def respond(_):
        wait_until(lambda: len(samples.lags_ms) >= 4)  # Until the fourth is due, at 300 ms.
        return reply()

    with scripted_server(respond) as url:
        open_loop(load(url, 1.0), 10, 1, samples)
    assert all(samples["latency_ms"][:3] >= [299, 199, 99])


def test_a_server_that_hangs_cannot_hold_the_test_and_every_request_is_accounted_for():
    done = threading.Event()
    with scripted_server(lambda _: done.wait() and b"") as url:
        samples = open_loop(load(url, patience=0.01), 100, 2)
        done.set()
    assert (len(samples), samples.errors) == (0, {"timeout": 2, "unsent": 3})


@pytest.mark.parametrize(
    ("raw", "error"),
    [
        (reply(b'{"code": "overloaded"}', 503), "503 overloaded"),
        (reply(b"<h1>Bad Gateway</h1>", 502), "502 unexpected_reply"),
        (reply(b"<h1>Welcome</h1>"), "200 unexpected_reply"),
        (reply(b"{}", 200, "Connection: close")[:-1], "connection"),
        (b"SSH-2.0\r\n", "connection"),
        (b"", "connection"),
    ],
)
def test_a_failure_is_counted_by_kind_and_never_sent_again(raw, error):
    seen = count()
    with scripted_server(lambda _: (next(seen), raw)[1]) as url:
        samples = open_loop(load(url, 0.02), 100, 2)
    assert (len(samples), samples.errors, next(seen)) == (0, {error: 2}, 2)


@pytest.mark.parametrize("raw", [CHUNKED, reply(b'{"valid": true}', 200, "Connection: close")])
def test_a_proxys_ways_of_replying_are_no_errors(raw):
    with scripted_server(lambda _: raw) as url:
        samples = closed_loop(load(url, 0.1), 1)
    assert (set(samples["valid"]), samples.errors) == ({1}, {})


def test_a_server_that_is_down_is_not_hammered():
    with no_server() as url:
        samples = closed_loop(load(url, 0.1), 1)
    assert 1 <= samples.errors["connection"] <= 3


def test_a_request_keeps_the_addresss_path_and_carries_the_key():
    request = Target(httpx.URL("http://[::1]:81/api/"), "Bearer key").request("/classify", b"{}")
    assert request.split(b"\r\n") == [
        b"POST /api/classify HTTP/1.1",
        b"Host: [::1]:81",
        b"Content-Type: application/json",
        b"Authorization: Bearer key",
        b"Content-Length: 2",
        b"",
        b"{}",
    ]
