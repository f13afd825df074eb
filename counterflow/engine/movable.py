"""Parsing whose features a request may change, and the features that it gives other nodes."""

from collections.abc import Mapping

import numpy as np

from counterflow.engine.drafts import DraftReader
from counterflow.engine.held import Held
from counterflow.engine.request import Movable, Request
from counterflow.errors import InvalidRequestError, quote
from counterflow.graphs.graph import Graph
from counterflow.graphs.link_changes import node_number
from counterflow.queries import Constraints, Values

MOST_NEIGHBOURS = 128
"""Of a node with more, only this many may change: those with the fewest links, whose messages count most."""
MOST_NODES = 1_000


def movable_of(request: Request, constraints: Constraints | None, graph: Graph, held: Held) -> Movable | None:
    """Find the nodes that `constraints.nodes` means. None is for a node's own features alone."""
    wanted, subject, most = (constraints and constraints.nodes) or "own", request.subject, MOST_NODES
    if isinstance(wanted, list):
        nodes = np.unique([editable(f"constraints.nodes.{n}", name, graph) for n, name in enumerate(wanted)])
    elif wanted == "own":
        nodes = np.array(subject.nodes if request.graph else [subject.node])
    elif request.graph:
        raise InvalidRequestError(
            "'constraints.nodes': A whole graph has no neighbours. List its nodes, or leave it out."
        )
    else:
        around = graph.both_ways(subject.given)
        nodes, most = _neighbours(graph, request), MOST_NEIGHBOURS
        nodes = nodes[around.degrees(nodes).argsort(kind="stable")]
    if request.heading is None and wanted == "own":
        return None
    return movable(request, np.sort(nodes[:most]), graph, held)._replace(complete=len(nodes) <= most)


def movable(request: Request, nodes: np.ndarray, graph: Graph, held: Held) -> Movable:
    own = None if request.graph else request.subject.node
    unknown = (request.assumed or () if node == own else graph.blanks(node) for node in nodes.tolist())
    return Movable(nodes, held.of_each(unknown, request.freed))


def other_rows(
    field: str, given: Mapping[str, Values], request: Request, graph: Graph, drafts: DraftReader
) -> dict[int, np.ndarray]:
    """Write each node's `given` values into its row, with the formulas that follow from them."""
    edited, rows = graph.edited(request.subject.given), dict[int, np.ndarray]()
    for name, values in given.items():
        node = editable(field, name, graph)
        if node == request.subject.node and not request.graph:
            raise InvalidRequestError(
                f"'{field}': {quote(name)} is the subject itself. Give its values in 'features'."
            )
        drafts.suppose(rows.setdefault(node, edited.row(node)), values, graph.blanks(node))
    return rows


def editable(field: str, node_id: str, graph: Graph) -> int:
    """Look up a node whose features can be changed."""
    if (node := node_number(field, node_id, graph)) >= graph.num_nodes:
        raise InvalidRequestError(
            f"'{field}': Only the features of nodes of the type {quote(graph.as_pyg.node_types[0])} can "
            f"change, and {quote(node_id)} is of another type."
        )
    return node


def _neighbours(graph: Graph, request: Request) -> np.ndarray:
    """List the nodes of the scored type that have a link to or from the subject, after its what-ifs."""
    node, given = request.subject.node, request.subject.given
    near = np.union1d(graph.both_ways(given).neighbours(node), [node])
    links = graph.edited(given).links_into(near).table[:2]
    linked = np.unique(links[:, (links == node).any(0)])
    return linked[(linked != node) & (linked < graph.num_nodes)]
