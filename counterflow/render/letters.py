"""Letters: answers as printable HTML, for the people whom they concern, in a profile's words and units."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from pydantic import BaseModel

from counterflow.errors import quote
from counterflow.features import WORD_PREFIX
from counterflow.graphs.edit import ACTIONS, ADD, NO_LINKS, REMOVE, LinkEdits
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import ONE_WAY
from counterflow.profile import NO_PROFILE, Profile
from counterflow.queries import CounterfactualQuery, LinkChange
from counterflow.render.files import page
from counterflow.support.display import number, span

_ACTION_NAMES = {action: name for name, action in ACTIONS.items()}


class Letters:
    """Writes one model's letters.

    Args:
        model: Its NAME@VERSION.
        threshold: If it decides by one: the class, and the probability from which that is given.
    """

    def __init__(
        self, model: str, graph: Graph, profile: Profile | None, threshold: tuple[str, float] | None
    ) -> None:
        self._model, self._graph, self._profile = model, graph, profile or NO_PROFILE
        self._threshold = threshold
        self._features = {feature.name: feature for feature in graph.features}

    def page(
        self,
        query: CounterfactualQuery,
        classifier: str,
        answers: Iterable[tuple[BaseModel, str | None]],
        given: LinkEdits = NO_LINKS,
    ) -> Iterator[str]:
        """Yield a page with a letter for each answer to `query`, a part at a time.

        Args:
            answers: Each with its target class, or None for a value. An answer is an `Explanation`, or a
                `Classification` for a node whose constraints allow no answer.
            given: What the query's `link_changes` come to.
        """
        return page(
            "letters.html",
            title=f"Letters from {self._model}",
            model=self._model,
            synthetic=self._graph.synthetic,
            threshold=self._threshold,
            say=self,
            query=query,
            classifier=classifier,
            answers=answers,
            supposed=list(self._supposed(given)),
        )

    def node(self, node_id: str | None, prefix: str = "") -> str:
        if node_id is None:
            return "The draft"
        titles, node = self._graph.titles or (), self._graph.rows[node_id]
        return (titles[node] if node < len(titles) else None) or prefix + node_id

    def attributes(self, values: Mapping[str, float] | None) -> str:
        return ", ".join(f"{name} {_grouped(value)}" for name, value in (values or {}).items())

    def wanted(self, query: CounterfactualQuery) -> str:
        """Write the range of values that a query asks for."""
        return span(*_ends(query))

    def amount(self, value: float, query: CounterfactualQuery) -> str:
        """Write a model's value in few digits, but never rounded into or out of the range asked for."""
        low, high = _ends(query)
        roundings = (float(f"{value:.{digits}g}") for digits in range(4, 18))
        shown = next(each for each in roundings if (low <= each <= high) == (low <= value <= high))
        return f"{shown:z{',' * (abs(shown) >= 10_000)}.15g}"

    def decision(self, name: str) -> str:
        return self._profile.classes.get(name, name)

    def feature(self, name: str) -> str:
        plain = f"The word “{name.removeprefix(WORD_PREFIX)}”" if self._features[name].word else name
        return self._profile.of(name).label or plain

    def value(self, name: str, value: float | str) -> str:
        feature, unit = self._features[name], self._profile.of(name).unit
        if isinstance(value, str) or feature.categories:
            return number(value)
        if feature.word:
            return "used" if value else "not used"
        if feature.kind == "binary":
            return "yes" if value else "no"
        return f"{_grouped(value)} {unit}" if unit else _grouped(value)

    def warning(self, detail: str) -> str:
        """Write a warning with the profile's labels, and without the hint that is meant for programs."""
        text = detail.removesuffix(" Give 'links'.")
        for name, own in self._profile.features.items():
            text = text.replace(quote(name), f"“{own.label or name}”")
        return text

    def percent(self, share: float) -> str:
        """Write a chance: never as a certainty, and never as an even chance or the threshold if it is not."""
        if self._threshold and abs(share - (least := self._threshold[1])) < min(0.02, least, 1 - least) / 2:
            digits = next((n for n in range(1, 5) if f"{share:.{n}%}" != f"{least:.{n}%}"), 4)
            return f"{share:.{digits}%}"
        if not 0.01 <= share <= 0.99:
            return "under 1%" if share < 0.5 else "over 99%"
        return f"{share:.1%}" if abs(share - 0.5) < 0.01 else f"{share:.0%}"

    def _supposed(self, edits: LinkEdits) -> Iterator[LinkChange]:
        """Name net link edits. A link that is removed and then added again counts as added."""
        graph = self._graph
        edits = edits[(edits.actions != REMOVE) | ~np.isin(edits.keys, edits.keys[edits.actions == ADD])]
        for (*ends, action, kind, mirror), values in zip(edits.table.tolist(), edits.values, strict=True):
            source, target = (graph.id_of(node) if node < graph.size else None for node in ends)
            written = np.flatnonzero(np.isfinite(values)).tolist()
            yield LinkChange.model_construct(
                source=source,
                target=target,
                action=_ACTION_NAMES[action],
                type=graph.link_types[kind].name,
                attributes={graph.attribute_names[n]: values[n] for n in written},
                directed=mirror == ONE_WAY,
            )


def _ends(query: CounterfactualQuery) -> tuple[float, float]:
    low, high = query.min_value, query.max_value
    return -math.inf if low is None else low, math.inf if high is None else high


def _grouped(value: float) -> str:
    # A number of four digits may be a year, which takes no comma.
    return number(value) if abs(value) < 10_000 else f"{round(value, 4):,.15g}"
