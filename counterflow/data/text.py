"""Cutting text into words, in one way for training, for drafts and for highlighting."""

import re
import unicodedata
from collections.abc import Iterator

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

# `\w` lacks accents and the vowel signs of scripts such as Devanagari, and would cut words at them.
_MARKS = "".join(char for char in map(chr, range(0x300, 0x309B)) if unicodedata.category(char)[0] == "M")
# Addresses match first, so that none of their parts is taken for a word.
_ADDRESS_OR_WORD = re.compile(
    r"(?:https?|ftp)://\S+|www\.\S+"
    r"|(?<![\w.-])[\w.-]{1,200}\.(?:com|org|net|edu|io|ai|ly|gl)\b(?:/\S*)?"
    rf"|(?P<word>\w[\w{_MARKS}]+)",
    re.IGNORECASE,
)
# Traces of a link say that a paper was revised after its decision, not what it is about.
_IGNORED = ENGLISH_STOP_WORDS | {"github", "http", "https", "url", "www"}


def word_spans(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word in lower case, with its start and end in code points. Stop words and URLs are left out."""
    for match in _ADDRESS_OR_WORD.finditer(text):
        if match["word"] and (word := unicodedata.normalize("NFKC", match["word"]).lower()) not in _IGNORED:
            yield word, match.start(), match.end()


def words(text: str) -> list[str]:
    """The words of `word_spans`, as scikit-learn's vectorisers want them from an `analyzer`."""
    return [word for word, _, _ in word_spans(text)]
