"""A load test's figures, as JSON and as a table."""

from datetime import datetime
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from counterflow.render.terminal import as_text
from service.loadtest.loops import Samples

_BUSY_CLIENT = 0.85
_TIMER_ERROR_MS = 1.5
_FEWEST_IN_A_BAND = 5


class Percentiles(BaseModel):
    p50: float
    p95: float
    p99: float
    max: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        p50, p95, p99, most = np.percentile(values, [50, 95, 99, 100]).round(3)
        return cls(p50=p50, p95=p95, p99=p99, max=most)


class Band(BaseModel):
    """The answers about subjects whose size is from `low` to `high`."""

    low: int
    high: int
    answers: int
    latency_ms: Percentiles


class Stage(BaseModel):
    """One run, at a `concurrency` or at a `rate`. Latency and throughput count only the 200s."""

    concurrency: int | None = None
    rate: float | None = None
    seconds: float
    answers: int
    throughput: float
    latency_ms: Percentiles | None
    compute_ms: float | None
    valid_share: float | None
    errors: dict[str, int]
    client_cpu: float
    by_size: list[Band]
    warnings: list[str]

    @property
    def load(self) -> str:
        if self.rate is not None:
            return f"{self.rate:,g}/s offered"
        return f"{self.concurrency} connection{'' if self.concurrency == 1 else 's'}"

    def row(self) -> list[str]:
        latency = self.latency_ms
        return [
            self.load,
            f"{self.throughput:,.0f}" if self.throughput >= 100 else f"{self.throughput:.1f}",
            *([f"{ms:,.2f}" for ms in (latency.p50, latency.p95, latency.p99)] if latency else ["-"] * 3),
            "-" if self.valid_share is None else f"{self.valid_share:.1%}",
            f"{sum(self.errors.values()):,}",
        ]


class Report(BaseModel):
    url: str
    started: datetime
    model: str
    synthetic: bool
    device: str
    method: str
    fields: dict[str, Any]
    drafts: bool = False
    subjects: int
    size: str
    stages: list[Stage]

    @property
    def title(self) -> str:
        model = self.model + " (synthetic data)" * self.synthetic
        return f"{self.method}{' of drafts' * self.drafts} on {model}, {self.device}"

    def __str__(self) -> str:
        heading = ["Load", "Answers/s", "p50 ms", "p95 ms", "p99 ms", "Valid", "Errors"]
        errors = [
            f"Errors at {stage.load}: " + ", ".join(f"{kind} ({n:,})" for kind, n in stage.errors.items())
            for stage in self.stages
            if stage.errors
        ]
        warnings = [f"Warning at {stage.load}: {text}" for stage in self.stages for text in stage.warnings]
        return as_text(self.title, [heading, *(stage.row() for stage in self.stages)], *errors, *warnings)


def summarise(
    samples: Samples, sizes: list[int], *, concurrency: int | None = None, rate: float | None = None
) -> Stage:
    """The figures of one run, in which request i asked about something of `sizes[i]`."""
    latencies = samples["latency_ms"]
    latency = Percentiles.of(latencies) if len(samples) else None
    client_cpu = samples.cpu_seconds / samples.seconds
    return Stage(
        concurrency=concurrency,
        rate=rate,
        seconds=round(samples.seconds, 3),
        answers=len(samples),
        throughput=round(len(samples) / samples.seconds, 2),
        latency_ms=latency,
        compute_ms=_if_known(np.median, samples["compute_ms"]),
        valid_share=_if_known(np.mean, samples["valid"]),
        errors=dict(samples.errors.most_common()),
        client_cpu=round(client_cpu, 3),
        by_size=_bands(np.array(sizes)[samples["request"].astype(int)], latencies),
        warnings=_warnings(samples, client_cpu, latency),
    )


def _if_known(statistic: Any, values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(statistic(known)) if len(known) else None


def _bands(sizes: np.ndarray, latencies: np.ndarray) -> list[Band]:
    """Sizes 0, 1, 2 to 3, 4 to 7 and so on, where there are enough answers for a median."""
    bits = np.frexp(sizes)[1]
    return [
        Band(
            low=sizes[mine].min(),
            high=sizes[mine].max(),
            answers=mine.sum(),
            latency_ms=Percentiles.of(latencies[mine]),
        )
        for mine in (bits == band for band in np.unique(bits))
        if mine.sum() >= _FEWEST_IN_A_BAND
    ]


def _warnings(samples: Samples, client_cpu: float, latency: Percentiles | None) -> list[str]:
    warnings = []
    lag = np.percentile(samples.lags_ms, 95) if samples.lags_ms else 0.0
    if client_cpu > _BUSY_CLIENT:
        warnings.append(
            f"this client used {client_cpu:.0%} of a core, so it is the bottleneck. Run several at once."
        )
    elif latency and lag > max(_TIMER_ERROR_MS, latency.p95 / 2):
        warnings.append(
            f"this client ran over {lag:.1f} ms late 5% of the time, which counts in the latency, "
            "so it is the bottleneck. Give it a core of its own."
        )
    if samples.errors["unsent"]:
        warnings.append(
            "some requests were still waiting for a connection when the time was up. "
            "Lower --rate, or raise --max-connections to press the server harder."
        )
    return warnings
