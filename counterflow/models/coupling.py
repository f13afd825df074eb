"""The affine coupling block of Dinh, Sohl-Dickstein and Bengio, "Density Estimation Using Real NVP"."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class CouplingBlock(nn.Module):
    """An invertible map of rows, (N, W). Each half in turn is scaled and shifted by a subnet of the other.

    Args:
        subnet: Makes a module from the numbers of its inputs and outputs. It is called with a half and the
            context, and returns log-scales and then shifts.
        clamp: A layer scales by at most exp(±clamp).
    """

    def __init__(self, width: int, subnet: Callable[[int, int], nn.Module], clamp: float) -> None:
        super().__init__()
        self._widths, self._clamp = [width // 2, width - width // 2], clamp
        # A subnet's number is that of the half which it reads.
        self.subnet1 = subnet(self._widths[0], 2 * self._widths[1])
        self.subnet2 = subnet(self._widths[1], 2 * self._widths[0])

    def forward(self, x: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mapped rows, and log|det J|, (N,)."""
        halves, log_det = list(x.split(self._widths, 1)), x.new_zeros(len(x))
        for changed in (0, 1):
            log_scale, shift = self._affine(changed, halves, context)
            halves[changed], log_det = log_scale.exp() * halves[changed] + shift, log_det + log_scale.sum(1)
        return torch.cat(halves, 1), log_det

    def inverse(self, z: Tensor, context: Tensor) -> Tensor:
        halves = list(z.split(self._widths, 1))
        for changed in (1, 0):
            log_scale, shift = self._affine(changed, halves, context)
            halves[changed] = (halves[changed] - shift) * (-log_scale).exp()
        return torch.cat(halves, 1)

    def _affine(self, changed: int, halves: list[Tensor], context: Tensor) -> tuple[Tensor, Tensor]:
        output = (self.subnet2, self.subnet1)[changed](halves[1 - changed], context)
        raw, shift = output.split([self._widths[changed]] * 2, 1)
        return self._clamp * raw.tanh(), shift
