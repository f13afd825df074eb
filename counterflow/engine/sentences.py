"""Cutting a text into sentences, and building the subject's features without each one."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from counterflow.graphs.text import words

MOST_SENTENCES = 100
# A stop that ends no usual abbreviation, and that no small letter or digit follows.
_STOP = r"(?<!\bet al)(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?]['\"”)]*\s+(?![\sa-z\d])"
_BOUNDARY = re.compile(rf"\n\s*|{_STOP}|[\u3002\uff01\uff1f]\s*")


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Find each sentence's start and end. In a text of very many, neighbours are joined into passages."""
    starts = [len(text) - len(text.lstrip()), *(match.end() for match in _BOUNDARY.finditer(text))]
    starts = sorted({start for start in starts if starts[0] <= start < len(text)})
    cuts = [*starts[:: math.ceil(len(starts) / MOST_SENTENCES) or 1], len(text)]
    return [(start, start + len(text[start:end].rstrip())) for start, end in pairwise(cuts)]


def rows_without(
    row: np.ndarray, sentences: list[str], columns: Mapping[str, int], stop_words: frozenset[str] | None
) -> np.ndarray:
    """Make `row` without each sentence in turn, (S, D). A word that stays keeps its value.

    Args:
        columns: Each word feature's column, by its word.
    """
    used = [{columns[word] for word in words(each, stop_words) if word in columns} for each in sentences]
    uses, rows = Counter(column for own in used for column in own), np.tile(row, (len(used), 1))
    for without, own in zip(rows, used, strict=True):
        without[[column for column in own if uses[column] == 1]] = 0
    return rows
