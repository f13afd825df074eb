"""Text search for nodes by id and title."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")
# Unicode does not decompose these into plain letters, but people type them as such.
_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ʼ": "'"})


def words_of(text: str) -> list[str]:
    """Split text into words, dropping case, accents and punctuation."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold().translate(_LETTERS)
    return _WORD.findall(text.lower())


class Finder:
    """A search over node ids and titles that ignores case, accents and punctuation."""

    def __init__(self, ids: Sequence[str], titles: Sequence[str] | None) -> None:
        self._ids = ids
        self._titles = titles

    def find(self, q: str) -> np.ndarray:
        """Return the nodes that contain every word of `q`: an exact id first, then matches of the phrase."""
        words, folded = words_of(q), self._folded
        if words:
            matches = _holding(words, folded) or _holding(words, (text.replace(" ", "") for text in folded))
        else:
            matches = _holding([q], map(self._written, range(len(self._ids))))
        phrase = " ".join(words)
        matches.sort(key=lambda node: (self._ids[node] != q, phrase not in folded[node]))
        return np.array(matches, dtype=np.int64)

    @cached_property
    def _folded(self) -> list[str]:
        return [" ".join(words_of(self._written(node))) for node in range(len(self._ids))]

    def _written(self, node: int) -> str:
        return self._ids[node] if self._titles is None else f"{self._titles[node]} {self._ids[node]}"


def _holding(words: list[str], texts: Iterable[str]) -> list[int]:
    longest, *others = sorted(set(words), key=len, reverse=True)
    return [node for node, text in enumerate(texts) if longest in text and all(w in text for w in others)]
