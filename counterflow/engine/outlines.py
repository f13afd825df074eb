"""Cutting the outline that an answer about a pair or a whole graph is drawn on."""

import numpy as np

from counterflow.answers import Outline, OutlineNode
from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.features import first_columns
from counterflow.graphs.edit import Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import among, dense

MOST_NODES, MOST_LINKS = 128, 1_024
MOST_NEIGHBOURS = 12
"""How many of a source's other links are shown."""


def outline_of(graph: Graph, request: Request, result: Result) -> Outline:
    subject = request.subject
    touched = np.union1d(result.links.ends, np.array(result.nodes or [], np.int64))
    nodes, whole = _of_graph(graph, subject, touched) if request.graph else _of_pair(graph, subject, touched)
    edited = graph.edited(subject.given)
    links = edited.links_into(nodes)
    leading = np.array([not kind.follows for kind in graph.link_types], bool)[links.types]
    once = np.array([not kind.undirected for kind in graph.link_types], bool)[links.types] | (
        links.senders < links.receivers
    )
    ends = np.unique(
        links.table[:2, leading & once & among(links.senders, nodes) & (links.senders != links.receivers)],
        axis=1,
    )

    categories, feature = dict[int, str](), next((f for f in graph.features if f.categories), None)
    if feature is not None and request.graph:
        scored, first = nodes[nodes < graph.num_nodes], first_columns(graph.features)[feature.name]
        values = dense(edited.rows(scored))[:, first : first + feature.width].argmax(1)
        categories = {
            node: feature.categories[value] for node, value in zip(scored.tolist(), values, strict=True)
        }
    return Outline(
        nodes=[
            OutlineNode(node_id=graph.id_of(n), title=graph.title_of(n), category=categories.get(n))
            for n in nodes.tolist()
        ],
        links=[(graph.id_of(source), graph.id_of(target)) for source, target in ends.T[:MOST_LINKS].tolist()],
        directed=graph.directed,
        feature=feature.name if feature and categories else None,
        whole=whole and ends.shape[1] <= MOST_LINKS,
    )


def _of_graph(graph: Graph, subject: Subject, touched: np.ndarray) -> tuple[np.ndarray, bool]:
    if graph.size <= MOST_NODES:
        return np.arange(graph.size), True
    near = graph.both_ways(subject.given).subgraph(touched if len(touched) else (0,), 8).nodes
    return np.sort(near[:MOST_NODES]), False


def _of_pair(graph: Graph, subject: Subject, touched: np.ndarray) -> tuple[np.ndarray, bool]:
    shown = np.union1d(touched, subject.nodes)
    others = np.setdiff1d(graph.both_ways(subject.given).neighbours(subject.node), shown)
    return np.union1d(shown, others[:MOST_NEIGHBOURS]), len(others) <= MOST_NEIGHBOURS
