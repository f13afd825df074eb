"""Applying a model's profile to an extension's rows: its codes for "not known", and its formulas."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, hstack

from counterflow.expressions import parse
from counterflow.features import first_columns
from counterflow.graphs.changes import Cells
from counterflow.graphs.formulas import formula_order, worked_out
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.graphs.matrices import Matrix, dense
from counterflow.graphs.missing import with_codes
from counterflow.models.parts import BundleParts
from counterflow.profile import Profile


def without_codes(cells: Cells, parts: BundleParts, profile: Profile) -> Cells:
    """Mark the cells that hold a declared code as missing, and give such a number the typical value.

    A user's own model keeps the codes, since it was trained on them.
    """
    features, count = parts.graph.features, cells.x.shape[0]
    rows = Graph(
        ids=[""] * count,
        edges=np.empty((2, 0), np.int64),
        features=features,
        x=cells.x,
        classes=(),
        labels=np.full(count, UNLABELLED),
    )
    if (coded := with_codes(rows, profile, fill=False).missing) is None:
        return cells
    x, first = cells.x, first_columns(features)
    places = [place for place in np.unique(coded.indices) if not features[place].categories]
    if places and not parts.reads_codes:
        columns = [first[features[place].name] for place in places]
        typical = parts.scales.typical.numpy()[columns]
        x = _replaced(x, columns, np.where(dense(coded[:, places]), typical, dense(x[:, columns])))
    return Cells(x, cells.missing + coded)


def with_formulas(
    cells: Cells, stored: Cells, new: np.ndarray, parts: BundleParts, profile: Profile
) -> Cells:
    """Fill the NaN of each formula's column. A known node whose inputs stay the same keeps its value.

    A result is missing if an input is, or if it is no finite number. Then it gets the typical value.

    Args:
        stored: What the rows' nodes held before, where they are not `new`, (R,).
    """
    features = parts.graph.features
    first, places = first_columns(features), {feature.name: place for place, feature in enumerate(features)}
    for name in formula_order(profile):
        own = profile.of(name)
        involved = [name, *parse(own.formula or "").columns]
        columns, at = [first[each] for each in involved], [places[each] for each in involved]
        (now, blank), (before, was_blank) = (
            (dense(each.x[:, columns]), dense(each.missing[:, at])) for each in (cells, stored)
        )
        # One formula at a time, so that a later one reads a value that the row gives for this one.
        value = worked_out(Profile(features={name: own}), features, cells.x)[name]
        finite = np.isfinite(value)
        value = np.where(finite, value, float(parts.scales.typical[first[name]]))
        if parts.reads_codes:  # It holds codes, on which arithmetic would mean nothing.
            stand_in = next(iter(own.missing), float(parts.scales.typical[first[name]]))
            value = np.where(blank[:, 1:].any(1), stand_in, value)
        changed = new | ((now.astype(before.dtype) != before) | (blank != was_blank))[:, 1:].any(1)
        cases = [~np.isnan(now[:, 0]), ~changed]
        value = np.select(cases, [now[:, 0], before[:, 0]], value)
        missing = np.select(cases, [blank[:, 0], was_blank[:, 0]], ~finite | blank[:, 1:].any(1))
        cells = Cells(
            _replaced(cells.x, columns[:1], value[:, None]),
            _replaced(cells.missing, at[:1], missing[:, None]),
        )
    return cells


def _replaced(matrix: Matrix, columns: Sequence[int], values: np.ndarray) -> Matrix:
    """Copy a matrix, with other values in some columns."""
    order = np.arange(matrix.shape[1])
    order[columns] = len(order) + np.arange(len(columns))
    if isinstance(matrix, np.ndarray):
        return np.hstack([matrix, values])[:, order]
    return hstack([matrix, csr_array(values)], format="csr")[:, order].sorted_indices()
