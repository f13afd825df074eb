"""Common words: those that advice leaves alone, since any text needs them or they say nothing alone."""

import numpy as np
from scipy.sparse import csr_array

from counterflow.features import WORD_PREFIX, first_columns, has_vocabulary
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
    numbers = np.array([not any(map(str.isalpha, name.removeprefix(WORD_PREFIX))) for name in words])
    # Tags and lists of ids are bags too, but of no prose.
    prose = graph.texts is not None or (len(words) >= _FEW_WORDS and has_vocabulary(graph.features))
    if not prose or 2 * numbers.sum() >= len(words):
        return ()
    texts, first = slice(None, None, 1 + graph.num_nodes // _MOST_TEXTS), first_columns(graph.features)
    holds, labels = csr_array(graph.x[texts][:, [first[name] for name in words]] > 0), graph.labels[texts]
    least = _COMMON if len(words) >= _FEW_WORDS else _COMMON_AMONG_FEW
    common = (holds.mean(0) >= least) & (len(labels) >= _FEWEST_TEXTS)
    for members in (labels == label for label in range(len(graph.classes))):
        if members.sum() >= _FEWEST_TEXTS:
            common &= holds[members].mean(0) >= least / 2
    return tuple(words[place] for place in np.flatnonzero(common | numbers))
