"""How long a query may take, judged without parsing it. The times are those of one core, and rough."""

from collections.abc import Sized

from counterflow.classifiers.flow import Flow
from counterflow.errors import UnknownNodeError
from counterflow.explainers.base import Explainer
from counterflow.node.dispatch import Dispatcher
from counterflow.node.menu import Menu
from counterflow.node.vocabulary import Vocabulary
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
        explainer, cost = None, Cost.QUICK
        names, plain = len(query.features or ()), not query.features
        if isinstance(query, CounterfactualQuery):
            if (offer := self._menu.offers.get((query.classifier, query.method))) is None:
                return Cost.QUICK  # It will be refused.
            explainer = offer[0]
            cost = Cost.LONG if query.alternatives else explainer.cost
            if query.constraints is not None or query.costs:
                names, plain = names + _names_in(query), False
            plain = plain and self._vocabulary.is_plain_class(query.target_class)
        if query.draft is not None:
            many = explainer and len(query.draft.links) > _SHORT_LINKS
            slow = many and not self._dispatcher.host.has_constant_cost(query.classifier)
            return Cost.LONG if slow else max(cost, Cost.SHORT)
        if cost == Cost.QUICK and plain and self._dispatcher.instant_kernel(query.classifier, explainer):
            return Cost.INSTANT
        if cost == Cost.LONG or self._whole_graph:
            return cost
        seconds = self._pass_seconds(query, explainer)
        if cost != Cost.QUICK:
            return Cost.LONG if (seconds or 0) > _SLOW_PASS_SECONDS else cost
        light = (
            seconds is not None
            and seconds * (_QUICK_CANDIDATES if explainer else 1) <= _QUICK_SECONDS
            and names <= _QUICK_NAMES
            and self._width <= (_QUICK_COLUMNS_WITH_NAMES if names else _QUICK_COLUMNS)
        )
        return Cost.QUICK if light else Cost.HEAVY

    def _pass_seconds(self, query: ClassifyQuery, explainer: Explainer | None) -> float | None:
        """What the node's neighbourhood adds to a pass of one row. `None` if its classifier cannot tell."""
        bound, seconds = self._dispatcher.host.bound, 0.0
        if query.classifier not in bound.classifiers:
            return 0.0
        # Every explanation also asks the flow, for its plausibility.
        for name in {query.classifier, Flow.name} if explainer else {query.classifier}:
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
