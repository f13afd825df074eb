"""Selection of a PyTorch device, and a test that it works."""

import warnings

import torch

from counterflow.errors import DeviceError, quote

_REMEDY = "Update the NVIDIA driver, or install a build of PyTorch that suits this driver and GPU"


def resolve_device(name: str | torch.device | None = None) -> torch.device:
    """Return the device called `name`, testing a GPU first. `None` and `auto` fall back to the CPU."""
    if name is None or name == "auto":
        try:
            return resolve_device("cuda" if torch.cuda.device_count() else "cpu")
        except DeviceError as error:
            warnings.warn(f"Using the CPU. {error}", RuntimeWarning, stacklevel=1)
            return torch.device("cpu")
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
    device = torch.device("cuda", index)
    if fault := device_fault(device):
        raise DeviceError(
            f"PyTorch {torch.__version__} cannot compute on {device}: {fault}. "
            f"{_REMEDY}, or use --device cpu."
        )
    return device


def device_fault(device: torch.device) -> str | None:
    """Run a small matrix product on `device`, and return why it fails, or None if it works.

    A GPU is counted even if its driver is too old, or PyTorch has no kernels for it. And after an error such
    as an illegal address, all further work in the process fails. Running out of memory is no fault.
    """
    try:
        ones = torch.ones(2, 2, device=device)
        total = (ones @ ones).sum().item()
    except torch.OutOfMemoryError:
        return None
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None if total == 8 else f"a sum that should be 8 is {total}"
