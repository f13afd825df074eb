"""Building a draft's feature row: its given values, its text's words, and typical values for the rest."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

import numpy as np

from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidRequestError, quote
from counterflow.features import EMPTY, first_columns, has_vocabulary
from counterflow.graphs.rules import breaks
from counterflow.graphs.text import stop_words_of, words
from counterflow.models.parts import BundleParts
from counterflow.queries import Draft
from counterflow.support.display import number


class ReadDraft(NamedTuple):
    """A draft's row and what was assumed for it. `wordless` says that its text has no known word."""

    row: np.ndarray
    assumed: dict[str, float | str]
    unknown_words: list[str]
    wordless: bool


class DraftReader:
    """Turns drafts and what-ifs into feature rows that keep the model's rules and formulas."""

    def __init__(self, parts: BundleParts, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._first = first_columns(vocabulary.features)
        self._rules = parts.guidance.rules
        self._formulas = parts.formulas
        self._guidance = parts.guidance
        self._usual = parts.statistics.feature_means.numpy().mean(0)
        self._stop_words = stop_words_of(parts.graph.reading)
        # Where an empty cell was a value in training, a draft that leaves the column out has that value.
        self._when_left_out: dict[str, float | str] = {}
        for name in (parts.graph.reading or {}).get("zero_if_empty", ()):
            if name in self._first and not parts.guidance.of(name).formula:
                categories = vocabulary.feature(name)[0].categories
                if not categories or EMPTY in categories:
                    self._when_left_out[name] = EMPTY if categories else 0
        self.reads_text = has_vocabulary(vocabulary.features)

    def read(self, draft: Draft, overrides: Mapping[str, float | str]) -> ReadDraft:
        """Fill the blanks from the draft alone, so that `overrides` replay an answer as it was scored."""
        vocabulary = self._vocabulary
        given = {**({} if draft.typical else self._when_left_out), **(draft.features or {})}
        row = np.zeros(len(vocabulary.typical))
        blank = {f.name for f in vocabulary.features if not f.word and f.name not in given}
        # The text's words are added as an answer would add them.
        columns, unknown_words = self._words(draft.text or "")
        row[columns] = vocabulary.typical[columns]
        coded = vocabulary.assign(row, given)
        self.assume(row, blank)
        self._keep_conditions(row, blank)
        unknown = {*coded} if draft.typical else {*blank, *coded}
        unknown = self._follow(np.full_like(row, np.nan), row, given.keys() - coded, unknown)
        return ReadDraft(
            row,
            self.suppose(row, overrides, unknown),
            unknown_words,
            draft.text is not None and bool(vocabulary.words) and not columns,
        )

    def revise(self, row: np.ndarray, old: str, new: str) -> tuple[list[str], bool]:
        """Give `row` the words of the text `new` for those of `old`, which is all words if it is empty.

        A word that stays keeps its value. Return the unknown words, and whether there are only such.
        """
        vocabulary = self._vocabulary
        self.check_reads_text()
        (columns, unknown), before = self._words(new), row.copy()
        row[self._words(old)[0] if old else list(vocabulary.words.values())] = 0
        row[columns] = np.where(before[columns] != 0, before[columns], vocabulary.typical[columns])
        return unknown, not columns

    def check_reads_text(self) -> None:
        if not self.reads_text:
            raise InvalidRequestError("This model has no vocabulary to read text with. Give 'features'.")

    def _words(self, text: str) -> tuple[list[int], list[str]]:
        """Find the columns of a text's words, and the words that have none."""
        if text:
            self.check_reads_text()
        known, found = self._vocabulary.words, dict.fromkeys(words(text, self._stop_words))
        return [known[word] for word in found if word in known], [word for word in found if word not in known]

    def suppose(
        self, row: np.ndarray, given: Mapping[str, float | str], unknown: Iterable[str]
    ) -> dict[str, float | str]:
        """Write a what-if's values into `row`, with the formulas that follow from them.

        Return the values that are still only assumed, of those that were `unknown`.
        """
        before, coded = row.copy(), self._vocabulary.assign(row, given)
        known = given.keys() - coded
        return self._vocabulary.values(row, self._follow(before, row, known, {*unknown, *coded} - known))

    def _follow(self, before: np.ndarray, row: np.ndarray, given: Set[str], unknown: set[str]) -> set[str]:
        """Work out the formulas whose inputs differ from `before`, unless `given`. Return what is unknown."""
        if (formulas := self._formulas) is None:
            return unknown
        columns = formulas.columns
        for each in formulas.formulas:
            name, values = formulas.names[each.output], row[columns]
            if name in given or not each.touched(before[columns], values):
                continue
            column, guessed = (
                columns[each.output],
                any(formulas.names[place] in unknown for place in each.reads),
            )
            unknown = unknown | {name} if guessed else unknown - {name}
            if each.reads_a_code(values):  # Arithmetic on it would mean nothing.
                if not each.reads_a_code(before[columns]):
                    row[column] = next(
                        iter(self._guidance.of(name).missing), self._vocabulary.typical[column]
                    )
                continue
            row[column] = value = float(each.rounded(values))
            if not self._vocabulary.floor[column] <= value <= self._vocabulary.ceiling[column]:
                raise InvalidRequestError(
                    f"With these values, {quote(name)} = {each.text} comes to {number(value)}. Check them."
                ).plainly(
                    f"With these values, {self._vocabulary.label(name)} comes to {number(value)}. Check them."
                )
        return unknown

    def assume(self, row: np.ndarray, names: set[str]) -> None:
        """Give the features `names`, which are zero in `row`, the values of a draft that left them out."""
        vocabulary = self._vocabulary
        assumed = {self._first[name] for name in names if not vocabulary.feature(name)[0].word}
        for index in vocabulary.first.searchsorted(list(assumed)):
            vocabulary.copy(vocabulary.typical, row, index)
        self._keep_rules(row, assumed)

    def _keep_conditions(self, row: np.ndarray, blank: Set[str]) -> None:
        """Move each `blank` number to the nearest value of training that breaks the fewest conditions."""
        if (formulas := self._formulas) is None or not formulas.conditions:
            return
        ranks = self._guidance.ranks
        seen = dict(zip(ranks.columns.tolist(), ranks.values.numpy(), strict=True))
        given = [name not in blank for name in formulas.names]
        for place, column in enumerate(formulas.columns.tolist()):
            if given[place] or formulas.movers[place] < 0 or column not in seen:
                continue
            tried = np.append(
                row[column], seen[column][abs(seen[column] - row[column]).argsort(kind="stable")]
            )
            values = np.tile(row[formulas.columns], (len(tried), 1))
            values[:, place] = tried
            values = np.where(given, values, formulas.following(np.full_like(values, np.nan), values.copy()))
            row[column] = tried[np.argmin(sum(each.value(values) == 0 for each in formulas.conditions))]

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
