"""Features in a file of their own: Matrix Market, NumPy, SciPy, a JSON map or a table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import limits
from counterflow.support.tables.files import open_text, stem, suffix
from counterflow.support.tables.table import column_names, counted
from training.sources.arrays import ARRAYS, check_matrix, read_array
from training.sources.blocks import RawBlock
from training.sources.lists import incidence
from training.sources.node_tables import read_feature_table
from training.sources.options import SourceOptions

MATRICES = {*ARRAYS, ".json"}
VOCABULARIES = {"vocabulary", "vocab", "feature_names"}


def read_features(path: Path, options: SourceOptions, ids: Sequence[str], warnings: list[str]) -> RawBlock:
    """Read a row of features for each of `ids`. A `vocabulary.txt` beside the file may name them."""
    names = None
    if suffix(path) == ".json":
        with open_text(path, options.encoding) as stream:
            x, names = _from_map(json.load(stream), path, ids, options.encoding, warnings)
    elif suffix(path) in MATRICES:
        x = read_array(path)
    else:
        x, names = read_feature_table(path, options, ids, warnings)
    check_matrix(x, len(ids), path.name)
    names = names or _vocabulary(path, options.encoding)
    if names is not None and len(names) != x.shape[1]:
        raise InvalidDataError(
            f"{path.name} has {x.shape[1]:,} columns, but the vocabulary beside it has {len(names):,} lines. "
            "List one name a line for every column, or remove the vocabulary."
        )
    return RawBlock.of(x, names, lambda row: f"{path.name}, node {quote(ids[row])}")


def _vocabulary(beside: Path, encoding: str) -> list[str] | None:
    for path in sorted(beside.parent.iterdir()):
        if stem(path) in VOCABULARIES and suffix(path) == ".txt":
            with open_text(path, encoding) as stream:
                return column_names([line for line in stream if line.strip()], path.name)
    return None


def _from_map(
    lists: object, path: Path, ids: Sequence[str], encoding: str, warnings: list[str]
) -> tuple[np.ndarray | csr_array, list[str] | None]:
    """Read a JSON map from each id to its features' names or numbers, or to its whole vector."""
    if not isinstance(lists, dict) or not all(isinstance(items, list) for items in lists.values()):
        raise InvalidDataError(f'{path.name} must map each node id to a list, as in {{"7": [0, 12]}}.')
    _report_mismatch(lists, path.name, ids, warnings)
    rows = [lists.get(node, []) for node in ids]
    items = [item for row in rows for item in row]
    kinds = set(map(type, items))
    names = None
    if kinds == {str}:
        names = sorted(set(items))
        position = {name: column for column, name in enumerate(names)}
        items = [position[item] for item in items]
    elif kinds and kinds <= {int, float} and _are_vectors(rows, items):
        width = max(map(len, rows))
        return np.array([row or [np.nan] * width for row in rows], np.float64), None
    elif kinds != {int} or min(items) < 0:
        raise InvalidDataError(
            f"The lists in {path.name} must hold feature names, or feature numbers from 0, or vectors of "
            "one length."
        )
    width = max(max(items) + 1, 0 if names else len(_vocabulary(path, encoding) or ()))
    limits.check(width, limits.MAX_FEATURES, "features", path.name)
    return incidence(np.repeat(np.arange(len(ids)), list(map(len, rows))), items, len(ids), width), names


def _are_vectors(rows: list[list[Any]], items: list[Any]) -> bool:
    """Whether lists are vectors. Feature numbers are whole, from 0, and seldom repeat within a list."""
    filled = [row for row in rows if row]
    if len(set(map(len, filled))) > 1:
        return False
    repeats = sum(len(set(row)) < len(row) for row in filled)
    return min(items) < 0 or float in map(type, items) or 2 * repeats > len(filled)


def _report_mismatch(lists: dict[str, Any], name: str, ids: Sequence[str], warnings: list[str]) -> None:
    absent = [node for node in ids if node not in lists]
    if len(absent) == len(ids):
        raise InvalidDataError(
            f"{name} has none of the node ids, such as {quote(ids[0])}. Name their column with --id."
        )
    if absent:
        warnings.append(
            f"{name} has no features for {counted(len(absent), 'node')}, such as {quote(absent[0])}."
        )
    if unknown := sorted(lists.keys() - set(ids)):
        warnings.append(
            f"{name}: {counted(len(unknown), 'unknown node')} left out, such as {quote(unknown[0])}."
        )
