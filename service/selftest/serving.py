"""The checks on a real server. It runs in this process, so that the device's memory can be read."""

import gc
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from typing import Any
from weakref import WeakSet

import httpx
import torch
from prometheus_client import REGISTRY

from counterflow.answers import Explanation, what_if_of
from counterflow.client import Client
from counterflow.queries import CounterfactualQuery
from counterflow.store import Bundle, Contents, Store
from service.app import create_app
from service.models import Model, load_model
from service.selftest.answers import alike
from service.selftest.report import require
from service.server import server_for
from service.settings import Settings

RELOADS = 12

_PATIENCE = 60
_BATCH = 8
"""A batch that is large enough to run on a GPU."""
_SETTLING_RELOADS = 2
"""Each thread's first use of a library takes memory for good, so growth is counted after these."""
_MOST_GROWTH_MB = {"cuda": 40, "cpu": 150}

_alive: WeakSet[Model] = WeakSet()


def _tracked(bundle: Bundle, device: torch.device) -> Model:
    _alive.add(model := load_model(bundle, device))
    return model


class Serving:
    """Checks a server whose `models` are published into an empty `store`, and again for each reload."""

    def __init__(self, store: Store, models: Mapping[str, Contents], device: torch.device) -> None:
        self._store = store
        self._models = models
        self._device = device
        self._expected: dict[str, list[Explanation]] = {}
        self._memory: list[float] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        self._publish()
        # Built without reading the environment, where an operator's own settings may be.
        settings = Settings.model_construct(
            store=self._store.root, device=str(self._device), poll_seconds=0.1
        )
        threads = torch.get_num_threads()
        torch.set_num_threads(settings.threads)
        server = server_for(create_app(settings, _tracked), drain_seconds=5)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
            thread.start()
            try:
                with Client(self._url, timeout=_PATIENCE) as self._client:
                    yield
            finally:
                server.should_exit = True
                thread.join(_PATIENCE)
                torch.set_num_threads(threads)

    def serve(self, figures: dict[str, float]) -> str:
        _wait_until(self._is_ready, "The server did not become ready.")
        for name in self._models:
            answers = self._expected[name] = self._ask(name)
            lone, search = (self._client.counterfactual("0", model=name, method=m) for m in (None, "sparse"))
            require(alike(lone, answers[0]), f"{name}: a lone answer differs from the same in a batch.")
            replayed: list[Any] = self._client.classify_batch(
                what_if_of(each, model=name) for each in [*answers, search]
            )
            for answer, again in zip([*answers, search], replayed, strict=True):
                holds = answer.valid and again.predicted_class == answer.target_class
                require(
                    holds, f"{name}: the answer for node {answer.node_id} does not hold when posted back."
                )
        return f"{len(self._models) * (_BATCH + 1)} answers over loopback held when posted back."

    def reload(self, figures: dict[str, float]) -> str:
        ended = threading.Event()

        def keep_asking(name: str) -> int:
            asked, give_up = 0, monotonic() + 2 * _PATIENCE
            while not ended.wait(0.2) and monotonic() < give_up:
                pairs = zip(self._ask(name), self._expected[name], strict=True)
                require(all(alike(*pair) for pair in pairs), f"{name}'s answers changed during a reload.")
                asked += _BATCH
            return asked

        with ThreadPoolExecutor(len(self._models)) as pool:
            askers = [pool.submit(keep_asking, name) for name in self._models]
            try:
                for done in range(1, RELOADS + 1):
                    self._publish()
                    _wait_until(self._serves_newest, f"Reload {done} did not end.")
                    if done in (_SETTLING_RELOADS, RELOADS):
                        self._memory.append(self._settled_memory())
            finally:
                ended.set()
            figures["answers"] = sum(asker.result() for asker in askers)
        require(figures["answers"], "No request was answered during the reloads.")
        right = f"All {figures['answers']:,} answers meanwhile were right."
        return f"{len(self._models)} models, {RELOADS} times each. {right}"

    def memory(self, figures: dict[str, float]) -> str:
        figures["growth_mb"] = growth = round(self._memory[1] - self._memory[0])
        reloads = RELOADS - _SETTLING_RELOADS
        found = f"Memory on {self._device} grew by {growth} MB over the last {reloads} reloads."
        require(growth <= _MOST_GROWTH_MB[self._device.type], found)
        return found

    def _settled_memory(self) -> float:
        """Measure memory in MB once the old versions have gone. The least reading omits live requests."""

        def only_current() -> bool:
            gc.collect()
            return len(_alive) == len(self._models)

        _wait_until(only_current, "An old version stays in memory.")
        readings = []
        for _ in range(10):
            sleep(0.02)
            on_gpu = self._device.type == "cuda"
            resident = REGISTRY.get_sample_value("process_resident_memory_bytes") or 0
            readings.append(torch.cuda.memory_allocated(self._device) if on_gpu else resident)
        return min(readings) / 1e6

    def _publish(self) -> None:
        self._newest = sorted(str(self._store.publish(name, each)) for name, each in self._models.items())

    def _ask(self, name: str) -> list[Explanation]:
        answers: list[Any] = self._client.counterfactual_batch(
            CounterfactualQuery(node_id=str(node), model=name) for node in range(_BATCH)
        )
        for answer in answers:
            require(isinstance(answer, Explanation), f"A request to {name} failed: {answer}")
        return answers

    def _is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self._url}/readyz", trust_env=False).is_success
        return False

    def _serves_newest(self) -> bool:
        return sorted(self._client.classify("0", model=name).model for name in self._models) == self._newest


def _wait_until(condition: Callable[[], bool], otherwise: str) -> None:
    give_up = monotonic() + _PATIENCE
    while not condition():
        require(monotonic() < give_up, otherwise)
        sleep(0.1)
