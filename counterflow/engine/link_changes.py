"""A request's link changes and link constraints, by the nodes' numbers."""

from collections.abc import Sequence

import numpy as np

from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidRequestError, UnknownNodeError, quote
from counterflow.graphs.links import ADD, REMOVE, Links, net_edits, pair_keys
from counterflow.methods.search.link_candidates import LinkLimits
from counterflow.queries import Constraints, LinkChange, LinkConstraints

_FREE = Constraints(), LinkConstraints()


class LinkReader:
    def __init__(self, links: Links, vocabulary: Vocabulary) -> None:
        self._links = links
        self._vocabulary = vocabulary

    def edits(self, changes: Sequence[LinkChange], of_draft: np.ndarray | None) -> np.ndarray:
        """The table that `changes` come to, one after another. A draft's own links, if any, come first."""
        edits = np.array(
            [self._edit(place, change, of_draft is not None) for place, change in enumerate(changes)],
            np.int64,
        )
        links = self._links if of_draft is None else self._links.edited(of_draft)
        keys = pair_keys(edits).tolist()
        before = dict(zip(keys, (links.count(edits[:, 0], edits[:, 1]) > 0).tolist(), strict=True))
        now = dict(before)
        for place, (change, key) in enumerate(zip(changes, keys, strict=True)):
            if now[key] == (change.action == "add"):
                fault = "are linked already" if now[key] else "are not linked"
                ends = " and ".join(
                    "the draft" if end is None else quote(end) for end in (change.source, change.target)
                )
                raise InvalidRequestError(
                    f"'link_changes.{place}': Cannot {change.action} it, as {ends} {fault}."
                )
            now[key] = not now[key]
        last = {key: place for place, key in enumerate(keys) if now[key] != before[key]}
        edits = edits[list(last.values())]
        return edits if of_draft is None else net_edits(of_draft, edits)

    def limits(self, constraints: Constraints | None) -> LinkLimits:
        constraints = constraints or _FREE[0]
        given = constraints.links or _FREE[1]

        def nodes(key: str, ids: Sequence[str]) -> np.ndarray:
            found = [self._node(f"constraints.links.{key}.{place}", each) for place, each in enumerate(ids)]
            return np.array(found, np.int64)

        return LinkLimits(
            given.scope == "nearby",
            given.add,
            given.remove,
            nodes("keep", given.keep),
            None if given.candidates is None else nodes("candidates", given.candidates),
            constraints.max_changes,
        )

    def _edit(self, place: int, change: LinkChange, has_draft: bool) -> tuple[int, int, int]:
        item, ends = f"link_changes.{place}", (change.source, change.target)
        if None in ends and not has_draft:
            raise InvalidRequestError(
                f"'{item}': Give both 'source' and 'target'. Only a draft's own end may be left out."
            )
        source, target = (self._links.size if end is None else self._node(item, end) for end in ends)
        if source == target:
            node = "the draft" if change.source is None else quote(change.source)
            raise InvalidRequestError(f"'{item}': It would link {node} to itself. Name two nodes.")
        return source, target, ADD if change.action == "add" else REMOVE

    def _node(self, item: str, node_id: str) -> int:
        try:
            return self._vocabulary.node(node_id)
        except UnknownNodeError as error:
            raise InvalidRequestError(f"'{item}': {error}") from None
