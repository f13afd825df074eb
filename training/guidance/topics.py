"""Fitting the topics by which added words are made to suit a text."""

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from counterflow.features import first_columns, has_vocabulary, mostly_words
from counterflow.graphs.graph import Graph
from counterflow.graphs.topics import RANK, Topics

_MOST_TEXTS = 20_000


def fit_topics(graph: Graph) -> Topics | None:
    """Fit topics by a truncated SVD, if named words and texts both clearly outnumber the topics."""
    first = first_columns(graph.features)
    columns = [first[feature.name] for feature in graph.features if feature.word]
    of_words = mostly_words(graph.features) and has_vocabulary(graph.features)
    if not of_words or min(len(columns), graph.num_nodes) < 2 * RANK:
        return None
    texts = np.sort(np.random.default_rng(0).permutation(graph.num_nodes)[:_MOST_TEXTS])
    holds = csr_array(graph.x[texts][:, columns] > 0).astype(np.float32)
    vectors, weights = np.zeros((graph.x.shape[1], RANK), np.float32), np.zeros(graph.x.shape[1], np.float32)
    weights[columns] = holds.sum(0).clip(min=1) ** -0.5
    vectors[columns] = randomized_svd(csr_array(holds * weights[columns]), RANK + 1, random_state=0)[2][1:].T
    return Topics(torch.from_numpy(vectors), torch.from_numpy(weights))
