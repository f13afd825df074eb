"""Groups of features with their values: telling their kinds, filling their gaps, and joining them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from counterflow.features import WORD_PREFIX, Feature
from counterflow.graphs.kinds import matrix_features
from counterflow.graphs.matrices import dense
from counterflow.support.tables import limits
from counterflow.support.tables.table import counted

_LARGEST = float(np.finfo(np.float32).max)


class RawBlock(NamedTuple):
    """Named columns of values as they were read, (R, len(names)), with NaN for a gap.

    Attributes:
        where: Says where a row came from, for messages.
        categories: If there are any, the one column holds positions among them.
    """

    names: Sequence[str]
    x: np.ndarray | csr_array
    where: Callable[[int], str]
    categories: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, x: np.ndarray | sparse.sparray, names: Sequence[str] | None, where: Callable[[int], str]
    ) -> Self:
        """Copy any matrix as floats. Columns without names are called f0, f1, …."""
        dtype = np.float32 if x.dtype == np.float32 else np.float64
        x = csr_array(x, dtype=dtype, copy=True) if sparse.issparse(x) else np.array(x, dtype=dtype)
        return cls(names or [f"f{column}" for column in range(x.shape[1])], x, where)

    def codes(self) -> np.ndarray:
        """Return each row's position in `categories`, or -1 for a gap, (R,)."""
        return np.nan_to_num(self.x[:, 0], nan=-1).astype(np.int64)

    def select(self, wanted: Sequence[str]) -> tuple[np.ndarray | csr_array, Counter[str]]:
        """Return the `wanted` columns, with zeros for any it lacks, and count the entries of its others."""
        places = {name: place for place, name in enumerate(self.names)}
        stack = np.hstack if isinstance(self.x, np.ndarray) else partial(sparse.hstack, format="csr")
        padded = stack([self.x, np.zeros((self.x.shape[0], 1), self.x.dtype)])
        selected = padded[:, [places.pop(name, -1) for name in wanted]]
        counts = (self.x != 0).sum(0).tolist()
        return selected, +Counter({name: counts[place] for name, place in places.items()})


class Block(NamedTuple):
    """F features and their columns, (N, width), with the gaps filled.

    Attributes:
        missing: Where the gaps were, (N, F), if there were any.
    """

    features: tuple[Feature, ...]
    x: np.ndarray | csr_array
    missing: csr_array | None = None


def as_features(block: RawBlock, warnings: list[str]) -> Block:
    """Fill a block's gaps from its other rows, and tell its features' kinds from the values."""
    if not block.categories:
        missing = fill_gaps(block, warnings)
        return Block(*matrix_features(block.x, block.names), missing)
    (name,), codes, categories = block.names, block.codes(), block.categories
    if (gaps := codes < 0).any():
        codes[gaps] = commonest = np.bincount(codes[~gaps]).argmax()
        warnings.append(
            f"{counted(gaps.sum(), 'missing value')} replaced by {quote(categories[commonest])}, the "
            f"commonest, such as {quote(name)} in {block.where(int(gaps.argmax()))}."
        )
    rows = len(codes)
    one_hot = csr_array((np.ones(rows), codes, np.arange(rows + 1)), shape=(rows, len(categories)))
    missing = csr_array(gaps[:, None]) if gaps.any() else None
    return Block((Feature(name, "categorical", categories=categories),), one_hot, missing)


def fill_gaps(block: RawBlock, warnings: list[str]) -> csr_array | None:
    """Replace NaN in place, by the column's median or by 0 if sparse, and return a mask of any such cells.

    Infinite values are refused.
    """
    x, missing = block.x, None
    if isinstance(x, csr_array):
        x.sum_duplicates()
    values = x if isinstance(x, np.ndarray) else x.data

    def first(found: np.ndarray) -> tuple[str, str]:
        at = int(found.argmax())
        if isinstance(x, np.ndarray):
            row, column = divmod(at, x.shape[1])
        else:
            row, column = int(np.searchsorted(x.indptr, at, side="right")) - 1, x.indices[at]
        return quote(block.names[column]), block.where(row)

    if (infinite := (values > _LARGEST) | (values < -_LARGEST)).any():
        name, place = first(infinite)
        raise InvalidDataError(
            f"{place}: {name} is infinite, or beyond {_LARGEST:.1e}. Give a finite value, or leave it empty."
        )
    if (gaps := np.isnan(values)).any():
        name, place = first(gaps)
        filler = "the column's median" if isinstance(x, np.ndarray) else "0"
        warnings.append(
            f"{counted(gaps.sum(), 'missing value')} replaced by {filler}, such as {name} in {place}."
        )
        missing = csr_array(x != x)
        _fill(values, gaps)
    if isinstance(x, csr_array):
        x.eliminate_zeros()
    return missing


def _fill(values: np.ndarray, gaps: np.ndarray) -> None:
    if values.ndim == 1:
        values[gaps] = 0
        return
    for column in np.flatnonzero(gaps.any(axis=0)):
        known = values[~gaps[:, column], column]
        # The lower median is a value that occurs, so whole numbers stay whole.
        values[gaps[:, column], column] = np.quantile(known, 0.5, method="lower") if len(known) else 0


def join(blocks: Sequence[Block], where: str) -> Block:
    """Put blocks side by side, sparse if any is. A word whose name is taken gets a prefix."""
    features: list[Feature] = []
    taken = {feature.name for block in blocks for feature in block.features if not feature.word}
    for feature in (feature for block in blocks for feature in block.features):
        clash = feature.word and feature.name in taken
        features.append(replace(feature, name=WORD_PREFIX + feature.name) if clash else feature)
    rows, width = blocks[0].x.shape[0], sum(block.x.shape[1] for block in blocks)
    # One-hot blocks are sparse only to be small until here.
    stays_sparse = any(sparse.issparse(block.x) and not block.features[0].categories for block in blocks)
    limits.check_matrix(
        rows, width, sum(block.x.size for block in blocks) if stays_sparse else rows * width, where
    )
    if stays_sparse:
        x = sparse.hstack([csr_array(block.x) for block in blocks], format="csr")
    else:
        x = np.hstack([dense(block.x) for block in blocks])
    return Block(tuple(features), x, joined_missing(blocks))


def joined_missing(blocks: Sequence[Block]) -> csr_array | None:
    """Put the blocks' masks of missing cells side by side. Return None if no cell is missing."""
    if all(block.missing is None for block in blocks):
        return None
    masks = [
        sparse.coo_array((x.shape[0], len(features)), dtype=bool) if missing is None else missing.tocoo()
        for features, x, missing in blocks
    ]
    return sparse.hstack(masks, format="csr")
