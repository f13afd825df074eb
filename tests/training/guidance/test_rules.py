import numpy as np
import pytest
from scipy.sparse import csr_array

from counterflow.features import Feature
from counterflow.graph import Graph
from counterflow.graphs.rule_mining import find_rules
from training.sources import load_source


def rules_of(flags, *, word=False, sparse=False):
    x = np.column_stack(list(flags.values())).astype(float)
    graph = Graph(
        ids=list(map(str, range(len(x)))),
        edges=np.empty((2, 0), int),
        features=tuple(Feature(name, "binary", word=word) for name in flags),
        x=csr_array(x) if sparse else x,
        classes=("a", "b"),
        labels=np.zeros(len(x), int),
    )
    return [rule.model_dump(exclude_none=True) for rule in find_rules(graph)]


def test_the_planted_rules_of_loans_are_found_and_no_others():
    assert set(map(str, find_rules(load_source("loans").graph))) == {
        "'savings_over_5000' implies 'savings_over_500'",
        "'has_mortgage' implies 'owns_home'",
        "at most one of 'owns_home', 'rents_home'",
        "at most one of 'rents_home', 'has_mortgage'",
    }


@pytest.mark.parametrize("sparse", [False, True])
def test_one_hot_groups_are_found_with_their_rare_members_in_any_order(sparse):
    rng = np.random.default_rng(0)
    colour, size = rng.choice(4, 300, p=[0.5, 0.3, 0.2, 0]), rng.integers(2, size=300)
    colour[0] = 3
    flags = {"c3": colour == 3, "s0": size == 0, "c0": colour == 0, "other": rng.random(300) < 0.3}
    flags |= {"c1": colour == 1, "s1": size == 1, "c2": colour == 2, "always": np.ones(300)}
    assert rules_of(flags, sparse=sparse) == [
        {"exactly_one": ["c3", "c0", "c1", "c2"]},
        {"exactly_one": ["s0", "s1"]},
    ]
    assert rules_of(flags, word=True) == []


def test_a_rare_flag_joins_an_exclusive_group_on_the_whole_group_s_evidence():
    kind = np.repeat(range(5), [150, 120, 100, 7, 23])
    assert rules_of({name: kind == i for i, name in enumerate("abcd")}) == [{"at_most_one": list("abcd")}]


def test_one_exception_is_enough_to_drop_a_rule():
    amount = np.linspace(0, 1, 200)
    flags = {"over_1": amount > 0.4, "over_2": amount > 0.7}
    assert rules_of(flags) == [{"implies": ["over_2", "over_1"]}]
    flags["over_1"][-1] = False
    assert rules_of(flags) == []


def test_independent_flags_seldom_give_a_rule():
    """Many of their pairs have no exception."""
    found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        found += len(rules_of({f"f{i}": rng.random(300) < rng.uniform(0.01, 0.3) for i in range(60)}))
    assert found <= 3
