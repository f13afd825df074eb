"""The checks' results, and the machine that they ran on."""

import os
import platform
from collections.abc import Callable
from importlib.metadata import version
from time import monotonic
from typing import Any

import torch
from pydantic import BaseModel, computed_field

from counterflow.errors import CounterflowError
from counterflow.render.terminal import as_text

_LIBRARIES = ("counterflow", "torch", "numba", "numpy", "fastapi", "uvicorn")


class CheckError(CounterflowError):
    code = "failed_check"


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise CheckError(otherwise)


class Check(BaseModel):
    name: str
    ok: bool
    seconds: float
    detail: str
    figures: dict[str, float] = {}


class Report(BaseModel):
    device: str
    hardware: dict[str, Any] = {}
    versions: dict[str, str | None] = {}
    checks: list[Check] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def run(self, name: str, check: Callable[[dict[str, float]], str]) -> bool:
        """Run and record a check, which returns what it found or raises, and may fill in figures."""
        started, figures = monotonic(), dict[str, float]()
        try:
            ok, detail = True, check(figures)
        except Exception as error:
            ok, detail = False, str(error) if isinstance(error, CounterflowError) else repr(error)
        seconds = round(monotonic() - started, 1)
        self.checks.append(Check(name=name, ok=ok, seconds=seconds, detail=detail, figures=figures))
        return ok

    def __str__(self) -> str:
        failed = sum(not check.ok for check in self.checks)
        return as_text(
            f"Device: {self.device}",
            *(
                f"{title}: {_pairs(facts)}"
                for title, facts in (("Hardware", self.hardware), ("Versions", self.versions))
            ),
            *(
                f"{'ok    ' if c.ok else 'FAILED'} {c.name} ({c.seconds:g} s): {c.detail}"
                for c in self.checks
            ),
            f"{failed} of {len(self.checks)} checks failed."
            if failed
            else f"All {len(self.checks)} checks passed.",
        )


def versions() -> dict[str, str | None]:
    libraries = {library: version(library) for library in _LIBRARIES}
    return {"python": platform.python_version(), **libraries, "cuda": torch.version.cuda}


def hardware(device: torch.device) -> dict[str, Any]:
    facts = {
        "system": platform.platform(),
        "cores": os.cpu_count(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
    }
    if device.type != "cuda":
        return facts
    gpu = torch.cuda.get_device_properties(device)
    return facts | {
        "gpu": gpu.name,
        "compute_capability": f"{gpu.major}.{gpu.minor}",
        "gpu_memory_gib": round(gpu.total_memory / 2**30),
    }


def _pairs(facts: dict[str, Any]) -> str:
    return ", ".join(f"{name} {fact}" for name, fact in facts.items() if fact is not None)
