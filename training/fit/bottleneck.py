"""The information-bottleneck loss, and the noise and starting point that a flow is trained with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from counterflow.features import Feature
from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import UNLABELLED
from counterflow.models.base import Encoding
from counterflow.models.flow import Flow
from training.fit.dataset import Dataset, class_moments, membership

_DISCRETE_NOISE = 0.3
_WORD_NOISE = 0.72
"""More noise gives longer answers that more often convince another model. Chosen on validation nodes."""
_LEAST_NOISE = 0.05
_SMOOTHING = 0.02
_EMPTY_CLASS_DISTANCE = 6.0


def density_loss(encoding: Encoding, log_prior: Tensor, means: Tensor) -> Tensor:
    """Return the mean of -log p(x) over nodes and columns, up to a constant. It needs no labels."""
    # The logits are the mixture's exponents without -|z|²/2, and without the prior's normalisation.
    log_mixture = encoding.logits.logsumexp(-1) - log_prior.logsumexp(-1) - encoding.z.square().sum(-1) / 2
    return -(log_mixture + encoding.log_det).mean() / means.shape[1]


def class_loss(
    logits: Tensor, labels: Tensor, class_weights: Tensor, node_weights: Tensor | float = 1.0
) -> Tensor:
    """Cross-entropy over the labelled nodes, or 0 without any."""
    each = cross_entropy(
        logits, labels, ignore_index=UNLABELLED, reduction="none", label_smoothing=_SMOOTHING
    )
    weights = class_weights[labels] * (labels != UNLABELLED) * node_weights
    return (each * weights).sum() / weights.sum().clamp(min=1e-9)


@dataclass(frozen=True)
class Corruption:
    """A flow's training noise, by column, (W,): the Gaussian's scale, and 1 for a word that may drop."""

    noise: Tensor
    words: Tensor

    @classmethod
    def of(cls, features: Sequence[Feature], scales: Scales, data: Dataset) -> Self:
        noise, words = np.full((2, data.x.shape[1]), [[_DISCRETE_NOISE], [0.0]], dtype=np.float32)
        owners = (feature for feature in features for _ in range(feature.width))
        for column, (feature, scale) in enumerate(zip(owners, scales.scale.tolist(), strict=True)):
            if feature.word:
                noise[column], words[column] = _WORD_NOISE, 1
            elif feature.kind in ("count", "integer"):
                noise[column] = max(_DISCRETE_NOISE / max(scale, 1), _LEAST_NOISE)
            elif feature.kind in ("continuous", "weight"):
                noise[column] = _LEAST_NOISE
        return cls(data.tensor(noise), data.tensor(words))

    @cached_property
    def _has_words(self) -> bool:
        return bool(self.words.any())

    def noisy(self, x: Tensor) -> Tensor:
        return x.addcmul(torch.randn_like(x), self.noise)

    def thinned(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        """Drop out half the words in `x`, (B, W), or in several such matrices side by side."""
        if not self._has_words:
            return x
        # One random bit for each entry costs a tenth of what a random number does.
        bits = np.unpackbits(rng.integers(256, size=x.numel() // 8 + 1, dtype=np.uint8), count=x.numel())
        kept = torch.from_numpy(bits).to(x.device).view(len(x), -1, len(self.words)).float()
        return x * (1 - self.words).addcmul(kept, 2 * self.words).view_as(x)


@torch.no_grad()
def start_as_naive_bayes(flow: Flow, data: Dataset, corruption: Corruption) -> None:
    """Whiten each column within classes, and put the mixture at the class means."""
    weights = membership(data.labels, data.num_classes) if data.votes is None else data.votes
    counts, means, variances = class_moments(data.x, weights)
    within = data.tensor((counts @ variances / counts.sum()).astype(np.float32))
    flow.gain.copy_((within + corruption.noise.square()).rsqrt())
    flow.means.copy_(data.tensor(means) * flow.gain)
    # A class with no training node would otherwise lie at the origin, among the others, and be predicted.
    outside = flow.means.norm(dim=1).max() + _EMPTY_CLASS_DISTANCE
    flow.means[data.tensor(counts == 0)] = outside / len(flow.gain) ** 0.5
