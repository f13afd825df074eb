"""Free text as word features."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow.compute as pc
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError
from counterflow.features import Feature
from counterflow.graphs.text import folded, words
from counterflow.support.tables.table import Table
from training.sources.blocks import Block, RawBlock

VOCABULARY_SIZE = 2000
_WORDS_IN_TEXT = 4


def is_free_text(table: Table, name: str) -> bool:
    """Whether a column's cells hold several words on average."""
    return (pc.mean(pc.count_substring_regex(table.filled(name), r"\S+")).as_py() or 0) >= _WORDS_IN_TEXT


def find_words(texts: Sequence[str], stop_words: Sequence[str] | None, most: int | None = None) -> RawBlock:
    """Mark the words that each text holds, in alphabetical order. `most` keeps the most widespread ones."""
    from sklearn.feature_extraction.text import CountVectorizer

    cut = partial(words, stop_words=None if stop_words is None else frozenset(map(folded, stop_words)))
    vectoriser = CountVectorizer(analyzer=cut, binary=True, max_features=most, dtype=np.float32)
    try:
        x = csr_array(vectoriser.fit_transform(texts))
    except ValueError:  # No text holds a word.
        return RawBlock([], csr_array((len(texts), 0)), str)
    x.sort_indices()
    return RawBlock(vectoriser.get_feature_names_out().tolist(), x, str)


def bag_of_words(texts: Sequence[str], stop_words: Sequence[str] | None = None) -> Block:
    """Make a feature of each of the most widespread words.

    The features are binary, so that adding a word to a text changes one feature, and by a known amount.
    """
    found = find_words(texts, stop_words, VOCABULARY_SIZE)
    if not found.names:
        raise InvalidDataError(
            "The text columns hold no words other than stop words and URLs. Name others with --text."
        )
    return Block(tuple(Feature(word, "binary", word=True) for word in found.names), found.x)
