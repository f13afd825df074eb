"""Letters: answers as printable HTML, for the people whom they concern, in a profile's words and units."""

from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from counterflow.errors import quote
from counterflow.features import WORD_PREFIX
from counterflow.graphs.graph import Graph
from counterflow.profile import NO_PROFILE, Profile
from counterflow.queries import CounterfactualQuery, LinkChange
from counterflow.render.files import page
from counterflow.support.display import number


class Letters:
    """Writes one model's letters.

    Args:
        model: Its NAME@VERSION.
        rows: Each node's row in the graph, by its id.
    """

    def __init__(self, model: str, graph: Graph, rows: dict[str, int], profile: Profile | None) -> None:
        self._model, self._graph, self._rows, self._profile = model, graph, rows, profile or NO_PROFILE
        self._features = {feature.name: feature for feature in graph.features}

    def page(
        self, query: CounterfactualQuery, classifier: str, target: str, answers: Iterable[BaseModel]
    ) -> Iterator[str]:
        """Yield a page with a letter for each answer to `query`, a part at a time.

        An answer is an `Explanation`, or a `Classification` for a node whose constraints allow no answer.
        """
        values = {"query": query, "target": target, "answers": answers, "classifier": classifier}
        return page(
            "letters.html",
            title=f"Letters from {self._model}",
            model=self._model,
            synthetic=self._graph.synthetic,
            say=self,
            **values,
        )

    def node(self, node_id: str | None, prefix: str = "") -> str:
        if node_id is None:
            return "The draft"
        return (self._graph.titles[self._rows[node_id]] if self._graph.titles else None) or prefix + node_id

    def supposed(self, changes: list[LinkChange] | None) -> list[LinkChange]:
        """Return a query's link changes without those that undo each other."""
        net: dict[frozenset[str | None], LinkChange] = {}
        for change in changes or ():
            if net.pop(ends := frozenset((change.source, change.target)), None) is None:
                net[ends] = change
        return list(net.values())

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
        # A number of four digits may be a year, which takes no comma.
        text = number(value) if abs(value) < 10_000 else f"{round(value, 4):,.15g}"
        return f"{text} {unit}" if unit else text

    def warning(self, detail: str) -> str:
        """Write a warning with the profile's labels, and without the hint that is meant for programs."""
        text = detail.removesuffix(" Give 'links'.")
        for name, own in self._profile.features.items():
            text = text.replace(quote(name), f"“{own.label or name}”")
        return text

    def percent(self, share: float) -> str:
        """Write a chance: never as a certainty, and never as an even chance when it is not one."""
        if not 0.01 <= share <= 0.99:
            return "under 1%" if share < 0.5 else "over 99%"
        return f"{share:.1%}" if abs(share - 0.5) < 0.01 else f"{share:.0%}"
