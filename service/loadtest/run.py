"""A whole load test: draw the requests, try one, warm up, and run each stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import httpx

from counterflow.client import Client, ServiceError
from counterflow.client.transport import authorization, exchange, server_url
from service.loadtest.connection import Target
from service.loadtest.loops import Load, closed_loop, open_loop
from service.loadtest.report import Report, summarise
from service.loadtest.workload import draw_workload

_WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class Plan:
    """The options of `counterflow loadtest`, which docs/load-testing.md explains."""

    url: str
    concurrency: Sequence[int] = ()
    rates: Sequence[float] = ()
    model: str | None = None
    method: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    seconds: float = 5.0
    timeout: float = 35.0
    max_connections: int = 1_000
    seed: int = 0


def run(plan: Plan, announce: Callable[[str], None] = lambda _: None) -> Report:
    """Carry out `plan`, and call `announce` before each stage."""
    url, headers, started = server_url(plan.url), authorization(None), datetime.now(UTC)
    with Client(plan.url, timeout=plan.timeout) as client:
        workload = draw_workload(client, plan.model, plan.method, plan.fields, plan.seed)
    bodies, target = workload.bodies(), Target(url, headers)
    with httpx.Client(base_url=url, headers=headers, timeout=plan.timeout) as http:
        _try_one(http, workload.path, bodies[0])
    load = Load(target, [target.request(workload.path, body) for body in bodies], plan.seconds, plan.timeout)
    closed_loop(replace(load, seconds=min(1.0, _WARM_UP_SHARE * plan.seconds)), 1)
    stages = []
    for connections in plan.concurrency:
        announce(f"Concurrency {connections}, for {plan.seconds:g} s")
        stages.append(summarise(closed_loop(load, connections), workload.sizes, concurrency=connections))
    for rate in plan.rates:
        announce(f"{rate:,g} requests a second, for {plan.seconds:g} s")
        stages.append(summarise(open_loop(load, rate, plan.max_connections), workload.sizes, rate=rate))
    return Report(
        url=str(url.copy_with(userinfo=b"")),
        started=started,
        **workload.card.model_dump(include={"model", "synthetic", "device"}),
        method=workload.method,
        fields=plan.fields,
        subjects=len(bodies),
        size=workload.size_name,
        stages=stages,
    )


def _try_one(http: httpx.Client, path: str, body: bytes) -> None:
    """A request that is at fault ends the test with the server's reason. A busy server is tested anyway."""
    try:
        exchange(http, "POST", path, content=body, headers={"Content-Type": "application/json"})
    except ServiceError as error:
        if error.status < 500:
            raise
