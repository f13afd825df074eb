"""Reading the types of a PyG graph's links: their attributes, and which types mirror each other."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from counterflow.graphs.links import ONE_WAY, LinkType


class Relation(NamedTuple):
    """The stored links of one type.

    Attributes:
        key: PyG's edge type, a value of `edge_type`, or None.
        ends: The node types of its sources and targets.
        pairs: Its senders and receivers, in the whole graph's numbers, (2, E).
        tensors: Its attributes, (E, …) each, by their keys.
    """

    key: tuple[str, str, str] | int | None
    ends: tuple[int, int]
    pairs: np.ndarray
    tensors: Mapping[str, Tensor]


def column_names(key: str, tensor: Tensor) -> list[str]:
    """Name the columns of a link tensor: by its key alone, or as edge_attr0, edge_attr1 and so on."""
    width = tensor.shape[1:].numel()
    return [key] if width == 1 and key != "edge_attr" else [f"{key}{column}" for column in range(width)]


def as_columns(tensor: Tensor) -> np.ndarray:
    return tensor.reshape(len(tensor), tensor.shape[1:].numel()).double().numpy()


def is_one_hot(rows: np.ndarray) -> bool:
    return rows.shape[1] > 1 and bool(((rows == 0) | (rows == 1)).all() and (rows.sum(1) == 1).all())


def one_hot_groups(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each run of neighbouring columns in which every row has exactly one 1, and else zeros."""
    binary, first = ((rows == 0) | (rows == 1)).all(0), 0
    while first < rows.shape[1]:
        end, ones = first, np.zeros(len(rows))
        while end < rows.shape[1] and binary[end] and not (ones * rows[:, end]).any():
            ones, end = ones + rows[:, end], end + 1
        if is_group := end > first + 1 and ones.all():
            yield np.arange(first, end)
        first = end if is_group else first + 1


def link_types(relations: Sequence[Relation], names: Sequence[str], directed: bool | None) -> list[LinkType]:
    """Describe each relation as a type. `names` are all attributes', and `directed` overrules the data."""
    mirrors = _mirrors(relations) if directed is None else [ONE_WAY if directed else 0]
    typical = [_typical(relation, names) for relation in relations]
    verbs = Counter(key[1] for key, *_ in relations if isinstance(key, tuple))
    types = []
    for number, (relation, mirror) in enumerate(zip(relations, mirrors, strict=True)):
        key, own = relation.key, typical[number]
        aliases: tuple[str, ...] = () if key is None else (str(key),)
        if isinstance(key, tuple):
            aliases = (key[1], "__".join(key))[:: 1 if verbs[key[1]] == 1 else -1]
        paired = mirror not in (ONE_WAY, number)
        types.append(
            LinkType(
                number,
                mirror,
                np.where(np.isnan(own), typical[mirror], own) if paired else own,
                *relation.ends,
                follows=paired and (_is_reverse(relation), number) > (_is_reverse(relations[mirror]), mirror),
                name=next(iter(aliases), None),
                aliases=aliases,
            )
        )
    return types


def _typical(relation: Relation, names: Sequence[str]) -> np.ndarray:
    """Find each attribute's median over links that are no self-loops. One-hot columns take their mode."""
    typical, (senders, receivers) = dict.fromkeys(names, np.nan), relation.pairs
    for key, tensor in relation.tensors.items():
        rows = as_columns(tensor)[senders != receivers]
        values = np.full(rows.shape[1], float(key == "edge_weight"))
        if len(rows):
            values = np.quantile(np.nan_to_num(rows), 0.5, axis=0, method="lower")
            for group in one_hot_groups(rows):
                values[group] = group == group[rows[:, group].sum(0).argmax()]
        typical |= zip(column_names(key, tensor), values, strict=True)
    return np.array(list(typical.values()), np.float64)


def _is_reverse(relation: Relation) -> bool:
    return isinstance(relation.key, tuple) and relation.key[1].startswith("rev_")


def _mirrors(relations: Sequence[Relation]) -> list[int]:
    """Pair the types that PyG names as each other's reverse, and then those that the links show to be."""
    mirrors, numbers = [ONE_WAY] * len(relations), {each.key: place for place, each in enumerate(relations)}
    for key, number in numbers.items():
        if isinstance(key, tuple) and (other := numbers.get((key[2], f"rev_{key[1]}", key[0]))) is not None:
            mirrors[number], mirrors[other] = other, number
    for number, relation in enumerate(relations):
        free = (other for other in range(number, len(relations)) if mirrors[other] == ONE_WAY)
        if mirrors[number] == ONE_WAY:
            for other in free:
                if (relation.key is None or relation.pairs.size) and _reverses(relation, relations[other]):
                    mirrors[number], mirrors[other] = other, number
                    break
    return mirrors


def _reverses(one: Relation, other: Relation) -> bool:
    """Test whether `other` holds just the reverse of each link of `one`, with the same attributes."""
    if one.ends != other.ends[::-1] or not np.array_equal(one.pairs.sum(1), other.pairs.sum(1)[::-1]):
        return False
    # Other tensors of whole numbers are mostly ids and masks, which differ between a link's two directions.
    shared = sorted(one.tensors.keys() & other.tensors.keys())
    keys = [
        key for key in shared if key in ("edge_weight", "edge_attr") or one.tensors[key].is_floating_point()
    ]
    forward, backward = (
        np.column_stack([*pairs, *(np.nan_to_num(as_columns(each.tensors[key])) for key in keys)])
        for each, pairs in ((one, one.pairs), (other, other.pairs[::-1]))
    )
    if forward.shape != backward.shape:
        return False
    forward, backward = (rows[np.lexsort(rows.T[2::-1])] for rows in (forward, backward))
    return np.array_equal(forward[:, :2], backward[:, :2]) and np.allclose(forward, backward, 1e-6, 0)
