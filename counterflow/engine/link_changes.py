"""Parsing a query's link changes and link constraints."""

from collections.abc import Sequence

import numpy as np

from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidRequestError, UnknownNodeError, quote
from counterflow.graphs.edit import ADD, REMOVE, Subject, pair_keys
from counterflow.graphs.graph import Graph
from counterflow.methods.search.link_candidates import LinkLimits
from counterflow.queries import Constraints, LinkChange, LinkConstraints


def link_edits(
    field: str, changes: Sequence[LinkChange], subject: Subject, graph: Graph, vocabulary: Vocabulary
) -> np.ndarray:
    """Make the table of link edits that `changes`, made in order, come to. Errors name their `field`."""
    rows = [_edit(f"{field}.{place}", change, subject, vocabulary) for place, change in enumerate(changes)]
    edits = np.array(rows, np.int64).reshape(-1, 3)
    keys, linked = pair_keys(edits).tolist(), graph.edited(subject.given).count(edits[:, 0], edits[:, 1]) > 0
    before = dict(zip(keys, linked.tolist(), strict=True))
    now = dict(before)
    for place, (change, key) in enumerate(zip(changes, keys, strict=True)):
        if now[key] == (change.action == "add"):
            fault = "are linked already" if now[key] else "are not linked"
            ends = " and ".join(map(_name, (change.source, change.target)))
            raise InvalidRequestError(f"'{field}.{place}': Cannot {change.action} it, as {ends} {fault}.")
        now[key] = not now[key]
    last = {key: place for place, key in enumerate(keys) if now[key] != before[key]}
    return edits[list(last.values())]


def link_limits(constraints: Constraints | None, vocabulary: Vocabulary) -> LinkLimits:
    given = (constraints and constraints.links) or LinkConstraints()

    def nodes(key: str, ids: Sequence[str]) -> np.ndarray:
        found = [
            _node(f"constraints.links.{key}.{place}", each, vocabulary) for place, each in enumerate(ids)
        ]
        return np.array(found, np.int64)

    return LinkLimits(
        given.scope == "nearby",
        given.add,
        given.remove,
        nodes("keep", given.keep),
        None if given.candidates is None else nodes("candidates", given.candidates),
        constraints.max_changes if constraints else None,
    )


def _edit(item: str, change: LinkChange, subject: Subject, vocabulary: Vocabulary) -> tuple[int, int, int]:
    ends = change.source, change.target
    if None in ends and not subject.draft:
        raise InvalidRequestError(
            f"'{item}': Give both 'source' and 'target'. Only a draft's own end may be left out."
        )
    source, target = (subject.node if end is None else _node(item, end, vocabulary) for end in ends)
    if source == target:
        raise InvalidRequestError(
            f"'{item}': It would link {_name(change.source)} to itself. Name two nodes."
        )
    return source, target, ADD if change.action == "add" else REMOVE


def _node(item: str, node_id: str, vocabulary: Vocabulary) -> int:
    try:
        return vocabulary.node(node_id)
    except UnknownNodeError as error:
        raise InvalidRequestError(f"'{item}': {error}") from None


def _name(end: str | None) -> str:
    return "the draft" if end is None else quote(end)
