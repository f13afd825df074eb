"""`FirstLayer`, which spares a search most of the work of a user's first linear layer on a large graph."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode


class FirstLayer(TorchFunctionMode):
    """Keeps what linear layers make of one graph's features, in which only one row differs between passes.

    Within it, a linear layer that is applied to those very features computes that row alone, and so does its
    gradient. The module gets the full features all the same, so any other use of them works as ever.
    """

    def __init__(self) -> None:
        super().__init__()
        self._kept: dict[tuple[Tensor | None, ...], Tensor] = {}

    def on(self, x: Tensor, place: int, row: Tensor) -> Self:
        """Prepare for a pass on `x`, which holds `row`, (1, D), at `place`."""
        self._x, self._version, self._place, self._row = x, x._version, torch.tensor([place]), row.to(x.dtype)
        return self

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is not linear or kwargs or not self._applies(*args):
            return func(*args, **kwargs or {})
        x, *weights = args
        if (key := tuple(weights)) not in self._kept:
            self._kept[key] = linear(x, *weights).detach()
        return self._kept[key].index_copy(0, self._place, linear(self._row, *weights))

    def _applies(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> bool:
        """Test that these are the features as we gave them, and weights that are not made anew each pass."""
        ours = x is self._x and x.layout == torch.strided and x.dim() == weight.dim() == 2
        # A write through `x.data` or NumPy leaves the version as it was, but shows in the row.
        unchanged = ours and x._version == self._version and x[self._place].equal(self._row)
        return unchanged and all(isinstance(each, nn.Parameter | None) for each in (weight, bias))
