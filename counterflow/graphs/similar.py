"""`SimilarRows`, a search for the nearest rows of a matrix, at a cost that does not grow with it."""

import numpy as np

from counterflow.graphs.matrices import Matrix

MOST_COMPARED = 8_192
_MOST_CELLS, _CELL_SIZE = 1_024, 128


class SimilarRows:
    """An inverted-file index. Each row belongs to the cell of the nearest of some random rows.

    A search compares the rows of the nearest cells, `MOST_COMPARED` in all. So it is exact up to that many.
    """

    def __init__(self, rows: Matrix) -> None:
        count = rows.shape[0]
        cells = min(count // _CELL_SIZE, _MOST_CELLS) if count > MOST_COMPARED else 1
        self._rows, self._centres = rows, rows[np.random.default_rng(0).choice(count, cells, replace=False)]
        self._squares = _squares(rows)
        cell = np.zeros(count, np.int64)
        if cells > 1:
            from sklearn.metrics import pairwise_distances_argmin

            cell = pairwise_distances_argmin(rows, self._centres)
        self._members = np.split(
            cell.argsort(kind="stable"), np.bincount(cell, minlength=cells).cumsum()[:-1]
        )

    def nearest(self, row: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the places of the `count` rows nearest to `row`, (D,), and their Euclidean distances."""
        parts, total = [], 0
        for cell in (_squares(self._centres) - 2 * (self._centres @ row)).argsort():
            parts.append(self._members[cell][: MOST_COMPARED - total])
            if (total := total + len(parts[-1])) == MOST_COMPARED:
                break
        places, row = np.sort(np.concatenate(parts)), row.astype(np.float64)
        squares = self._squares[places] - 2 * (self._rows[places] @ row) + row @ row
        best = squares.argsort(kind="stable")[:count]
        return places[best], np.sqrt(squares[best].clip(0))


def _squares(rows: Matrix) -> np.ndarray:
    return np.asarray((rows * rows).sum(1, dtype=np.float64))
