"""Estimating how long a query may take, without parsing it. The times are rough, and for one core."""

from collections.abc import Sized

from counterflow.engine.engine import Engine
from counterflow.methods.base import Explainer
from counterflow.models.flow import Flow
from counterflow.profile import NO_PROFILE
from counterflow.queries import BOTH, ClassifyQuery, CounterfactualQuery
from counterflow.support.cost import Cost

_QUICK_SECONDS = 0.005
_QUICK_CANDIDATES = 20
"""About how many rows a quick pass puts to the model."""
_SLOW_PASS_SECONDS = 0.1
_QUICK_NAMES = 500
_QUICK_COLUMNS, _QUICK_COLUMNS_WITH_NAMES = 32_768, 4_096
"""The widest quick model. A feature's name may be misspelt, and then all are searched for the nearest."""
_SHORT_LINKS = 100


class Costs:
    """Estimates each query's `Cost`, by which a server schedules it."""

    def __init__(self, engine: Engine) -> None:
        self._parts, self._dispatcher = engine.parts, engine.dispatcher
        self._menu, self._vocabulary = engine.parser.menu, engine.parser.vocabulary
        self._width, self._default = len(self._vocabulary.typical), engine.parts.default_classifier
        self._least = (engine.parts.guidance.profile or NO_PROFILE).min_survival

    def of(self, query: ClassifyQuery) -> Cost:
        if query.classifier == BOTH:
            return Cost.LONG
        if self._parts.subject != "node":
            return Cost.LONG if isinstance(query, CounterfactualQuery) else Cost.SHORT
        cost = self._without_reasons(query)
        if isinstance(query, CounterfactualQuery) and query.examples:
            cost = max(cost, Cost.SHORT)
        if not (query.reasons or query.sentences):
            return cost
        classifier, host = query.classifier or self._default, self._dispatcher.host
        short = classifier not in host.viewers or host.has_constant_cost(classifier)
        return max(cost, Cost.SHORT if short else Cost.LONG)

    def _without_reasons(self, query: ClassifyQuery) -> Cost:
        explainer, cost, classifier = None, Cost.QUICK, query.classifier or self._default
        names, plain = len(query.features or ()), not query.features
        if isinstance(query, CounterfactualQuery):
            if (offer := self._menu.offers.get((classifier, query.method))) is None:
                return Cost.QUICK  # It will be refused.
            explainer = offer[0]
            cost = Cost.LONG if query.alternatives or query.sturdy_within else explainer.cost
            if query.constraints is not None and query.constraints.nodes not in (None, "own"):
                return Cost.LONG
            if query.proposal is not None:
                return Cost.LONG if self._has_many_links(query, classifier) else Cost.SHORT
            least = self._least if query.min_survival is None else query.min_survival
            if least and not self._compiled(classifier, explainer):
                return Cost.LONG  # It searches several times over.
            if query.constraints is not None or query.costs:
                names, plain = names + _names_in(query), False
            plain = plain and self._vocabulary.is_plain_class(query.target_class)
        if query.link_changes or query.other_features or (explainer and explainer.edits_links):
            return Cost.LONG if self._has_many_links(query, classifier) else max(cost, Cost.SHORT)
        if query.draft is not None:
            many = explainer and len(query.draft.links) > _SHORT_LINKS
            slow = many and not self._dispatcher.host.has_constant_cost(classifier)
            return Cost.LONG if slow else max(cost, Cost.SHORT)
        if query.text is not None:
            cost = max(cost, Cost.SHORT)
        if cost == Cost.QUICK and plain and self._dispatcher.instant_kernel(classifier, explainer):
            return Cost.INSTANT
        if cost == Cost.LONG or self._dispatcher.whole_graph:
            return cost
        seconds = self._pass_seconds(query, classifier, explainer)
        if cost != Cost.QUICK:
            return Cost.LONG if (seconds or 0) > _SLOW_PASS_SECONDS else cost
        # Unless the twins' cost is constant, it grows with all that lies within two hops.
        reviewed = (
            explainer and classifier in self._parts.twins and self._parts.classifiers[classifier].quick_twins
        )
        light = (
            seconds is not None
            and not (reviewed and not self._dispatcher.host.has_constant_cost(classifier))
            and seconds * (_QUICK_CANDIDATES if explainer else 1) <= _QUICK_SECONDS
            and names <= _QUICK_NAMES
            and self._width <= (_QUICK_COLUMNS_WITH_NAMES if names else _QUICK_COLUMNS)
        )
        return Cost.QUICK if light else Cost.HEAVY

    def _compiled(self, classifier: str, explainer: Explainer) -> bool:
        kernel = self._dispatcher.compiled
        return kernel is not None and kernel.accepts(classifier, explainer)

    def _has_many_links(self, query: ClassifyQuery, classifier: str) -> bool:
        """Test whether work on links may be long. It grows with the neighbourhood of either end."""
        limits = proposed = None
        if isinstance(query, CounterfactualQuery):
            limits = query.constraints and query.constraints.links
            proposed = query.proposal and [*query.proposal.link_changes, *query.proposal.other_features]
        named = [
            query.link_changes,
            query.other_features,
            proposed,
            query.draft and query.draft.links,
            limits and limits.candidates,
        ]
        if sum(len(each or ()) for each in named) > _SHORT_LINKS or (limits and limits.scope == "nearby"):
            return True
        if (node := self._parts.graph.find(query.node_id or "")) is None:
            return False
        hub = self._dispatcher.host.graph.source.index.degrees[node] >= _SHORT_LINKS
        return bool(hub) or (self._pass_seconds(query, classifier, None) or 0) > _SLOW_PASS_SECONDS

    def _pass_seconds(
        self, query: ClassifyQuery, classifier: str, explainer: Explainer | None
    ) -> float | None:
        """Estimate what the node's neighbourhood adds to a pass of one row. None if a viewer cannot tell."""
        viewers, node = self._dispatcher.host.viewers, self._parts.graph.find(query.node_id or "")
        if classifier not in viewers or node is None:
            return 0.0
        # Every explanation also asks the flow, for its plausibility.
        names = {classifier, Flow.name} if explainer and self._parts.has_flow else {classifier}
        seconds = [viewers[name].pass_seconds(node) for name in names]
        return None if None in seconds else sum(filter(None, seconds))


def _names_in(query: CounterfactualQuery) -> int:
    parts: list[object] = [query.costs]
    if query.constraints is not None:
        parts += [*vars(query.constraints).values(), *(query.constraints.allowed or {}).values()]
    return sum(len(part) for part in parts if isinstance(part, Sized))
