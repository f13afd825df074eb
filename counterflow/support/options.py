"""The options and the set-up that all commands share."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

DEMO = "papers"
"""The name under which `counterflow demo` publishes."""
DEFAULT_STORE = Path("model_store")

StoreOption = Annotated[Path, typer.Option(envvar="COUNTERFLOW_STORE", help="The folder of bundles.")]
DeviceOption = Annotated[
    str, typer.Option(envvar="COUNTERFLOW_DEVICE", help="auto, cpu, cuda or cuda:N. auto prefers CUDA.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]


def quieten_libraries() -> None:
    """Hide dependencies' warnings that no user can act on. Call this only in our own processes."""
    warnings.filterwarnings("ignore", r"`torch\.jit\.script` is ")  # PyTorch Geometric calls it on import.
    warnings.filterwarnings("ignore", "'C' was deprecated")  # Older scikit-learn lacks its successor.
