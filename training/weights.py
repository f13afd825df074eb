"""Loading a user's file of weights into the module that their factory builds."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch_geometric.nn import Linear

from counterflow.errors import OwnModelError, quote, summarise
from counterflow.support.tables.names import listed

_PICKLES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".bin")
# `torch.compile` puts this into the keys of whatever part it wraps.
_COMPILED = re.compile(r"(?<![^.])_orig_mod\.")


def with_weights(module: nn.Module, path: Path) -> nn.Module:
    """Load a safetensors file into `module`, and return it. Its tensors take the file's floating dtypes.

    A wrapper's prefix is dropped from the keys. Any keys beside that prefix are left out with a warning.

    Raises:
        OwnModelError: If the file is a pickle, cannot be read, or does not fit the module beyond doubt.
    """
    own = module.state_dict(keep_vars=True)
    state, others = _unwrapped(_read(path), own)
    _prepare(module, own, state)
    try:
        missing, unexpected = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise _misfit(summarise(error, 600)) from error
    # `save_model` writes one of the tensors that share memory.
    loaded = [own[key] for key in state if key in own]
    missing = [key for key in missing if not any(_covers(tensor, own[key]) for tensor in loaded)]
    faults = {"The file lacks": missing, "The module has no": unexpected}
    if missing or unexpected:
        raise _misfit(". ".join(f"{fault} {listed(keys)}" for fault, keys in faults.items() if keys))
    last = {id(own[key]): tensor for key, tensor in state.items() if key in own}
    for key in (key for key in state if key in own and last[id(own[key])] is not state[key]):
        if not torch.equal(last[id(own[key])], state[key]):
            raise _misfit(f"The module shares {quote(key)} with another tensor, which differs in the file")
    # A loss keeps vectors, but a matrix is likely a layer that the outputs went through.
    if layers := [key for key, tensor in others.items() if tensor.is_floating_point() and tensor.ndim > 1]:
        raise OwnModelError(
            f"The weights fit once a prefix is dropped, but {quote(path.name)} has further layers: "
            f"{listed(layers)}. Give a factory that builds the whole model, or save only this part."
        )
    if others:
        warnings.warn(
            f"{path.name} also holds {listed(list(others))}, which the module does not use.", stacklevel=2
        )
    return module


def _read(path: Path) -> dict[str, Tensor]:
    if path.suffix.lower() in _PICKLES:
        raise OwnModelError(f"{quote(path.name)} is a pickle, which is never loaded. {_conversion(path)}")
    if not path.is_file():
        raise OwnModelError(f"There is no file of weights {quote(str(path), 300)}.")
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise OwnModelError(
            f"{quote(path.name)} cannot be read as safetensors ({summarise(error)}). "
            f"A file from torch.save is a pickle. {_conversion(path)}"
        ) from error


def _conversion(path: Path) -> str:
    """Return advice that ends with two lines of Python, which convert a state dict or a checkpoint."""
    target = path.parent / f"{path.stem}{'-converted' * (path.suffix.lower() == '.safetensors')}.safetensors"
    return (
        "Where you trust it, convert it with these lines. If it holds objects that torch refuses, set "
        "weights_only=False.\n"
        "import torch, safetensors.torch as st; "
        f"c = torch.load(open({str(path)!r}, 'rb'), 'cpu', weights_only=True)\n"
        "st.save_file({k: v.contiguous().clone() for k, v in "
        f"c.get('state_dict', c.get('model_state_dict', c.get('model', c))).items()}}, {str(target)!r})"
    )


def _misfit(reason: str) -> OwnModelError:
    return OwnModelError(f"The weights do not fit what the factory builds. {reason}. Check the arguments.")


def _unwrapped(
    stored: Mapping[str, Tensor], own: Collection[str]
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the tensors under the prefix that fits most keys, by the module's own keys, and the others."""
    stored = {_COMPILED.sub("", key): tensor for key, tensor in stored.items()}
    keys = {_COMPILED.sub("", key): key for key in own}
    starts = ((key, dot.end()) for key in stored for dot in re.finditer(r"^|\.", key))
    fits = Counter(key[:at] for key, at in starts if key[at:] in keys)
    most = max(fits.values(), default=0)
    best = (
        [""] if fits[""] == len(stored) or not most else [prefix for prefix in fits if fits[prefix] == most]
    )
    if len(best) > 1 and most == len(keys):
        raise OwnModelError(
            f"The keys fit under several prefixes: {listed(sorted(best))}. Save the state dict of the one "
            "module that you mean."
        )
    prefix = best[0] if len(best) == 1 else ""
    inner = {key.removeprefix(prefix): tensor for key, tensor in stored.items() if key.startswith(prefix)}
    others = {key: tensor for key, tensor in stored.items() if not key.startswith(prefix)}
    return {keys.get(key, key): tensor for key, tensor in inner.items()}, others


def _prepare(module: nn.Module, own: Mapping[str, Tensor], state: Mapping[str, Tensor]) -> None:
    """Give the module's tensors the file's floating dtypes, and its lazy ones the file's shapes."""
    pairs = [(own[key], tensor) for key, tensor in state.items() if key in own]
    floats = [
        (mine, stored) for mine, stored in pairs if mine.is_floating_point() and stored.is_floating_point()
    ]
    dtypes = {stored.dtype for _, stored in floats}
    if len(dtypes) == 1 and any(mine.dtype not in dtypes for mine, _ in floats):
        # Buffers that are not saved followed the module's dtype too.
        floats += [(buffer, floats[0][1]) for buffer in module.buffers() if buffer.is_floating_point()]
    for mine, stored in floats:
        mine.data = mine.data.to(stored.dtype)
    # PyG's `Linear` shapes itself as it loads, and checks its width.
    linear = {id(layer.weight) for layer in module.modules() if isinstance(layer, Linear)}
    for mine, stored in pairs:
        if isinstance(mine, nn.UninitializedParameter | nn.UninitializedBuffer) and id(mine) not in linear:
            mine.materialize(stored.shape)


def _covers(loaded: Tensor, other: object) -> bool:
    """Test whether loading one tensor has filled all the memory of another."""
    if not isinstance(other, Tensor) or is_lazy(other):
        return False
    memory = loaded.untyped_storage()
    return memory.data_ptr() == other.untyped_storage().data_ptr() and loaded.nbytes == memory.nbytes()
