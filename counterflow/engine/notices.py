"""The warnings that a reply carries: about the model, and about the node that it was asked about."""

import re
from collections.abc import Iterable, Mapping
from itertools import filterfalse

import numpy as np
import torch

from counterflow.answers import Notice
from counterflow.errors import quote
from counterflow.features import first_columns
from counterflow.graphs.matrices import dense
from counterflow.graphs.normalised import NORMS, RESCALED, rescaled
from counterflow.graphs.rules import breaks, broken
from counterflow.models.parts import BundleParts
from counterflow.support.display import number, span

_NEARLY_ALL = 0.8


class Notices:
    """Writes one model's warnings.

    Attributes:
        of_model: By classifier, the warnings of every reply.
        doubtful: Mask of the stored nodes that lack a value, lie outside the profile's bounds, or break a
            rule, (N,).
    """

    def __init__(self, parts: BundleParts) -> None:
        graph, guidance = parts.graph, parts.guidance
        self._guidance, self._reads_codes = guidance, parts.reads_codes
        self._first = first = first_columns(graph.features)
        self._norm, self._directed = (
            parts.classifiers[parts.default_classifier].abilities.norm,
            graph.directed,
        )
        # In a normalised row, a word's value says only how long the text is.
        self._numbers = {
            f.name for f in graph.features if not (f.categories or (f.word and guidance.normalised))
        }
        self._low, self._high = parts.scales.low.numpy(), parts.scales.high.numpy()
        self._rules = [(rule, [first[name] for name in rule.flags]) for rule in guidance.rules]
        self._bounded = [name for name in first if guidance.of(name).bounds]
        self._linked = float(np.mean(np.diff(parts.graph.adjacency.indptr)[: graph.num_nodes] > 1))
        self.of_model = {
            name: [Notice("weak_model", None, caveat)] if (caveat := parts.caveats.get(name)) else []
            for name in parts.classifiers
        }
        for name, model in parts.classifiers.items():
            if norm := model.abilities.norm:
                detail = f"Each row of features {NORMS[norm]}, so a changed row is rescaled to keep that."
                self.of_model[name].append(Notice(RESCALED, None, detail))
        self.doubtful = marked = broken(guidance.rules, graph.features, graph.x).sum(1) > 0
        for name in self._bounded:
            own, values = guidance.of(name), dense(graph.x[:, [first[name]]])[:, 0]
            marked |= (values < own.floor) | (values > own.ceiling)
        self._formulas = parts.formulas
        for _, _, breaking in self._formulas.breaches(graph.x) if self._formulas else ():
            marked |= breaking
        if graph.missing is not None:
            marked |= np.diff(graph.missing.indptr) > 0

    def of_row(
        self, row: np.ndarray, given: Iterable[str], assumed: Mapping[str, float | str]
    ) -> list[Notice]:
        """List the warnings about a feature row, whose `given` features came with the request."""
        notices = []
        for name in filterfalse(assumed.__contains__, self._bounded):
            own, value = self._guidance.of(name), row[self._first[name]]
            if not own.floor <= value <= own.ceiling:
                detail = (
                    f"{quote(name)} is {number(value)}, but the profile allows only "
                    f"{span(own.floor, own.ceiling)}. Advice leaves it alone."
                )
                notices.append(Notice("out_of_range", name, detail))
        read = rescaled(torch.from_numpy(row), self._norm).numpy() if self._norm else row
        for name in (name for name in given if name in self._numbers and name not in assumed):
            value, low, high = (table[self._first[name]] for table in (read, self._low, self._high))
            if not low <= value <= high:
                detail = (
                    f"{quote(name)} is {number(value)}, but training saw only {span(low, high)}. "
                    "The model is guessing here."
                )
                notices.append(Notice("out_of_range", name, detail))
        for rule, columns in self._rules:
            if breaks(rule, row[columns]):
                detail = f"The node breaks the rule: {rule}. Check those values."
                notices.append(Notice("broken_rule", rule.flags[0], detail))
        if formulas := self._formulas:
            unknown = formulas.tied @ [name in assumed for name in formulas.names]
            for name, text, (breaking,) in formulas.breaches(row[None]):
                if breaking and not unknown[formulas.names.index(name)]:
                    notices.append(
                        Notice("broken_rule", name, f"The node breaks the rule: {text}. Check those values.")
                    )

        def left(name: str) -> str:
            freed = not (self._reads_codes and name in self._numbers and self._guidance.of(name).missing)
            return "Advice leaves it alone" + " unless 'constraints.mutable' names it" * freed + "."

        return notices + [
            Notice(
                "assumed",
                name,
                f"{quote(name)} was not given, and is taken to be {number(value)}. {left(name)}",
            )
            for name, value in assumed.items()
        ]

    def of_draft(self, links: int, wordless: bool) -> list[Notice]:
        notices = []
        if wordless:
            detail = "The text holds no word that the model knows, so the answer does not depend on it."
            notices.append(Notice("no_known_words", None, detail))
        if not links and self._linked >= _NEARLY_ALL:
            detail = (
                f"The draft has no links, while {self._linked:.0%} of the graph's nodes do."
                + " Give 'links'." * (not self._directed)
            )
            notices.append(Notice("no_links", None, detail))
        return notices


def at_node(node_id: str, notice: Notice) -> Notice:
    """Make a warning one about another node than the subject."""
    return Notice(notice.code, notice.feature, f"At node {quote(node_id)}: {without_promise(notice).detail}")


def place_of(notice: Notice) -> str:
    """Return the words that `at_node` has put before a warning, if any."""
    return found[0] if (found := re.match(r"At node .+?['\"…]: ", notice.detail)) else ""


def without_promise(notice: Notice) -> Notice:
    """Drop a warning's sentence on what advice leaves alone, which does not bind a user's proposal."""
    return Notice(notice.code, notice.feature, notice.detail.rsplit(" Advice leaves it alone", 1)[0])
