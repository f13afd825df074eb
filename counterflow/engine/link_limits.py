"""Parsing a query's constraints on links."""

from collections.abc import Sequence

import numpy as np

from counterflow.graphs.graph import Graph
from counterflow.graphs.link_changes import attribute_values, node_number, types_named
from counterflow.methods.search.link_limits import LinkLimits
from counterflow.queries import Constraints, LinkConstraints


def link_limits(constraints: Constraints | None, graph: Graph) -> LinkLimits:
    given = (constraints and constraints.links) or LinkConstraints()

    def nodes(key: str, ids: Sequence[str]) -> np.ndarray:
        found = [
            node_number(f"constraints.links.{key}.{place}", each, graph) for place, each in enumerate(ids)
        ]
        return np.array(found, np.int64)

    types = [kind for kind in graph.link_types if not kind.follows]
    if given.types is not None:
        named = [kind for name in given.types for kind in types_named("constraints.links.types", name, graph)]
        numbers = {kind.mirror if kind.follows else kind.number for kind in named}
        types = [kind for kind in types if kind.number in numbers]
    if given.attributes:
        values = attribute_values("constraints.links.attributes", given.attributes, graph)
        types = [k._replace(typical=np.where(np.isnan(values + k.typical), k.typical, values)) for k in types]
    return LinkLimits(
        types,
        given.scope == "nearby",
        given.add,
        given.remove,
        given.add and given.remove if given.set is None else given.set,
        given.direction,
        nodes("keep", given.keep),
        None if given.candidates is None else nodes("candidates", given.candidates),
        constraints.max_changes if constraints else None,
    )
