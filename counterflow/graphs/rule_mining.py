"""Mining of rules between binary features: patterns that no node breaks and that chance is unlikely to give.

Words are exempt, since thousands of them keep rules by chance.
"""

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import gammaln

from counterflow.features import first_columns
from counterflow.graphs.graph import Graph
from counterflow.graphs.rules import MOST_FLAGS
from counterflow.profile import Rule

_MOST_CHANCE = 1e-3
"""The highest probability with which independent columns may satisfy an accepted rule."""
_FALSE_RULES = 0.05
"""The highest expected number of rules, in all, that independent columns may give."""
_COVER_STEPS = 2_000


def find_rules(graph: Graph) -> list[Rule]:
    """Find the rules in a graph's features: one-hot groups, other exclusive groups, then implications."""
    first, rows = first_columns(graph.features), graph.num_nodes
    names = [feature.name for feature in graph.features if feature.kind == "binary" and not feature.word]
    if len(names) < 2:
        return []
    flags = csc_array(graph.x[:, [first[name] for name in names]] != 0).astype(np.int64)
    ones = flags.sum(0)
    varied = np.sort(np.argsort(-np.minimum(ones, rows - ones), kind="stable")[:MOST_FLAGS])
    varied = varied[(ones[varied] > 0) & (ones[varied] < rows)]
    names, flags, ones = [names[j] for j in varied], flags[:, varied], ones[varied]
    both, others = (flags.T @ flags).toarray(), ~np.eye(len(names), dtype=bool)
    apart = _chance_of_none(ones[:, None], ones, rows)
    within = _chance_of_none(ones[:, None], rows - ones, rows)
    threshold = _threshold(np.concatenate([apart[np.triu(others)], within[others]]))

    exclusive = both == 0
    one_hot = _one_hot_groups(csr_array(flags), exclusive, ones)
    evident = exclusive & (apart <= threshold)
    for group in one_hot:
        evident[np.ix_(group, group)] = False
    implications = np.argwhere((both == ones[:, None]) & others & (within <= threshold))
    return [
        *(Rule(exactly_one=[names[j] for j in group]) for group in one_hot),
        *(
            Rule(at_most_one=[names[j] for j in group])
            for group in _exclusive_groups(evident, exclusive, ones, rows, threshold)
        ),
        *(Rule(implies=[names[j] for j in pair]) for pair in implications),
    ]


def _chance_of_none(one: np.ndarray, other: np.ndarray, rows: int) -> np.ndarray:
    """Return the hypergeometric probability that independent sets of these sizes share no row."""
    left = rows - one - other
    logs = gammaln(rows - one + 1) + gammaln(rows - other + 1) - gammaln(rows + 1) - gammaln(left.clip(0) + 1)
    return np.exp(np.where(left < 0, -np.inf, logs))


def _threshold(chances: np.ndarray) -> float:
    """Find the cut-off on `chances` that keeps their sum, the expected false rules, within the limit."""
    ordered = np.sort(chances[chances <= _MOST_CHANCE])
    beyond = ordered[ordered.cumsum() > _FALSE_RULES]
    return float(np.nextafter(beyond[0], 0)) if len(beyond) else _MOST_CHANCE


def _one_hot_groups(flags: csr_array, exclusive: np.ndarray, ones: np.ndarray) -> list[list[int]]:
    """Find sets of flags that cover every row exactly once. A flag joins at most one set."""
    rows, by_flag, groups = flags.shape[0], csc_array(flags), []
    free = np.ones(len(ones), bool)
    for seed in np.argsort(-ones, kind="stable").tolist():
        stack, steps = [[seed]] if free[seed] else [], 0
        while stack and (steps := steps + 1) <= _COVER_STEPS:
            group = stack.pop()
            covered, candidates = ones[group].sum(), free & exclusive[group].all(0)
            if covered == rows:
                sizes = ones[group]
                if _chance_of_none(sizes.cumsum()[:-1], sizes[1:], rows).prod() <= _MOST_CHANCE:
                    groups.append(sorted(group))
                    free[group] = False
                break
            if covered + ones[candidates].sum() >= rows:
                # Some member must cover the first row that is still open.
                row = int(by_flag[:, group].sum(1).argmin())
                choices = flags.indices[flags.indptr[row] : flags.indptr[row + 1]]
                stack += [[*group, int(j)] for j in choices[::-1] if candidates[j]]
        free[seed] = False
    return sorted(groups)


def _exclusive_groups(
    evident: np.ndarray, exclusive: np.ndarray, ones: np.ndarray, rows: int, threshold: float
) -> list[list[int]]:
    """Grow uncovered `evident` pairs into exclusive groups. A rare flag joins on the group's evidence."""
    groups, left = [], evident.copy()
    for pair in np.argwhere(np.triu(evident)).tolist():
        if not left[tuple(pair)]:
            continue
        group = pair
        while True:
            chances = _chance_of_none(ones[group].sum(), ones, rows)
            joining = exclusive[group].all(0) & (chances <= threshold)
            if not joining.any():
                break
            group.append(int((ones * joining).argmax()))
        left[np.ix_(group, group)] = False
        groups.append(sorted(group))
    return groups
