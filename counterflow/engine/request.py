"""`Request`, a query in the engine's own terms, and the batches in which kernels take requests."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from counterflow.answers import Notice
from counterflow.engine.verdict import Goal
from counterflow.fast.base import Batch, Bounds
from counterflow.graphs.edit import NO_EDIT, Edit, Subject
from counterflow.graphs.graph import Graph
from counterflow.methods.base import Explainer
from counterflow.methods.search.link_limits import LinkLimits
from counterflow.methods.tuning import TOLERANCE
from counterflow.queries import BOTH, CounterfactualQuery

_NO_GOAL = Goal()


class Movable(NamedTuple):
    """The nodes whose features a search over moves may change.

    Attributes:
        nodes: Sorted, (n,).
        held: Masks of their columns that are left alone, (n, D).
        complete: They are all that the constraints allow.
        barred: The `feature_keys` that must stay as they are.
    """

    nodes: np.ndarray
    held: np.ndarray | None
    complete: bool = True
    barred: np.ndarray = np.empty(0, np.int64)


@dataclass(slots=True)
class Request:
    """A query that has been checked against one model, with numbers in place of its names.

    Attributes:
        explainer: The method. Without one, the request only classifies.
        also: The further classifiers that the answer must convince.
        held: Mask of the columns that are left alone by default, (D,).
        freed: The features that `constraints.mutable` names.
        reasons: Whether the reply gives its principal reasons.
        text: The subject's text, if the reply scores its sentences.
        apart_from_text: The features that were given by name, and so stay whichever sentence goes.
        worded: Whether the reply is also worded for people.
        confined: Its `detail` must tell nothing of other nodes.
        link_limits: Given if the method edits links.
        proposed: A proposal's edits. Those of a lone node's features are not here, since `bounds` force them.
        graph: For a model of whole graphs, the subject. Any other lies in the model's own graph.
        heading: For a pair or a graph, the reply's fields that name it.
        movable: Given if the search is over moves: for a pair, a graph, or other nodes' features.
        shared: For a request that stands for many subjects, its query.
        warnings, assumed, unknown_words: What the reply says of the subject.
    """

    classifier: str
    subject: Subject
    explainer: Explainer | None = None
    goal: Goal = _NO_GOAL
    focus: bool = True
    on_topic: bool = False
    also: tuple[str, ...] = ()
    bounds: Bounds | None = None
    held: np.ndarray | None = None
    freed: Sequence[str] = ()
    reasons: bool = False
    text: str | None = None
    apart_from_text: Sequence[str] = ()
    worded: bool = False
    sturdy_within: int | None = None
    alternatives: int = 0
    examples: int = 0
    confined: bool = False
    link_limits: LinkLimits | None = None
    proposed: Edit = NO_EDIT
    warnings: list[Notice] = field(default_factory=list)
    assumed: dict[str, float | str] | None = None
    unknown_words: list[str] | None = None
    graph: Graph | None = None
    heading: Mapping[str, object] | None = None
    movable: Movable | None = None
    keep_shape: bool = False
    shared: CounterfactualQuery | None = None

    @property
    def classifier_asked(self) -> str:
        """The classifier as the query names it."""
        return BOTH if self.also else self.classifier

    @property
    def runs_alone(self) -> bool:
        """Whether answering it takes more than one call of a kernel, or viewers of its own."""
        several = self.link_limits or self.alternatives or self.sturdy_within or self.also
        more = self.reasons or self.examples or self.worded or self.text is not None or not self.goal.searched
        return bool(several or more or self.heading or self.movable) or self.subject.changes_graph


def alike(requests: Mapping[int, Request]) -> list[list[int]]:
    """Group the keys of `requests`, so that each group can run as one batch."""
    if len(requests) == 1:
        return [list(requests)]
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for place, each in requests.items():
        bounds = each.bounds and (each.bounds.limits.tobytes(), *each.bounds[1:])
        alone = each.runs_alone and (place,)
        kinds = bool(each.subject.given.rows), each.goal.min_survival > 0
        key = each.classifier, each.explainer, each.goal.readout, kinds, bounds, alone
        groups[key].append(place)
    return list(groups.values())


def as_batch(requests: Sequence[Request], quick_only: bool = False) -> Batch:
    """Make the batch of requests that are `alike`, on the stored graph."""
    first, rows = requests[0], None
    if first.subject.node in first.subject.given.rows:
        rows = np.array([each.subject.given.rows[each.subject.node] for each in requests], np.float64)
    if len(requests) == 1:  # The usual case, in which each microsecond shows.
        aims, held = np.array([_aim(first)], np.float64), None if first.held is None else first.held[None]
    else:
        aims, held = np.array(list(map(_aim, requests)), np.float64), _held(requests)
    return Batch(
        first.classifier,
        first.explainer,
        aims,
        rows,
        first.bounds,
        None,
        quick_only,
        None,
        first.goal.readout,
        held,
    )


def _held(requests: Sequence[Request]) -> np.ndarray | None:
    if (some := next((each.held for each in requests if each.held is not None), None)) is None:
        return None
    return np.array([np.zeros_like(some) if each.held is None else each.held for each in requests])


def _aim(request: Request) -> tuple[float, ...]:
    """Make the request's row of `Batch.aims`."""
    target, w, min_probability, _, _, min_margin, _, _, _ = request.goal
    # A search may miss its margin by the tolerance, and the final pass may round otherwise.
    margin = min_margin and min_margin + 2 * TOLERANCE
    return *request.subject.nodes, target, w or 1.0, request.focus, min_probability, margin, request.on_topic
