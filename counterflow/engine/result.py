"""`Result`: one request's proposed changes with the model's scores, before any verdict."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple, Self

import numpy as np

from counterflow.engine.verdict import Goal, Verdict, judge
from counterflow.fast.base import Results
from counterflow.fast.layout import LOGITS
from counterflow.graphs.edit import NO_LINKS, Edit, LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.methods.tuning import TOLERANCE


class Result(NamedTuple):
    """One request's part of a kernel's `Results`, as Python's numbers. `fast.layout` explains the fields.

    Attributes:
        support: How many logits past `min_survival`, and any second classifier's boundary, it is. Like
            `survival`, the panel fills it in.
        dissent: A second classifier is not convinced.
        nodes: After a search over moves, whose each of the `features` is. Otherwise all are the subject's.
    """

    target: int
    slack: float
    log_density: float
    effort: float
    start: int
    passes: int
    original_logits: list[float]
    logits: list[float]
    features: list[int]
    before: list[float]
    after: list[float]
    head_start: np.ndarray | None
    links: LinkEdits = NO_LINKS
    minimal: bool = False
    survival: float | None = None
    support: float = inf
    dissent: bool = False
    nodes: list[int] | None = None

    @property
    def met(self) -> bool:
        return self.slack >= -TOLERANCE

    def verdict(self, goal: Goal) -> Verdict:
        return judge(
            goal, self.target, self.slack, self.start, self.original_logits, self.logits, self.support
        )

    def unchanged(self) -> Self:
        """Return it without its changes."""
        return self._replace(
            features=[],
            nodes=self.nodes and [],
            before=[],
            after=[],
            links=NO_LINKS,
            effort=0.0,
            logits=self.original_logits,
        )

    def edit(self, graph: Graph, subject: Subject) -> Edit:
        """Return its changes as an edit to the subject, on top of the request's own."""
        edited = graph.edited(subject.given)
        nodes = [subject.node] * len(self.features) if self.nodes is None else self.nodes
        rows = {node: edited.row(node) for node in ([subject.node] if self.nodes is None else nodes)}
        starts = np.cumsum([0, *(feature.width for feature in graph.features)])
        for node, feature, value in zip(nodes, self.features, self.after, strict=True):
            first, end = starts[feature : feature + 2]
            rows[node][first:end] = (
                np.arange(end - first) == value if graph.features[feature].categories else value
            )
        return Edit(rows, self.links)


def each_result(parts: Iterable[Results]) -> list[Result]:
    results = []
    for table, features, values, head_starts in parts:
        changed, (before, after), end = features.tolist(), values.T.tolist(), 0
        middle = (LOGITS + table.shape[1]) // 2
        for place, row in enumerate(table.tolist()):
            target, slack, log_density, effort, origin, passes, count = row[:LOGITS]
            start, end = end, end + int(count)
            head_start = (
                None if head_starts is None or slack >= -TOLERANCE else head_starts[place, None].copy()
            )
            results.append(
                Result(
                    int(target),
                    slack,
                    log_density,
                    effort,
                    int(origin),
                    int(passes),
                    row[LOGITS:middle],
                    row[middle:],
                    changed[start:end],
                    before[start:end],
                    after[start:end],
                    head_start,
                )
            )
    return results


def as_results(results: Sequence[Result]) -> Results:
    """Gather results into a kernel's form again, without their links."""
    table = [(*each[:6], len(each.features), *each.original_logits, *each.logits) for each in results]
    features = [feature for each in results for feature in each.features]
    values = [pair for each in results for pair in zip(each.before, each.after, strict=True)]
    return Results(np.array(table), np.array(features, np.int64), np.reshape(values, (-1, 2)))
