"""Private copies of a user's module and functions, so that the originals are never called or altered."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from threading import get_ident
from types import CellType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from counterflow.errors import USER_FAULTS, OwnModelError, summarise


class _Detaching(TorchFunctionMode):
    """Lets `deepcopy` take the activations that a module has kept from its last call."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def private_copies(*things: Any) -> tuple[list[Any], list[nn.Module]]:
    """Copy modules and functions. Return the copies, and every layer in them, each ready for explaining."""
    memo: dict[int, Any] = {}
    try:
        # With gradients on, a scripted module's copy would stay tied to the original.
        with torch.no_grad(), _Detaching():
            copies = [_copied(thing, memo) for thing in things]
    except USER_FAULTS as error:
        raise OwnModelError(
            f"The model cannot be copied, and so not left as it is: {summarise(error)}. Remove what cannot "
            "be copied, or build a fresh module and load this one's state_dict into it."
        ) from error
    return copies, [for_explaining(each) for each in list(memo.values()) if isinstance(each, nn.Module)]


@contextmanager
def guarding_originals(copies: list[nn.Module]) -> Iterator[None]:
    """Stop this thread from calling any other layer that a call would alter, or whose cache hides edits."""
    ours, thread, hit = set(map(id, copies)), get_ident(), list[nn.Module]()

    def check(layer: nn.Module, _: object) -> None:
        keeps_state = vars(layer).get("cached") is True or (
            layer.training and any(True for _ in layer.buffers(False))
        )
        if keeps_state and id(layer) not in ours and get_ident() == thread:
            hit.append(layer)
            raise RuntimeError

    with register_module_forward_pre_hook(check):
        try:
            yield
        finally:
            if hit:
                raise OwnModelError(
                    f"The call reaches a {type(hit[0]).__name__} that could not be copied, and that is in "
                    "training mode or has cached=True. Pass all layers as the module, in a ModuleList or "
                    "ModuleDict."
                ) from None


def for_explaining(module: nn.Module) -> nn.Module:
    """Put a module in evaluation mode, and stop PyG's layers from caching, which would hide every edit."""
    for layer in module.modules():
        state = vars(layer)
        if state.get("cached") is True:
            state |= {"cached": False} | {name: None for name in state if name.startswith("_cached")}
    return module.eval()


def _copied(thing: Any, memo: dict[int, Any]) -> Any:
    """Copy as `deepcopy` does. A function is made anew, around copies of the modules that it names."""
    if not isinstance(thing, FunctionType):
        return deepcopy(thing, memo)

    def swapped(value: Any) -> Any:
        held = value.__self__ if inspect.ismethod(value) else value
        return deepcopy(value, memo) if isinstance(held, nn.Module) else value

    named = {name: swapped(value) for name, value in inspect.getclosurevars(thing).globals.items()}
    cells = tuple(CellType(swapped(cell.cell_contents)) for cell in thing.__closure__ or ())
    defaults = tuple(map(swapped, thing.__defaults__ or ()))
    made = FunctionType(thing.__code__, thing.__globals__ | named, thing.__name__, defaults, cells)
    made.__kwdefaults__, made.__dict__ = thing.__kwdefaults__, dict(vars(thing))
    return made
