"""Free text as word features."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer

from counterflow.errors import InvalidDataError
from counterflow.features import Feature
from counterflow.graphs.text import folded, words
from training.sources.blocks import Block

VOCABULARY_SIZE = 2000


def bag_of_words(texts: Sequence[str], stop_words: Sequence[str] | None = None) -> Block:
    """Which of the most widespread words each text holds, (N, V), with the words in alphabetical order.

    The features are binary, so that adding a word to a text changes one feature, and by a known amount.
    """
    cut = partial(words, stop_words=None if stop_words is None else frozenset(map(folded, stop_words)))
    vectoriser = CountVectorizer(analyzer=cut, binary=True, max_features=VOCABULARY_SIZE, dtype=np.float32)
    try:
        x = csr_array(vectoriser.fit_transform(texts))
    except ValueError as error:
        raise InvalidDataError(
            "The text columns hold no words other than stop words and URLs. Name others with --text."
        ) from error
    x.sort_indices()
    return Block(tuple(Feature(word, "binary", word=True) for word in vectoriser.get_feature_names_out()), x)
