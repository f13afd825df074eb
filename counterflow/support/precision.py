"""Keeping our own arithmetic in float32, in a program that has allowed PyTorch less."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import torch

_MATMUL: dict[str, Any] = {"cuda": torch.backends.cuda.matmul, "cpu": torch.backends.mkldnn.matmul}  # type: ignore[attr-defined]
_FULL = ("none", "ieee")

_lock = Lock()
_users = dict.fromkeys(_MATMUL, 0)
_callers_own: dict[str, str] = {}


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """No TF32, bfloat16 or autocast, each of which moves a margin by more than its tolerance.

    PyTorch keeps the first two for the whole process. So the caller's choice is set aside while any thread
    is in here, and is put back when the last one leaves.
    """
    kind, matmul = device.type, _MATMUL[device.type]
    with _lock:
        _users[kind] += 1
        if matmul.fp32_precision not in _FULL:
            _callers_own[kind], matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        with torch.autocast(kind, enabled=False):
            yield
    finally:
        with _lock:
            _users[kind] -= 1
            if not _users[kind] and (own := _callers_own.pop(kind, None)):
                # "none" inherits from the wider settings. If that was the caller's way, it stays so.
                matmul.fp32_precision = "none"
                if matmul.fp32_precision != own:
                    matmul.fp32_precision = own
