"""deploy/nginx.conf, before two servers."""

import json
import os
import shutil
import socket

import httpx
import pytest

from benchmarks.resilience_rig import nginx_before
from tests.service.fakes import PATIENCE, publish

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or shutil.which("nginx") or shutil.which("/usr/sbin/nginx")),
    reason="needs nginx",
)


@pytest.fixture
def replicas(store, start):
    publish(store, "m")
    return start(), start()


@pytest.fixture
def proxy(replicas):
    with nginx_before(["http://{}:{}".format(*replica.address) for replica in replicas]) as url:
        yield httpx.URL(url)


def test_the_proxy_s_own_errors_are_problems(proxy):
    for start, headers, status in [
        (b"GET /% HTTP/1.1", b"", 400),
        (b"GET / HTTP/1.1", b"X: %b\r\n" % (b"x" * 9000), 400),
        (b"POST / HTTP/1.1", b"Transfer-Encoding: gzip\r\n", 400),
        (b"TRACE / HTTP/1.1", b"", 400),
        (b"GET /.problem/too-large HTTP/1.1", b"", 404),
        (b"POST / HTTP/1.1", b"Content-Length: 2000000\r\n", 413),
        (b"GET /nodes?q=%b HTTP/1.1" % (b"x" * 9000), b"", 414),
    ]:
        with socket.create_connection((proxy.host, proxy.port), PATIENCE) as connection:
            connection.sendall(b"%b\r\nHost: a\r\nConnection: close\r\n%b\r\n" % (start, headers))
            head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 %d" % status)
        assert b"application/problem+json" in head
        assert json.loads(body)["status"] == status


def test_metrics_come_from_one_replica_and_answers_from_all(proxy, replicas):
    for _ in range(6):
        for path in ("/metrics", "/models"):
            httpx.get(proxy.join(path), trust_env=False, verify=False).raise_for_status()

    def counts(route):
        return sorted(each.metric("requests_total", route=route, status="200") or 0 for each in replicas)

    assert counts("/metrics") == [0, 6]
    assert counts("/models")[0] > 0
