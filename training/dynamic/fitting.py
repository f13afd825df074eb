"""The training loops: the first snapshot with the oracle's labels, and later ones with the model's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from counterflow.dynamic.features import GraphBatch, Inputs
from counterflow.dynamic.graphs import Indices
from counterflow.dynamic.oracles import GcnClassifier
from counterflow.dynamic.queries import DEFAULT_K, DEFAULT_PULLING_FACTOR
from counterflow.dynamic.retrieval import Pool
from counterflow.dynamic.vgae import Assessment, GenerativeClassifier
from counterflow.support.precision import full_precision
from training.dynamic.options import Recipe

_BATCH = 32
_LEAST_PRIOR = 1e-4
CONFIDENT = 0.95


@dataclass(frozen=True)
class Examples:
    graphs: Sequence[Inputs]
    labels: Indices

    def take(self, rows: Indices) -> "Examples":
        return Examples([self.graphs[row] for row in rows], self.labels[rows])


def fit_classifier(examples: Examples, recipe: Recipe, device: torch.device) -> GenerativeClassifier:
    """Fit both autoencoders to the oracle's labels of the first snapshot."""
    torch.manual_seed(recipe.seed)
    classifier = GenerativeClassifier().to(device)
    classifier.standardiser.fit(GraphBatch.of(examples.graphs, device))
    _fit_autoencoders(classifier, [examples], recipe, recipe.steps, recipe.learning_rate)
    return classifier


def update_classifier(
    classifier: GenerativeClassifier,
    graphs: Sequence[Inputs],
    seen: Assessment,
    replay: Examples,
    recipe: Recipe,
    pulling_factor: float,
) -> int:
    """Train in place on new graphs, labelled by how the model has `seen` them. Returns how many it used."""
    torch.manual_seed(recipe.seed)
    improved = recipe.mode == "improved"
    rows, labels = confident_labels(seen) if improved else published_labels(seen, pulling_factor)
    if len(rows):
        examples = Examples([graphs[row] for row in rows], labels)
        sources = [examples, replay] if improved else [examples]
        _fit_autoencoders(classifier, sources, recipe, recipe.update_steps, recipe.learning_rate / 3)
    return len(set(rows))


def fit_gcn(examples: Examples, recipe: Recipe, device: torch.device) -> GcnClassifier:
    """Fit the GCN oracle to the data's own labels."""
    torch.manual_seed(recipe.seed)
    gcn = GcnClassifier().to(device)
    gcn.standardiser.fit(GraphBatch.of(examples.graphs, device))
    _descend(
        gcn, lambda graphs, y: cross_entropy(gcn(graphs), y), [examples], recipe.steps, recipe.learning_rate
    )
    return gcn


def _fit_autoencoders(
    classifier: GenerativeClassifier, sources: list[Examples], recipe: Recipe, steps: int, rate: float
) -> None:
    share = np.mean([source.labels.mean() for source in sources]).clip(_LEAST_PRIOR, 1 - _LEAST_PRIOR)
    classifier.log_prior.copy_(torch.tensor([1 - share, share]).log())

    def loss(graphs: GraphBatch, y: Tensor) -> Tensor:
        losses, _ = classifier(graphs, sample=True)
        negative_elbo = losses.gather(1, y[:, None]).mean()
        if recipe.mode == "faithful":
            return negative_elbo
        return negative_elbo + recipe.contrast * cross_entropy(classifier.log_prior - losses, y)

    _descend(classifier, loss, sources, steps, rate)


def _descend(
    network: nn.Module,
    loss: Callable[[GraphBatch, Tensor], Tensor],
    sources: list[Examples],
    steps: int,
    rate: float,
) -> None:
    """Train with Adam and a cosine decay, on batches drawn in equal parts from `sources`."""
    device = next(network.parameters()).device
    optimiser = torch.optim.Adam(network.parameters(), lr=rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for _ in range(steps):
        parts = [
            source.take(torch.randperm(len(source.labels))[: _BATCH // len(sources)].numpy())
            for source in sources
        ]
        graphs = GraphBatch.of([graph for part in parts for graph in part.graphs], device)
        labels = torch.from_numpy(np.concatenate([part.labels for part in parts])).to(device)
        optimiser.zero_grad()
        with full_precision(device):
            loss(graphs, labels).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        schedule.step()


def published_labels(
    snapshot: Assessment, pulling_factor: float = DEFAULT_PULLING_FACTOR
) -> tuple[Indices, Indices]:
    """Each graph under its predicted class, and its k candidates under the other, unchecked.

    Returns:
        Rows of the snapshot, with repeats, and the class that each trains.
    """
    pool = Pool(snapshot, np.zeros(len(snapshot.scores), dtype=np.int64))
    rows, labels = [], []
    for row, predicted in enumerate(snapshot.classes.tolist()):
        distances = pool.distances(snapshot.latents[row], 1 - predicted, pulling_factor)
        ranking = pool.nearest(distances, time=0)
        candidates = ranking[ranking != row][:DEFAULT_K].tolist()
        rows += [row, *candidates]
        labels += [predicted] + [1 - predicted] * len(candidates)
    return np.array(rows), np.array(labels)


def confident_labels(snapshot: Assessment) -> tuple[Indices, Indices]:
    """The rows whose class the model is sure of, and those classes."""
    rows = np.flatnonzero(snapshot.probabilities.max(axis=1) >= CONFIDENT)
    return rows, snapshot.classes[rows]
