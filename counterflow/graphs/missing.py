"""A graph's mask of missing cells, and marking those that hold a code for "not known"."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array, csr_array

from counterflow.features import first_columns
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import dense
from counterflow.profile import Profile
from counterflow.support.display import number


def missing_of(graph: Graph) -> csr_array:
    """Return a graph's mask of missing cells, or an empty one."""
    shape = graph.num_nodes, len(graph.features)
    return csr_array(shape, dtype=bool) if graph.missing is None else graph.missing


def with_codes(graph: Graph, profile: Profile, fill: bool = True) -> Graph:
    """Mark as missing the cells that hold one of the profile's `missing` codes.

    Args:
        fill: Give such a number the median of its column's known values. A category stays as it is.
    """
    coded = [(place, f) for place, f in enumerate(graph.features) if profile.of(f.name).missing]
    if not coded:
        return graph
    x = graph.x.copy() if fill else graph.x
    first, missing = first_columns(graph.features), missing_of(graph)
    for place, feature in coded:
        codes, column = profile.of(feature.name).missing, first[feature.name]
        values = dense(x[:, column : column + feature.width])
        if feature.categories:
            blank = values @ np.isin(feature.categories, list(map(number, codes))) > 0
        else:
            blank = np.isin(values[:, 0], np.array(codes, values.dtype)) | dense(missing[:, [place]])[:, 0]
        (rows,) = blank.nonzero()
        missing = missing + coo_array((blank[rows], (rows, np.full(len(rows), place))), missing.shape).tocsr()
        if fill and not feature.categories and 0 < len(rows) < len(blank):
            median = np.quantile(values[~blank, 0], 0.5, method="lower")
            if isinstance(x, np.ndarray):
                x[rows, column] = median
            else:
                cells = rows, np.full(len(rows), column)
                x = x - coo_array((values[rows, 0], cells), x.shape).tocsr()
                x = x + coo_array((np.full(len(rows), median), cells), x.shape).tocsr()
    return replace(graph, x=x, missing=missing.sorted_indices() if missing.nnz else None)
