"""A lazy top-k: a heap sort, highest first, that runs only as far as it is asked to."""

import numpy as np

from counterflow.fast.cpu.jit import compiled, struct, variable
from counterflow.fast.cpu.vectors import integers


@struct
class Ranking:
    """A partial sort. The first `ranked` indices of `order` are final, and the rest wait in `heap`."""

    worth: np.ndarray
    heap: np.ndarray
    order: np.ndarray
    ranked: int


@compiled
def ranking_of(worth: np.ndarray, floor: float) -> Ranking:
    """Start a ranking of the values above `floor`. A tie goes to the lower index."""
    heap, size = integers(len(worth)), variable(0)
    for place in range(len(worth)):
        heap[size] = place
        size += worth[place] > floor
    for root in range(size // 2 - 1, -1, -1):
        _sink(heap, worth, root, size)
    return Ranking(worth, heap, integers(size), 0)


@compiled
def top(ranking: Ranking, most: int) -> np.ndarray:
    """Return the indices of the `most` highest values, highest first."""
    worth, heap, order = ranking.worth, ranking.heap, ranking.order
    for taken in range(ranking.ranked, min(most, len(order))):
        left = len(order) - taken - 1
        order[taken], heap[0] = heap[0], heap[left]
        _sink(heap, worth, variable(0), left)
        ranking.ranked += 1
    return order[:most]


@compiled
def best_first(worth: np.ndarray, floor: float, most: int) -> np.ndarray:
    return top(ranking_of(worth, floor), most)


@compiled
def _sink(heap: np.ndarray, worth: np.ndarray, at: int, size: int) -> None:
    sinking = heap[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            left, right = heap[child], heap[child + 1]
            child += (worth[right] > worth[left]) | ((worth[right] == worth[left]) & (right < left))
        rising = heap[child]
        if worth[sinking] > worth[rising] or (worth[sinking] == worth[rising] and sinking < rising):
            break
        heap[at], at = rising, child
    heap[at] = sinking
