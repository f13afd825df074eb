"""Full float32 precision for our own arithmetic, even where the calling program has lowered PyTorch's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import torch

_BACKENDS: Any = torch.backends
_MATMULS = _BACKENDS.cuda.matmul, _BACKENDS.mkldnn.matmul

_lock = Lock()
_users = 0
_restore: Callable[[], None] | None = None


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Disable TF32, bfloat16 and autocast, each of which moves a margin by more than its tolerance.

    PyTorch keeps the first two for the whole process. So the caller's choice is set aside while any thread
    is in here, and is put back when the last one leaves.
    """
    global _users, _restore
    with _lock:
        _users += 1
        if any(matmul.fp32_precision not in ("none", "ieee") for matmul in _MATMULS):
            _restore = _set_aside()
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users and _restore:
                _restore()
                _restore = None


def _set_aside() -> Callable[[], None]:
    """Set matmul precision to the highest, and return a function that restores the caller's settings.

    PyTorch has an older and a newer setting, and refuses to read either while they contradict.
    """
    newer = [matmul.fp32_precision for matmul in _MATMULS]
    for matmul in _MATMULS:
        matmul.fp32_precision = "ieee"
    older = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")

    def restore() -> None:
        torch.set_float32_matmul_precision(older)
        for matmul, own in zip(_MATMULS, newer, strict=True):
            # "none" inherits from the wider settings. Keep it if that gives the caller's value.
            matmul.fp32_precision = "none"
            if matmul.fp32_precision != own:
                matmul.fp32_precision = own

    return restore
