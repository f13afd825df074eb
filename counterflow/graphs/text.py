"""Cutting text into words, in one way for training, for drafts and for highlighting."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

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
_STOP_WORDS = ENGLISH_STOP_WORDS | {"github", "http", "https", "url", "www"}


def word_spans(text: str, stop_words: frozenset[str] | None = None) -> Iterator[tuple[str, int, int]]:
    """Each word in lower case, with its start and end in code points. Stop words and URLs are left out.

    Args:
        stop_words: In place of the default ones, as `folded` spells them.
    """
    ignored = _STOP_WORDS if stop_words is None else stop_words
    for match in _ADDRESS_OR_WORD.finditer(text):
        if match["word"] and (word := folded(match["word"])) not in ignored:
            yield word, match.start(), match.end()


def words(text: str, stop_words: frozenset[str] | None = None) -> list[str]:
    """The words of `word_spans`, as scikit-learn's vectorisers want them from an `analyzer`."""
    return [word for word, _, _ in word_spans(text, stop_words)]


def folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).lower()


def stop_words_of(reading: Mapping[str, Any] | None) -> frozenset[str] | None:
    """Those that a graph's `reading` names in place of the default ones."""
    named = (reading or {}).get("options", {}).get("stop_words")
    return None if named is None else frozenset(map(folded, named))
