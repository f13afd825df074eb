"""How the model labels a new snapshot for itself, since the oracle is not asked after the first."""

import numpy as np

from counterflow.dynamic.graphs import Indices
from counterflow.dynamic.queries import DEFAULT_K, DEFAULT_PULLING_FACTOR
from counterflow.dynamic.retrieval import Pool
from counterflow.dynamic.vgae import Assessment

CONFIDENT = 0.95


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
