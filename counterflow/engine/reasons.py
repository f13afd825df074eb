"""Principal reasons: the features that count most against a class, each tested on the model."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logsumexp

from counterflow.answers import Reason
from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.request import Request
from counterflow.engine.verdict import decision, logits_of, votes_of
from counterflow.engine.vocabulary import Vocabulary
from counterflow.graphs.matrices import dense
from counterflow.methods.tuning import CANDIDATES_A_PASS
from counterflow.models.task import Readout
from counterflow.support.precision import full_precision

MOST_REASONS = 4
_LEAST_GAIN = 0.01
"""The least rise in log-odds that makes a reason."""
_MOST_VALUES = 1 << 22


class _Group(NamedTuple):
    """The nodes to which one classifier gives one class."""

    classifier: str
    readout: Readout | None
    target: int


class Reasons:
    """Finds reasons by giving each feature in turn the typical value of the nodes that get a class."""

    def __init__(self, dispatcher: Dispatcher, vocabulary: Vocabulary) -> None:
        self._host, self._parts, self._vocabulary = dispatcher.host, dispatcher.parts, vocabulary
        guidance = self._parts.guidance
        barred = {*guidance.protected, *guidance.common_words}
        self._eligible = np.array(
            [not (f.name in barred or guidance.of(f.name).formula) for f in vocabulary.features], bool
        )
        self._typical: dict[_Group, np.ndarray] = {}

    def of(self, request: Request, target: int) -> list[Reason]:
        """List what counts most against `target`. A protected, missing or worked-out value never does."""
        vocabulary, columns, readout = self._vocabulary, self._host.columns, request.goal.readout
        if (group := _Group(request.classifier, readout, target)) not in self._typical:
            self._typical[group] = self._typical_of(group)
        row, typical, owner = (
            self._parts.graph.row_of(request.subject),
            self._typical[group],
            columns.owner.numpy(),
        )
        differing = np.unique(owner[(row != typical) & ~np.isnan(typical)])
        assumed = set(request.assumed or ())
        assumed |= columns.formulas.blind(assumed) if columns.formulas else set()
        features = [
            f for f in differing.tolist() if self._eligible[f] and vocabulary.features[f].name not in assumed
        ]
        original = torch.from_numpy(row)[None, None]
        rows = torch.from_numpy(np.where(owner == np.array([-1, *features])[:, None], typical, row))[None]
        if columns.formulas is not None:
            rows = columns.formulas.completed(original, rows)
            rows = rows.where(rows.isfinite().all(2, keepdim=True), original)
        logits = logits_of(readout, self.scores(request, rows))
        odds = logits[:, target] - logsumexp(np.delete(logits, target, 1), 1)
        return [
            Reason(
                feature=vocabulary.features[features[place]].name,
                value=vocabulary.value(row, features[place]),
                typical=vocabulary.value(typical, features[place]),
                effect=expit(odds[1 + place]) - expit(odds[0]),
            )
            for place in np.argsort(-odds[1:], kind="stable")[:MOST_REASONS]
            if odds[1 + place] - odds[0] >= _LEAST_GAIN
        ]

    def scores(self, request: Request, rows: torch.Tensor) -> np.ndarray:
        """Score the subject with each of `rows`, (1, K, D), of which the first is its own: (K, C)."""
        subject, host = request.subject, self._host
        viewer = (
            host.around(subject)(request.classifier)
            if subject.changes_graph
            else host.viewers[request.classifier]
        )
        with full_precision(host.device), torch.no_grad():
            view = viewer.view(torch.tensor([0 if subject.changes_graph else subject.node]), rows[:, :1])
            return (
                torch.cat([view.logits(part) for part in rows.split(CANDIDATES_A_PASS, 1)], 1)[0]
                .double()
                .numpy()
            )

    def _typical_of(self, group: _Group) -> np.ndarray:
        """Find the group's median or commonest known value of each feature, (D,), or else NaN."""
        graph, vocabulary = self._parts.graph, self._vocabulary
        decided = decision(votes_of(group.readout, self._parts.logits[group.classifier].numpy()))
        nodes, typical = np.flatnonzero(decided == group.target), np.full(graph.x.shape[1], np.nan)
        nodes = np.sort(
            np.random.default_rng(0).permutation(nodes)[: max(500, _MOST_VALUES // (len(typical) or 1))]
        )
        x = dense(graph.x[nodes])
        known = (
            np.ones((len(nodes), len(graph.features)), bool)
            if graph.missing is None
            else ~dense(graph.missing[nodes])
        )
        for place, (feature, first) in enumerate(zip(graph.features, vocabulary.first.tolist(), strict=True)):
            columns = slice(first, first + feature.width)
            if not len(values := x[known[:, place], columns]):
                continue
            if feature.categories:
                typical[columns] = np.arange(feature.width) == values.sum(0).argmax()
            else:
                typical[first] = np.partition(values[:, 0], middle := (len(values) - 1) // 2)[middle]
        return typical
