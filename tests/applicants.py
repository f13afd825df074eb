"""A small synthetic table with a formula and two conditions, and an exhaustive search of it."""

from itertools import product

import numpy as np
from scipy.sparse import csr_array

from counterflow.features import Feature
from counterflow.graphs.graph import Graph

GRID = {
    "amount": range(1000, 9001, 1000),
    "months": range(6, 37, 6),
    "years": range(13),
    "net pay": range(2, 9),
}
PROFILE = {
    "desired": "yes",
    "threshold": 0.9,
    "features": {
        "amount": {"step": 1000},
        "months": {"step": 6},
        "instalment": {"formula": "amount / months", "step": 0.01},
    },
    "rules": [{"holds": "years <= age - 14"}, {"holds": "1000 * `net pay` <= amount + 2000"}],
}
_ALL = dict(zip(GRID, np.array(list(product(*GRID.values())), float).T, strict=True))
_ALL["instalment"] = (_ALL["amount"] / _ALL["months"]).round(2)


def applicants(count=300, seed=0):
    """Synthetic. Pay helps, but the rule ties it to a larger amount, which harms."""
    rng = np.random.default_rng(seed)
    amount, months, years, pay = (rng.choice(values, count) for values in GRID.values())
    age = rng.integers(16, 28, count)
    years, pay = np.minimum(years, age - 14), np.minimum(pay, amount // 1000 + 2)
    instalment, debts = (amount / months).round(2), rng.normal(size=count).round(2)
    score = 0.5 * years + 0.9 * pay - instalment / 200 - amount / 4000 - 3 * debts + rng.normal(size=count)
    blank = np.zeros((count, 7), bool)
    blank[:10, 0] = blank[10:20, 4] = True
    return Graph(
        ids=list(map(str, range(count))),
        edges=np.array([[0], [1]]),
        features=(
            *(Feature(name, "count") for name in (*GRID, "age")),
            *(Feature(name, "continuous") for name in ("instalment", "debts")),
        ),
        x=np.column_stack([amount, months, years, pay, age, instalment, debts]),
        classes=("no", "yes"),
        labels=(score > np.quantile(score, 0.65)).astype(int),
        missing=csr_array(blank),
        synthetic=True,
    )


def obeys(row):
    formula = abs(row["instalment"] - row["amount"] / row["months"]) <= 0.005 + 1e-9
    return formula & (row["years"] <= row["age"] - 14) & (1000 * row["net pay"] <= row["amount"] + 2000)


def row_of(judge, node):
    return dict(zip(judge.columns, judge.x[int(node)], strict=True))


def on_the_grid(judge, node, most):
    """Whether any allowed row passes the threshold. The node has no link, so its rows can share a graph."""
    own = row_of(judge, node)
    rows = np.column_stack(np.broadcast_arrays(*(own | _ALL).values()))
    seen = ((judge.x.min(0) <= rows) & (rows <= judge.x.max(0))).all(1)
    rows = rows[seen & obeys(own | _ALL) & ((rows != judge.x[int(node)]).sum(1) <= (most or 5))]
    for part in np.array_split(rows[::-1], 1 + len(rows) // 150):
        no, yes = judge.run("flow", part, np.empty((2, 0), int)).T
        if (yes - no).max() >= np.log(9):
            return True
    return False
