import json

import pytest

from service.loadtest.loops import Samples
from service.loadtest.report import summarise


def hundred_answers(cpu_seconds=0.1, lag_ms=0.1):
    """Answer n takes n ms. The first quarter are about subject 0 and not valid, the rest about subject 1."""
    samples = Samples()
    for n in range(1, 101):
        body = json.dumps({"valid": n > 25, "timing": {"compute_ms": 0.5}}).encode()
        samples.add(int(n > 25), 0, n / 1000, 200, body)
    samples.seconds, samples.cpu_seconds = 2, cpu_seconds
    samples.lags_ms.append(lag_ms)
    return samples


def test_the_figures_count_only_answers():
    samples = hundred_answers()
    samples.add(0, 0, 9.0, 503, b'{"code": "overloaded"}')
    stage = summarise(samples, [1, 1], concurrency=2)
    assert dict(stage.latency_ms) == {"p50": 50.5, "p95": 95.05, "p99": 99.01, "max": 100}
    assert (stage.throughput, stage.valid_share, stage.compute_ms) == (50, 0.75, 0.5)
    assert (stage.errors, stage.warnings) == ({"503 overloaded": 1}, [])


def test_latency_is_broken_down_by_size():
    bands = summarise(hundred_answers(), [0, 300], concurrency=1).by_size
    assert [(band.low, band.answers, band.latency_ms.p50) for band in bands] == [(0, 25, 13), (300, 75, 63)]


@pytest.mark.parametrize(
    ("client", "words"), [({"cpu_seconds": 1.9}, "95% of a core"), ({"lag_ms": 60}, "60.0 ms late")]
)
def test_a_client_that_is_the_bottleneck_says_so(client, words):
    (warning,) = summarise(hundred_answers(**client), [1, 1], rate=50).warnings
    assert words in warning


def test_a_stage_without_answers_has_no_latency():
    samples = Samples()
    samples.seconds, samples.errors["unsent"] = 1, 7
    stage = summarise(samples, [1], rate=7)
    assert stage.row() == ["7/s offered", "0.0", "-", "-", "-", "-", "7"]
    assert "--max-connections" in stage.warnings[0]
