"""Building a draft's feature row: its given values, its text's words, and typical values for the rest."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidRequestError
from counterflow.features import first_columns, has_vocabulary
from counterflow.graphs.rules import breaks
from counterflow.graphs.text import stop_words_of, words
from counterflow.models.parts import BundleParts
from counterflow.queries import Draft


class ReadDraft(NamedTuple):
    """A draft's row and what was assumed for it. `wordless` says that its text has no known word."""

    row: np.ndarray
    assumed: dict[str, float | str]
    unknown_words: list[str]
    wordless: bool


class DraftReader:
    """Turns drafts into feature rows that keep the model's rules."""

    def __init__(self, parts: BundleParts, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._first = first_columns(vocabulary.features)
        self._rules = parts.guidance.rules
        self._usual = parts.statistics.feature_means.numpy().mean(0)
        self._stop_words = stop_words_of(parts.graph.reading)
        self.reads_text = has_vocabulary(vocabulary.features)

    def read(self, draft: Draft, overrides: Mapping[str, float | str]) -> ReadDraft:
        vocabulary, given = self._vocabulary, {**(draft.features or {}), **overrides}
        if draft.text and not self.reads_text:
            raise InvalidRequestError(
                "This model has no vocabulary to read text with. Give the draft's 'features'."
            )
        row = np.zeros(len(vocabulary.typical))
        missing = {
            f.name: index for index, f in enumerate(vocabulary.features) if not f.word and f.name not in given
        }
        # The text's words are added as an answer would add them.
        found = dict.fromkeys(words(draft.text or "", self._stop_words))
        columns = [vocabulary.words[word] for word in found if word in vocabulary.words]
        row[columns] = vocabulary.typical[columns]
        vocabulary.assign(row, draft.features or {})
        vocabulary.assign(row, overrides)
        self.assume(row, set(missing))
        return ReadDraft(
            row,
            {name: vocabulary.value(row, index) for name, index in missing.items()},
            [word for word in found if word not in vocabulary.words],
            draft.text is not None and bool(vocabulary.words) and not columns,
        )

    def assume(self, row: np.ndarray, names: set[str]) -> None:
        """Give the features `names`, which are zero in `row`, the values of a draft that left them out."""
        vocabulary = self._vocabulary
        assumed = {self._first[name] for name in names if not vocabulary.feature(name)[0].word}
        for index in vocabulary.first.searchsorted(list(assumed)):
            vocabulary.copy(vocabulary.typical, row, index)
        self._keep_rules(row, assumed)

    def _keep_rules(self, row: np.ndarray, assumed: set[int]) -> None:
        """Flip the `assumed` columns that a rule needs flipped. Each flips at most once, so this ends."""
        mended = True
        while mended:
            mended = False
            for rule in self._rules:
                columns = [self._first[name] for name in rule.flags]
                if not breaks(rule, row[columns]):
                    continue
                free = [column for column in columns if column in assumed]
                if rule.implies:
                    flipped = free[-1:]
                elif row[columns].any():
                    flipped = [column for column in free if row[column]][-1:]
                else:
                    flipped = sorted(free, key=self._usual.__getitem__)[-1:]
                row[flipped], mended = 1 - row[flipped], mended or bool(flipped)
                assumed.difference_update(flipped)
