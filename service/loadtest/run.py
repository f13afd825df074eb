"""A whole load test: draw the requests, try one, warm up, and run each stage."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import httpx

from counterflow.client import Client, ServiceError
from counterflow.client.transport import connect, exchange
from service.loadtest.connection import Target
from service.loadtest.loops import Load, closed_loop, open_loop
from service.loadtest.report import Report, summarise
from service.loadtest.workload import draw_workload

_WARM_UP_SHARE = 0.1


@dataclass(frozen=True)
class Plan:
    """The options of `counterflow loadtest`, which docs/how-to/load-test.md explains."""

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
    drafts: bool = False


def run(plan: Plan, announce: Callable[[str], None] = lambda _: None) -> Report:
    """Carry out `plan`, and call `announce` before each stage. Ctrl-C keeps the stages that have ended."""
    started = datetime.now(UTC)
    with Client(plan.url, timeout=plan.timeout) as client:
        workload = draw_workload(client, plan.model, plan.method, plan.fields, plan.seed, plan.drafts)
    bodies = workload.bodies()
    with connect(plan.url, None, plan.timeout) as http:
        _try_one(http, workload.path, bodies[0])
    target = Target(http.base_url, http.headers.get("Authorization"))
    load = Load(target, [target.request(workload.path, body) for body in bodies], plan.seconds, plan.timeout)
    closed_loop(replace(load, seconds=min(1.0, _WARM_UP_SHARE * plan.seconds)), 1)
    stages = []
    with suppress(KeyboardInterrupt):
        for connections in plan.concurrency:
            announce(f"Concurrency {connections}, for {plan.seconds:g} s")
            stages.append(summarise(closed_loop(load, connections), workload.sizes, concurrency=connections))
        for rate in plan.rates:
            announce(f"{rate:,g} requests a second, for {plan.seconds:g} s")
            stages.append(summarise(open_loop(load, rate, plan.max_connections), workload.sizes, rate=rate))
    return Report(
        url=str(http.base_url.copy_with(userinfo=b"")),
        started=started,
        **workload.card.model_dump(include={"model", "synthetic", "device"}),
        method=workload.method,
        fields=plan.fields,
        drafts=plan.drafts,
        subjects=len(bodies),
        size=workload.size_name,
        stages=stages,
    )


def _try_one(http: httpx.Client, path: str, body: bytes) -> None:
    """A request that is at fault ends the test with the server's reason. A busy server is tested anyway."""
    try:
        exchange(http, "POST", path, content=body)
    except ServiceError as error:
        if error.status < 500:
            raise
