"""Importing a user's factory, `call` and `transform` by name. A bundle holds those names, and never code."""

import json
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FunctionType
from typing import Any

import torch
from pydantic import JsonValue, TypeAdapter, ValidationError
from torch import nn

from counterflow.errors import USER_FAULTS, OwnModelError, quote, summarise

TRUSTED_VARIABLE = "COUNTERFLOW_TRUSTED_FACTORIES"
_TRANSFORMS = (
    "AddSelfLoops",
    "GCNNorm",
    "LocalDegreeProfile",
    "NormalizeFeatures",
    "ToSparseTensor",
    "ToUndirected",
)
_STOCK = (
    *(f"torch_geometric.nn.models:{name}" for name in ("GCN", "GraphSAGE", "GAT", "GIN")),
    *(f"torch_geometric.transforms:{name}" for name in _TRANSFORMS),
)
_LEFT_OUT = ContextVar("left_out", default=False)


class Absent(nn.Module):
    """Stands for a user's module or function that was not imported. Calling it is an error."""

    def __init__(self, /, **_: object) -> None:
        super().__init__()


@contextmanager
def without_users_code() -> Iterator[None]:
    """Import none of a user's code for the models opened here. They describe themselves, but cannot score."""
    token = _LEFT_OUT.set(True)
    try:
        yield
    finally:
        _LEFT_OUT.reset(token)


def untrusted(recipe: Mapping[str, Any]) -> list[str]:
    """List the names in a recipe that may not be imported."""
    listed = [name.strip() for name in os.environ.get(TRUSTED_VARIABLE, "").split(",")]
    names = filter(None, map(recipe.get, ("factory", "call", "transform", "possible")))
    return [name for name in names if name not in (*_STOCK, *listed)]


def check_trusted(recipe: Mapping[str, Any]) -> None:
    if names := untrusted(recipe):
        raise OwnModelError(
            f"The model needs code that is not trusted, and was not imported: "
            f"{', '.join(quote(name, 200) for name in names)}. If you trust it, list it in "
            f"{TRUSTED_VARIABLE}."
        )


def imported(role: str, name: str) -> Any:
    """Import `name`, written MODULE:CALLABLE. The caller checks trust."""
    if not all(name.partition(":")):
        raise OwnModelError(f"{quote(name)} is not a {role}'s name. Write MODULE:CALLABLE.")
    if _LEFT_OUT.get():
        return Absent
    searched = [] if name in _STOCK else [str(Path.cwd())]
    sys.path[:0] = searched
    try:
        return pkgutil.resolve_name(name)
    except USER_FAULTS as error:
        raise OwnModelError(
            f"The {role} {quote(name, 200)} cannot be imported: {summarise(error)}. "
            "Its module must be installed, or lie in the current folder."
        ) from error
    finally:
        for folder in searched:
            sys.path.remove(folder)


def imported_function(role: str, name: str | None) -> Any:
    """Import a `call` or a `transform`, if one is named. A class is made without arguments."""
    function = None if name is None else imported(role, name)
    try:
        return function() if isinstance(function, type) else function
    except USER_FAULTS as error:
        raise OwnModelError(
            f"The {role} {quote(name, 200)} cannot be made without arguments: {summarise(error)}. "
            "Name a function, or an instance of it."
        ) from error


def importable_name(role: str, given: Any) -> str:
    """Return the name by which another process can import a function or a class, or make such an object."""
    if not isinstance(name := given, str):
        named = given if isinstance(given, type | FunctionType) else type(given)
        name = f"{named.__module__}:{named.__qualname__}"
        package = f"{named.__module__.rpartition('.')[0]}:{named.__qualname__}"
        name = package if package in _STOCK else name
        if named is not given and not _is_default(given):
            raise OwnModelError(
                f"A bundle holds only the name of the {role}, and not what this {named.__name__} was made "
                "with. Make it at the top level of a file, such as my_models.py, and give "
                f"{role}='my_models:NAME'."
            )
    if name.startswith("__main__:") or "<" in name:
        raise OwnModelError(
            f"A server cannot import the {role} {quote(name, 200)}. Define it at the top level of a file, "
            f"such as my_models.py, and give {role}='my_models:NAME'."
        )
    return name


def _is_default(given: object) -> bool:
    """Test whether an object is what its class gives without arguments."""
    try:
        return repr(vars(type(given)())) == repr(vars(given))
    except USER_FAULTS:
        return False


def as_arguments(arguments: Any) -> dict[str, Any]:
    """Check that a factory's arguments can be stored as JSON. Tuples become lists."""
    try:
        return TypeAdapter(dict[str, JsonValue]).validate_json(json.dumps(arguments))
    except (TypeError, ValueError, ValidationError) as error:
        raise OwnModelError(
            f'The arguments must be a JSON object, such as {{"num_layers": 2}}, and not {quote(arguments)}.'
        ) from error


def build_module(factory: str, arguments: Mapping[str, Any]) -> nn.Module:
    """Import `factory`, written MODULE:CALLABLE, and call it with `arguments`."""
    make = imported("factory", factory)
    try:
        with torch.random.fork_rng(devices=[]):
            module = make(**arguments)
    except USER_FAULTS as error:
        raise OwnModelError(
            f"The factory {quote(factory, 200)} failed with the arguments {quote(dict(arguments), 200)}: "
            f"{summarise(error)}."
        ) from error
    if not isinstance(module, nn.Module):
        raise OwnModelError(
            f"The factory {quote(factory, 200)} returned a {type(module).__name__}, not a torch.nn.Module."
        )
    return module
