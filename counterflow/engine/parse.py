"""A query checked against one model, and turned into numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from counterflow.engine.constraints import ConstraintReader
from counterflow.engine.drafts import DraftReader
from counterflow.engine.link_changes import LinkReader
from counterflow.engine.menu import Menu
from counterflow.engine.notices import Notices
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.fast.base import Bounds
from counterflow.fast.layout import RUNNER_UP
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import ADD, Links, Situation, edits_at
from counterflow.graphs.matrices import dense
from counterflow.methods.base import Explainer
from counterflow.methods.search.link_candidates import LinkLimits
from counterflow.models.parts import BundleParts
from counterflow.models.survival import SurvivalCurve
from counterflow.queries import ClassifyQuery, CounterfactualQuery

_SHARED_OPTIONS = (
    *("target_class", "classifier", "method", "w", "focus", "min_probability", "min_survival"),
    *("constraints", "costs", "on_topic"),
)


@dataclass(slots=True)
class ParsedQuery:
    """The one form that a query has from here on. Without an `explainer` it only classifies.

    Attributes:
        node: The node's position. One with a `situation` is node 0 of a graph of its own.
        row: Its features, (D,), unless they are the stored ones.
        situation: A draft's place in the graph, or a node's whose links the request changes.
        notes: Fields that the reply gains.
        w: `None` for a method that takes none.
        least_margin: Where `survival` reaches `min_survival`, or else its highest.
        hopeless: It never reaches that, so no answer is valid.
        held: Assumed features that may not change.
        link_limits: Given if its method edits links.
    """

    node_id: str | None
    classifier: str
    node: int = 0
    row: np.ndarray | None = None
    situation: Situation | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    explainer: Explainer | None = None
    target: int = RUNNER_UP
    w: float | None = None
    focus: bool = True
    min_probability: float = 0.0
    survival: SurvivalCurve | None = None
    min_survival: float = 0.0
    least_margin: float = 0.0
    hopeless: bool = False
    on_topic: bool = False
    bounds: Bounds | None = None
    held: Sequence[str] = ()
    alternatives: int = 0
    link_limits: LinkLimits | None = None

    def row_in(self, graph: Graph) -> np.ndarray:
        """`row`, or else a copy of the stored one."""
        if self.row is not None:
            return self.row
        return dense(graph.x[self.node : self.node + 1])[0].astype(np.float64)

    def placed(self, situation: Situation) -> Self:
        return replace(self, node=0, row=situation.row, situation=situation)


class Parser:
    def __init__(self, parts: BundleParts, vocabulary: Vocabulary, menu: Menu) -> None:
        self._parts = parts
        self._vocabulary = vocabulary
        self._menu = menu
        self._constraints = ConstraintReader(parts, vocabulary)
        self._drafts = DraftReader(parts, vocabulary)
        self._links = LinkReader(Links.of(parts.graph.adjacency), vocabulary)
        self._has_topics = parts.guidance.topics is not None
        self.notices = Notices(parts)
        self.reads_text = self._drafts.reads_text

    def parse(self, query: ClassifyQuery) -> ParsedQuery:
        parsed = ParsedQuery(query.node_id, self._menu.classifier(self._menu.asked_of(query)))
        if warnings := self.notices.of_model[parsed.classifier]:
            parsed.notes["warnings"] = warnings
        if query.node_id is not None:
            parsed.node = self._vocabulary.node(query.node_id)
        if query.draft is not None or query.features or parsed.node in self.notices.doubtful:
            self._read_row(parsed, query)
        if query.draft is not None or query.link_changes:
            parsed = parsed.placed(self._situation(parsed, query))
        if isinstance(query, CounterfactualQuery):
            self._read_aim(parsed, query)
            if query.constraints is not None and parsed.bounds is not None:
                row = parsed.row_in(self._parts.graph)
                self._constraints.check(row, query.constraints, parsed.bounds, parsed.held)
        return parsed

    def parse_shared(self, options: Mapping[str, Any]) -> ParsedQuery:
        """Options that are to hold for many nodes."""
        for name in options.keys() - _SHARED_OPTIONS:
            raise InvalidRequestError(
                f"{quote(name)} is not an option for many nodes at once. {nearest(name, _SHARED_OPTIONS)}"
            )
        query = CounterfactualQuery(node_id="", **options)
        parsed = ParsedQuery(None, self._menu.classifier(self._menu.asked_of(query)))
        self._read_aim(parsed, query)
        return parsed

    def _read_row(self, parsed: ParsedQuery, query: ClassifyQuery) -> None:
        """Whatever the request says of the node itself, with the doubts that its features raise."""
        given, of_draft = query.features or {}, []
        if (draft := query.draft) is None:
            row = parsed.row_in(self._parts.graph)
            self._vocabulary.assign(row, given)
            parsed.row = row if given else None
        else:
            row, assumed, unknown, wordless = self._drafts.read(draft, given)
            parsed.row, given = row, (draft.features or {}) | given
            parsed.notes |= {"unknown_words": unknown, "assumed_features": assumed}
            of_draft = self.notices.of_draft(
                assumed, len(draft.links) + len(query.link_changes or ()), wordless
            )
        of_model = self.notices.of_model[parsed.classifier]
        parsed.notes["warnings"] = [*of_model, *self.notices.of_row(row, given), *of_draft]

    def _situation(self, parsed: ParsedQuery, query: ClassifyQuery) -> Situation:
        node, of_draft = parsed.node, None
        if query.draft is not None:
            node = self._parts.graph.num_nodes
            of_draft = edits_at(node, np.unique(self._vocabulary.nodes(query.draft.links)), ADD)
        row = parsed.row_in(self._parts.graph)
        if of_draft is not None and not query.link_changes:
            return Situation(node, row, of_draft)
        return Situation(node, row, self._links.edits(query.link_changes or (), of_draft))

    def _read_aim(self, parsed: ParsedQuery, query: CounterfactualQuery) -> None:
        """What the query asks, whichever node it is about."""
        parsed.explainer, default_w, parsed.survival = self._menu.method(parsed.classifier, query.method)
        parsed.w = default_w and (query.w or default_w)
        parsed.focus, parsed.alternatives = query.focus, query.alternatives
        parsed.min_probability = query.min_probability or 0.0
        parsed.on_topic = self._has_topics if query.on_topic is None else query.on_topic
        if parsed.on_topic and not self._has_topics:
            raise InvalidRequestError(
                "'on_topic': This model holds no topics. Train it again: it gets them if its features "
                "are mostly named words, at least 128, of at least 128 nodes."
            )
        if query.min_survival is not None:
            self._read_survival(parsed, query.min_survival)
        if parsed.explainer.edits_links:
            parsed.link_limits = self._links.limits(query.constraints)
        elif query.constraints is not None and query.constraints.links is not None:
            self._links.limits(query.constraints)  # Any answer obeys them, but a wrong id is still a mistake.
        if query.target_class is not None:
            parsed.target = self._vocabulary.class_index(query.target_class)
        if self._parts.guidance.holds_assumed and (assumed := parsed.notes.get("assumed_features")):
            freed = set((query.constraints and query.constraints.mutable) or ())
            parsed.held = [name for name in assumed if name not in freed]
        if query.constraints is not None or query.costs or parsed.held:
            parsed.bounds = self._constraints.bounds(query.constraints, query.costs or {}, parsed.held)

    def _read_survival(self, parsed: ParsedQuery, least: float) -> None:
        if (curve := parsed.survival) is None:
            remedy = "Train it again, with its twins."
            if not self._parts.classifiers[parsed.classifier].trainable:
                remedy = (
                    "That takes retraining it, which only its owner can do. Use 'w' or 'min_probability'."
                )
            elif parsed.explainer and parsed.explainer.edits_links:
                remedy = "It never is for link edits. Use 'w' or 'min_probability'."
            raise InvalidRequestError(
                f"'min_survival': Survival was not measured for this model's answers. {remedy}"
            )
        parsed.min_survival, parsed.hopeless = least, least > curve.shares[-1]
        if least > curve.shares[0]:
            parsed.least_margin = curve.least_margin(min(least, curve.shares[-1])) or 0.0
