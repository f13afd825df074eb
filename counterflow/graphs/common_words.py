"""Common words: those that advice leaves alone, since any text needs them or they say nothing alone."""

import numpy as np
from scipy.sparse import csr_array

from counterflow.features import WORD_PREFIX, first_columns
from counterflow.graphs.graph import Graph

_COMMON, _COMMON_AMONG_FEW = 0.15, 0.5
"""The share of texts that hold a common word. It was chosen on ICLR's 2019 papers, for a model of 2018's."""
_FEW_WORDS = 1_000
_FEWEST_TEXTS = 30
_MOST_TEXTS = 20_000


def find_common_words(graph: Graph) -> tuple[str, ...]:
    """List the bare numbers, and the words that many texts hold, of whichever class.

    A word that one class's texts seldom hold tells subjects apart, however common it is in the others.
    """
    words = [feature.name for feature in graph.features if feature.word]
    spelt = [name.removeprefix(WORD_PREFIX) for name in words]
    # Tags, lists of ids and columns such as w0 and w1 are bags too, but of no prose.
    named = 2 * sum(map(str.isalpha, spelt)) > len(words)
    if not words or (graph.texts is None and not (named and len(words) >= _FEW_WORDS)):
        return ()
    numbers = np.array([not any(map(str.isalpha, name)) for name in spelt])
    texts, first = slice(None, None, 1 + graph.num_nodes // _MOST_TEXTS), first_columns(graph.features)
    holds, labels = csr_array(graph.x[texts][:, [first[name] for name in words]] > 0), graph.labels[texts]
    least = _COMMON if len(words) >= _FEW_WORDS else _COMMON_AMONG_FEW
    common = (holds.mean(0) >= least) & (len(labels) >= _FEWEST_TEXTS)
    for members in (labels == label for label in range(len(graph.classes))):
        if members.sum() >= _FEWEST_TEXTS:
            common &= holds[members].mean(0) >= least / 2
    return tuple(words[place] for place in np.flatnonzero(common | numbers))
