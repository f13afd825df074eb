"""Giving an adopted model the links of its source, with their directions, weights and attributes."""

import warnings
from dataclasses import replace

import numpy as np
import torch

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import Graph, ListedLinks
from counterflow.graphs.links import link_keys
from counterflow.graphs.pyg_data import PygData
from counterflow.graphs.pyg_template import Form, torch_name


def with_links(graph: Graph, directed: bool | None, dtype: torch.dtype) -> Graph:
    """Give the graph its `data`: the links that the module is to get.

    Args:
        directed: Whether each listed link goes one way only. None takes that from the list, or refuses.
    """
    from torch_geometric.data import Data

    listed = graph.listed or ListedLinks(np.hstack([graph.edges, graph.edges[::-1]]))
    graph, (sources, targets) = replace(graph, listed=None), listed.pairs
    one_way = ~np.isin(link_keys(targets, sources, 0), link_keys(sources, targets, 0))
    if directed is None and not listed.exact and one_way.any():
        if (others := int(np.sum(~one_way & (sources != targets)))) > 0:
            raise InvalidDataError(
                f"The source lists {others:,} links in both directions, and {one_way.sum():,} in one. Give "
                "--directed if the model was trained on them as listed, or --undirected if on each both ways."
            )
        warnings.warn(
            "Each link is listed once, and the model gets it both ways. If it was trained on one-way links, "
            "give --directed.",
            stacklevel=3,
        )
        directed = False
    if directed is False:
        listed = _both_ways(listed, graph)
    named = {"edge_weight": listed.weights, "edge_attr": listed.attributes}
    tensors = {key: torch.from_numpy(values).to(dtype) for key, values in named.items() if values is not None}
    names = {f"edge_attr{column}": name for column, name in enumerate(listed.attribute_names)}
    form = Form(
        directed=directed,
        attribute_names=names | ({"edge_weight": listed.weight_name} if listed.weight_name else {}),
        x_dtype=torch_name(dtype) if graph.features else None,
        x_shape=graph.x.shape[1:],
    )
    edge_index = torch.from_numpy(np.ascontiguousarray(listed.pairs))
    return replace(
        graph, data=PygData(Data(edge_index=edge_index, num_nodes=graph.num_nodes, **tensors), form)
    )


def is_plain(graph: Graph) -> bool:
    """Test whether a graph's `data` says no more than its `edges` do, but for their order."""
    data = graph.as_pyg
    simple = len(data.links) == 2 * graph.edges.shape[1] == 2 * graph.num_links and not graph.directed
    return simple and not data.default_names and data.form.x_dtype == "float32"


def _both_ways(listed: ListedLinks, graph: Graph) -> ListedLinks:
    """List each link once in each direction, in order, as PyG's `to_undirected` does."""
    pairs = np.hstack([listed.pairs, listed.pairs[::-1]])
    _, first, same = np.unique(link_keys(pairs[0], pairs[1], 0), return_index=True, return_inverse=True)

    def merged(values: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        values = np.concatenate([values, values])
        for link in np.argwhere(values != values[first][same])[:1, 0]:
            ends = " and ".join(quote(graph.ids[node]) for node in pairs[:, link])
            raise InvalidDataError(
                f"The link between {ends} is listed with different values, so it is no single undirected "
                "link. Give --directed, or list it once with the value that the model was trained on."
            )
        return values[first]

    return listed._replace(
        pairs=pairs[:, first], weights=merged(listed.weights), attributes=merged(listed.attributes)
    )
