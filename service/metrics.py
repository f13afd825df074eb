"""Prometheus metrics. No label takes a value that a client chooses."""

from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_PREFIX = "counterflow"
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


class Metrics:
    """One app's metrics, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter = partial(Counter, namespace=_PREFIX, registry=self.registry)
        gauge = partial(Gauge, namespace=_PREFIX, registry=self.registry)
        histogram = partial(Histogram, namespace=_PREFIX, registry=self.registry, buckets=_SECONDS)
        requests = counter("requests", "HTTP requests.", ["route", "status"])
        request_seconds = histogram("request_seconds", "From arrival to the reply.", ["route"])
        queue_seconds = histogram("queue_seconds", "From arrival to the start of work.", ["lane"])
        compute_seconds = histogram("compute_seconds", "The work on one batch.", ["lane"])
        batch_size = histogram("batch_size", "Queries run together.", ["lane"], buckets=_SIZES)
        self.queue_depth = gauge("queue_depth", "Queries waiting.", ["lane"])
        self.dropped = counter("dropped", "Queries that never ran.", ["lane", "reason"])
        answers = counter("answers", "Counterfactual answers.", ["method", "status"])
        self.loaded = gauge("model_loaded", "1 for each resident version.", ["model", "version", "role"])
        self.refused = gauge(
            "model_refused", "1 for each name whose version cannot load, or is set aside.", ["model"]
        )
        self.loads = counter("model_loads", "Attempts to load a version.", ["outcome"])
        self.changes_waiting = gauge("changes_waiting", "Acknowledged changes that are not served yet.")
        self.restarts = counter("worker_restarts", "Search processes that died or hung, and were replaced.")
        # Finding a metric by its labels takes longer than updating it.
        self._requests, self._request_seconds = cache(requests.labels), cache(request_seconds.labels)
        self._answers, self._queue_seconds = cache(answers.labels), cache(queue_seconds.labels)
        self._compute_seconds, self._batch_size = cache(compute_seconds.labels), cache(batch_size.labels)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests(route, status).inc()
        self._request_seconds(route).observe(seconds)

    def count_answer(self, method: str, status: str) -> None:
        self._answers(method, status).inc()

    def count_batch(self, lane: str, waits: list[float], seconds: float) -> None:
        for waited in waits:
            self._queue_seconds(lane).observe(waited)
        self._compute_seconds(lane).observe(seconds)
        self._batch_size(lane).observe(len(waits))
