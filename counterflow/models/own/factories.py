"""Construction of a user's module from its factory's name. A bundle holds that name, and never code."""

import os
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from counterflow.errors import OwnModelError, quote, summarise

TRUSTED_VARIABLE = "COUNTERFLOW_TRUSTED_FACTORIES"
_STOCK = tuple(f"torch_geometric.nn.models:{name}" for name in ("GCN", "GraphSAGE", "GAT", "GIN"))


def is_trusted(factory: str) -> bool:
    listed = [name.strip() for name in os.environ.get(TRUSTED_VARIABLE, "").split(",")]
    return factory in (*_STOCK, *filter(None, listed))


def check_trusted(factory: str) -> None:
    if not is_trusted(factory):
        raise OwnModelError(
            f"The model is built by {quote(factory, 200)}, which is not trusted, and was not imported. "
            f"If you trust that code, list it in {TRUSTED_VARIABLE}."
        )


def build_module(factory: str, arguments: Mapping[str, Any]) -> nn.Module:
    """Import `factory`, written MODULE:CALLABLE, and call it with `arguments`. The caller checks trust."""
    if not all(factory.partition(":")):
        raise OwnModelError(f"{quote(factory)} is not a factory's name. Write MODULE:CALLABLE.")
    searched = [] if factory in _STOCK else [str(Path.cwd())]
    sys.path[:0] = searched
    try:
        make = pkgutil.resolve_name(factory)
    except (Exception, SystemExit) as error:
        raise OwnModelError(
            f"The factory {quote(factory, 200)} cannot be imported: {summarise(error)}. "
            "Its module must be installed, or lie in the current folder."
        ) from error
    finally:
        for folder in searched:
            sys.path.remove(folder)
    try:
        with torch.random.fork_rng(devices=[]):
            module = make(**arguments)
    except Exception as error:
        raise OwnModelError(
            f"The factory {quote(factory, 200)} failed with the arguments {quote(dict(arguments), 200)}: "
            f"{summarise(error)}."
        ) from error
    if not isinstance(module, nn.Module):
        raise OwnModelError(
            f"The factory {quote(factory, 200)} returned a {type(module).__name__}, not a torch.nn.Module."
        )
    return module
