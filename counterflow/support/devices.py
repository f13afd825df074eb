"""Choosing where tensors live."""

import torch

from counterflow.errors import DeviceError, quote


def resolve_device(name: str | torch.device | None = None) -> torch.device:
    """The device called `name`. `None` and `auto` mean CUDA where there is one, else the CPU."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (number == "" or number.isdecimal()):
        raise DeviceError(f"{quote(name)} is not a device. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    if kind == "cpu":
        return torch.device("cpu")
    index, count = int(number or 0), torch.cuda.device_count()
    if index >= count:
        raise DeviceError(
            f"Device {quote(name)} was asked for, but PyTorch {torch.__version__} finds {count} CUDA "
            "devices. Use --device cpu, or install a CUDA build of PyTorch on a machine with a GPU."
        )
    return torch.device("cuda", index)
