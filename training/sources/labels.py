"""The nodes' classes, their split, and features that give the class away."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import UNLABELLED, Split
from counterflow.support.tables import limits
from counterflow.support.tables.categories import Categories, read_categories
from counterflow.support.tables.names import key, listed
from counterflow.support.tables.table import MISSING, Table, counted, is_missing, mask, matches
from training.sources.blocks import Block

SMALLEST_CLASS = 3
"""One node each to train, validate and test on."""
_PARTS = {
    **dict.fromkeys(["train", "training"], Split.TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev"], Split.VALIDATION),
    **dict.fromkeys(["test", "testing"], Split.TEST),
}
_MASKS = {f"{name}_mask": part for name, part in _PARTS.items()}
# These name a split only if their values do.
_SPLIT_WORDS = ("split", "set", "partition", "fold")
# A column gives the label away if it alone removes this share of the majority guess's errors.
_LEAK = 0.9
_LEAK_SAMPLE = 5000


def read_labels(table: Table, column: str, unlabelled: Sequence[str], warnings: list[str]) -> Categories:
    where = f"Column {quote(column)} of {table.name}"
    too_many = InvalidDataError(
        f"{where} has more than {limits.MAX_CLASSES:,} classes, which is the limit. "
        "Name a column of classes with --label."
    )
    # Gaps and other spellings are no classes, but millions of values must not be read to find that out.
    if len(pc.unique(table.text(column))) > limits.MAX_SPELLINGS:
        raise too_many
    found = read_categories(table, column, warnings, unlabelled)
    several = _several_classes(table, found)
    if len(found.names) > limits.MAX_CLASSES:
        raise InvalidDataError(f"{too_many} {several}".strip())
    labelled = np.flatnonzero(found.codes != UNLABELLED)
    if not found.names:
        raise InvalidDataError(f"{where} is empty. Name the column of classes with --label.")
    if len(found.names) == 1:
        raise InvalidDataError(
            f"{where} has a single class, {quote(found.names[0])} from {table.unit} "
            f"{table.places[labelled[0]]} on. Label nodes of at least two classes, or name another column "
            "with --label."
        )
    if len(found.names) > max(10, len(labelled) / 2):
        raise InvalidDataError(
            f"{where} has {len(found.names):,} different values in {len(labelled):,} rows, so it does not "
            f"hold classes. Group its values, or name another with --label: {listed(table.names)}. "
            f"{several}".strip()
        )
    warnings.extend(filter(None, [several]))
    warnings.extend(_doubtful_classes(table, found))
    return found


def _several_classes(table: Table, found: Categories) -> str:
    """Warn of labels that seem to list several classes, or return an empty string."""
    split = [{part.strip("[](){}'\" ") for part in re.split("[;|,]", name)} - {""} for name in found.names]
    uses, classes = Counter(part for parts in split for part in parts), set(found.names)

    def is_mixture(name: str, parts: set[str]) -> bool:
        words = re.split(r"\s*[\s/+&:,]\s*", name)
        recur = len(parts) > 1 and max(uses[part] for part in parts) > 1
        return (recur and not re.fullmatch(r"-?\d+,\d+", name)) or (len(words) > 1 and set(words) <= classes)

    rows = np.isin(found.codes, np.flatnonzero(list(map(is_mixture, found.names, split))))
    if not rows.any():
        return ""
    return (
        f"The labels of {counted(rows.sum(), 'node')} seem to hold several classes, such as "
        f"{quote(found.names[found.codes[rows][0]])} ({table.where(int(rows.argmax()))}). A node has one "
        "class here, so each mixture is a class of its own. Keep one in each cell, or train on one at a time."
    )


def _doubtful_classes(table: Table, found: Categories) -> Iterator[str]:
    if (gaps := found.codes == UNLABELLED).any():
        yield (
            f"{counted(gaps.sum(), 'node')} without a label, such as {table.where(int(gaps.argmax()))}: "
            "kept in the graph, but not learnt from."
        )
    sizes = np.bincount(found.codes[~gaps])
    for code, name in enumerate(found.names):
        place = table.where(int((found.codes == code).argmax()))
        if sizes[code] < SMALLEST_CLASS:
            yield (
                f"Class {quote(name)} has only {counted(sizes[code], 'node')} ({place}), too few to split "
                "for training, validation and test. Correct it if it is misspelt, or label more."
            )
        if name.lower() in (*MISSING, "unknown", "unlabelled", "unlabeled") or (
            name == "-1" and "0" in found.names
        ):
            yield f"{quote(name)} is read as a class ({place}). If it means none, name it with --unlabelled."


def split_columns(table: Table, names: Sequence[str]) -> list[str]:
    def holds_parts(name: str) -> bool:
        return 2 * pc.sum(pc.is_in(pc.utf8_lower(table.text(name)), pa.array(_PARTS))).as_py() > len(table)

    return [
        name
        for name in names
        if key(name) in ("split", *_MASKS) or (key(name).endswith(_SPLIT_WORDS) and holds_parts(name))
    ]


def read_split(
    table: Table, columns: Sequence[str], labels: Categories, warnings: list[str]
) -> np.ndarray | None:
    """Read a `split` column, or `train_mask` and its like. Return None if no node is for training."""
    split = np.full(len(table), Split.UNUSED, np.int8)
    for column in columns:
        cells = pc.utf8_lower(table.text(column))
        if key(column) in _MASKS:
            split[matches(cells, r"^(true|yes|1|1\.0)$")] = _MASKS[key(column)]
            continue
        for name, part in _PARTS.items():
            split[mask(pc.equal(cells, name))] = part
        if (unknown := (split == Split.UNUSED) & ~is_missing(cells)).any():
            row = int(unknown.argmax())
            warnings.append(
                f"Column {quote(column)}: {counted(unknown.sum(), 'value')} other than train, val and test, "
                f"such as {quote(cells[row].as_py())} ({table.where(row)}), read as none of them."
            )
    if labels.names:
        split[labels.codes == UNLABELLED] = Split.UNUSED
    trained = set(np.unique(labels.codes[split == Split.TRAIN]))
    if not trained:
        if columns:
            warnings.append(
                f"No labelled node is marked for training in {listed(columns)}, so a split is drawn."
            )
        return None
    if absent := [name for code, name in enumerate(labels.names) if code not in trained]:
        warnings.append(
            f"The split has no training node of {listed(absent)}. --ignore {','.join(columns)} draws another."
        )
    return split


def leaks(blocks: Sequence[Block], labels: np.ndarray) -> Iterator[tuple[str, float]]:
    """Yield each column that nearly gives the label away, with the share of nodes that it gets right."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != UNLABELLED))[:_LEAK_SAMPLE]
    y = labels[rows]
    classes, allowed = len(np.unique(y)), (1 - _LEAK) * (len(y) - np.bincount(y).max())
    for features, x, _ in blocks:
        # With fewer rows than this, any column can fit the labels by chance.
        if len(y) < 5 * max(classes, features[0].width, 4) or not allowed:
            continue
        groups = {}
        if isinstance(x, np.ndarray):
            # In a column's order the class changes once for each cut, and at most twice for each error.
            changes = np.count_nonzero(np.diff(y[x[rows].argsort(axis=0)], axis=0), axis=0)
            suspects = np.flatnonzero(changes <= classes + 2 * allowed)
            groups = {features[j].name: _intervals(x[rows, j], y, classes + 1) for j in suspects}
        elif features[0].categories:
            groups = {features[0].name: x.indices[rows]}
        for name, group in groups.items():
            right = csr_array((np.ones(len(y)), (group, y))).max(axis=1).sum()
            if len(y) - right <= allowed:
                yield name, float(right / len(y))


def _intervals(values: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Cut the values into the `count` intervals that best tell the classes apart. Return each one's."""
    from sklearn.tree import DecisionTreeClassifier

    # Ranks, because the tree would round the values to float32.
    ranks = np.unique(values, return_inverse=True)[1][:, None]
    return DecisionTreeClassifier(max_leaf_nodes=count, random_state=0).fit(ranks, y).apply(ranks)
