"""The tokeniser that training, drafts and highlighting share."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from importlib.metadata import distribution
from runpy import run_path
from typing import Any

# `\w` lacks accents and the vowel signs of scripts such as Devanagari, and would cut words at them.
_MARKS = "".join(char for char in map(chr, range(0x300, 0x309B)) if unicodedata.category(char)[0] == "M")
# Addresses match first, so that none of their parts is taken for a word.
_ADDRESS_OR_WORD = re.compile(
    r"(?:https?|ftp)://\S+|www\.\S+"
    r"|(?<![\w.-])[\w.-]{1,200}\.(?:com|org|net|edu|io|ai|ly|gl)\b(?:/\S*)?"
    rf"|(?P<word>\w[\w{_MARKS}]+)",
    re.IGNORECASE,
)
# scikit-learn's list, read by itself: importing that library would cost each process a second and 100 MB.
_ENGLISH = distribution("scikit-learn").locate_file("sklearn/feature_extraction/_stop_words.py")
# Remnants of a URL say that a paper was revised after its decision, not what it is about.
_STOP_WORDS = run_path(str(_ENGLISH))["ENGLISH_STOP_WORDS"] | {"github", "http", "https", "url", "www"}


def word_spans(text: str, stop_words: frozenset[str] | None = None) -> Iterator[tuple[str, int, int]]:
    """Yield each word in lower case, with its start and end in code points, skipping stop words and URLs.

    `stop_words` replaces the default list, and must be normalised by `folded`.
    """
    ignored = _STOP_WORDS if stop_words is None else stop_words
    for match in _ADDRESS_OR_WORD.finditer(text):
        if match["word"] and (word := folded(match["word"])) not in ignored:
            yield word, match.start(), match.end()


def words(text: str, stop_words: frozenset[str] | None = None) -> list[str]:
    """Return the words of `word_spans` as a list, for use as a scikit-learn vectoriser's `analyzer`."""
    return [word for word, _, _ in word_spans(text, stop_words)]


def folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).lower()


def stop_words_of(reading: Mapping[str, Any] | None) -> frozenset[str] | None:
    """Return the custom stop words in a graph's `reading` options, or None to use the default ones."""
    named = (reading or {}).get("options", {}).get("stop_words")
    return None if named is None else frozenset(map(folded, named))
