"""How long a query may take, judged without parsing it. The times are those of one core, and rough."""

from collections.abc import Sized

from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.menu import Menu
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import UnknownNodeError
from counterflow.methods.base import Explainer
from counterflow.models.flow import Flow
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.support.cost import Cost

_QUICK_SECONDS = 0.005
_QUICK_CANDIDATES = 20
"""About how many rows a quick pass puts to the model."""
_SLOW_PASS_SECONDS = 0.1
_QUICK_NAMES = 500
_QUICK_COLUMNS, _QUICK_COLUMNS_WITH_NAMES = 32_768, 4_096
"""A name may be misspelt, and then all features are searched for the nearest."""
_SHORT_LINKS = 100


class Costs:
    def __init__(
        self, menu: Menu, vocabulary: Vocabulary, dispatcher: Dispatcher, *, whole_graph: bool
    ) -> None:
        self._menu = menu
        self._vocabulary = vocabulary
        self._dispatcher = dispatcher
        self._width = len(vocabulary.typical)
        self._whole_graph = whole_graph

    def of(self, query: ClassifyQuery) -> Cost:
        explainer, cost, classifier = None, Cost.QUICK, self._menu.asked_of(query)
        names, plain = len(query.features or ()), not query.features
        if isinstance(query, CounterfactualQuery):
            if (offer := self._menu.offers.get((classifier, query.method))) is None:
                return Cost.QUICK  # It will be refused.
            explainer = offer[0]
            cost = Cost.LONG if query.alternatives else explainer.cost
            if query.constraints is not None or query.costs:
                names, plain = names + _names_in(query), False
            plain = plain and self._vocabulary.is_plain_class(query.target_class)
        if query.link_changes or (explainer and explainer.edits_links):
            return Cost.LONG if self._has_many_links(query, classifier) else max(cost, Cost.SHORT)
        if query.draft is not None:
            many = explainer and len(query.draft.links) > _SHORT_LINKS
            slow = many and not self._dispatcher.host.has_constant_cost(classifier)
            return Cost.LONG if slow else max(cost, Cost.SHORT)
        if cost == Cost.QUICK and plain and self._dispatcher.instant_kernel(classifier, explainer):
            return Cost.INSTANT
        if cost == Cost.LONG or self._whole_graph:
            return cost
        seconds = self._pass_seconds(query, classifier, explainer)
        if cost != Cost.QUICK:
            return Cost.LONG if (seconds or 0) > _SLOW_PASS_SECONDS else cost
        light = (
            seconds is not None
            and seconds * (_QUICK_CANDIDATES if explainer else 1) <= _QUICK_SECONDS
            and names <= _QUICK_NAMES
            and self._width <= (_QUICK_COLUMNS_WITH_NAMES if names else _QUICK_COLUMNS)
        )
        return Cost.QUICK if light else Cost.HEAVY

    def _has_many_links(self, query: ClassifyQuery, classifier: str) -> bool:
        """Whether work on links may be long: it grows with all that either end can feel."""
        constraints = query.constraints if isinstance(query, CounterfactualQuery) else None
        limits, bound = constraints and constraints.links, self._dispatcher.host.bound
        named = [query.link_changes, query.draft and query.draft.links, limits and limits.candidates]
        if sum(len(each or ()) for each in named) > _SHORT_LINKS or (limits and limits.scope == "nearby"):
            return True
        try:
            node = self._vocabulary.node(query.node_id or "")
        except UnknownNodeError:
            return False
        first, end = bound.graph.adjacency.indptr[node : node + 2]
        return (
            end - first > _SHORT_LINKS
            or (self._pass_seconds(query, classifier, None) or 0) > _SLOW_PASS_SECONDS
        )

    def _pass_seconds(
        self, query: ClassifyQuery, classifier: str, explainer: Explainer | None
    ) -> float | None:
        """What the node's neighbourhood adds to a pass of one row. `None` if its classifier cannot tell."""
        bound, seconds = self._dispatcher.host.bound, 0.0
        if classifier not in bound.classifiers:
            return 0.0
        # Every explanation also asks the flow, for its plausibility.
        for name in bound.classifiers.keys() & {classifier, Flow.name if explainer else classifier}:
            if not (viewer := bound.viewer(name)).constant_cost:
                if not hasattr(viewer, "pass_seconds"):
                    return None
                try:
                    seconds += viewer.pass_seconds(self._vocabulary.node(query.node_id or ""))
                except UnknownNodeError:
                    return 0.0
        return seconds


def _names_in(query: CounterfactualQuery) -> int:
    parts: list[object] = [query.costs]
    if query.constraints is not None:
        parts += [*vars(query.constraints).values(), *(query.constraints.allowed or {}).values()]
    return sum(len(part) for part in parts if isinstance(part, Sized))
