"""Rules between flags (binary features) as arrays: which rows break them, and what each value implies."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csr_array
from torch import Tensor

from counterflow.features import Feature, first_columns
from counterflow.graphs.matrices import Matrix, dense
from counterflow.profile import Rule

MOST_FLAGS = 1_000
"""The most flags that all of a model's rules together may name."""


class FlagRules(NamedTuple):
    """The implications between R flags. A statement is "flag j has the value v", and has index v·R + j.

    Attributes:
        columns: Each flag's column in the feature matrix, ascending, (R,).
        follows: 1 where the row's statement implies the column's, through any number of rules, (2R, 2R).
        groups: 1 for the members of each `exactly_one` rule, (G, R).
    """

    columns: Tensor
    follows: Tensor
    groups: Tensor

    @classmethod
    def of(cls, rules: Sequence[Rule], features: Sequence[Feature], device: torch.device) -> Self:
        first = first_columns(features)
        names = sorted({name for rule in rules for name in rule.flags}, key=first.__getitem__)
        count, place = len(names), {name: j for j, name in enumerate(names)}
        leads, groups = np.zeros((2, count, 2, count), bool), []
        for rule in rules:
            flags = np.array([place[name] for name in rule.flags])
            if rule.implies:
                leads[1, flags[0], 1, flags[1]] = leads[0, flags[1], 0, flags[0]] = True
                continue
            others = ~np.eye(len(flags), dtype=bool)
            leads[1, flags[:, None], 0, flags] |= others
            if rule.exactly_one:
                groups.append(np.isin(np.arange(count), flags))
                leads[0, flags[:, None], 1, flags] |= others & (len(flags) == 2)
        follows = np.isfinite(
            sparse.csgraph.shortest_path(csr_array(leads.reshape(2 * count, -1)), unweighted=True)
        )
        tables = (
            torch.tensor(table, dtype=torch.float64, device=device)
            for table in (follows, np.reshape(groups, (-1, count)))
        )
        return cls(torch.tensor([first[name] for name in names], device=device), *tables)


def broken(rules: Sequence[Rule], features: Sequence[Feature], x: Matrix) -> np.ndarray:
    """Return a mask of which rows of `x` break which rules, (N, rules)."""
    first, result = first_columns(features), np.zeros((x.shape[0], len(rules)), bool)
    for place, rule in enumerate(rules):
        result[:, place] = breaks(rule, dense(x[:, [first[name] for name in rule.flags]]))
    return result


def breaks(rule: Rule, flags: np.ndarray) -> np.ndarray:
    """Return which rows break one rule, given the values of its own flags, (…, its flags)."""
    if rule.implies:
        return flags[..., 0] > flags[..., 1]
    return flags.sum(-1) != 1 if rule.exactly_one else flags.sum(-1) > 1
