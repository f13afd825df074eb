"""Noticing that the GPU has failed for good, which only a new process mends."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

import torch

from counterflow.support.devices import device_fault
from service.logs import log

_SECONDS = 1.0
_FAILURES = 2
"""The failed probes in a row that count as a failure, so that a passing fault causes no restart."""


class DeviceWatch:
    """Probes the GPU each second. Requests cannot tell: they fail for any cause, and few use the GPU."""

    def __init__(self, device: torch.device) -> None:
        self.failed = False
        self._device = device

    async def watch(self) -> None:
        """Probe until the device has failed, or this is cancelled."""
        loop, thread, failures = asyncio.get_running_loop(), ThreadPoolExecutor(1, "device"), 0
        try:
            while failures < _FAILURES:
                await asyncio.sleep(_SECONDS)
                fault = await loop.run_in_executor(thread, device_fault, self._device)
                failures = failures + 1 if fault else 0
        finally:
            thread.shutdown(wait=False)
        self.failed = True
        log(logging.ERROR, f"The device {self._device} has failed: {fault}. Restart the server")
