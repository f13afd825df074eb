import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from counterflow.dynamic.edits import Difference, align
from counterflow.dynamic.features import node_features
from counterflow.dynamic.graphs import WeightedGraph
from counterflow.dynamic.shrinking import MAX_ORACLE_CALLS, Judge, shrink
from tests.counterflow.dynamic.strategies import graphs


@settings(max_examples=40)
@given(graphs(), graphs())
def test_all_edits_turn_the_query_into_a_copy_of_the_candidate(query, candidate):
    aligned = align(candidate, query)
    difference = Difference.between(query, aligned)
    assert difference.apply(difference.rows).edge_list() == aligned.edge_list()
    assert difference.apply(difference.rows[:0]).edge_list() == query.edge_list()
    assert sorted(row for group in difference.kinds() for row in group) == difference.rows.tolist()
    assert sorted(aligned.weights) == sorted(candidate.weights)
    assert aligned.independent_cycles() == candidate.independent_cycles()


def test_a_renumbered_copy_needs_no_edits():
    graph = WeightedGraph.of(6, [(0, 1, 1), (1, 2, -2), (2, 3, 3), (1, 3, 4), (3, 4, 1), (4, 5, 7)])
    copy = WeightedGraph.of_arrays(6, np.array([4, 2, 5, 0, 1, 3])[graph.pairs], graph.weights)
    assert Difference.between(graph, align(copy, graph)).edits() == []


def test_the_last_bit_of_a_logarithm_does_not_decide_between_like_nodes(monkeypatch):
    rng = np.random.default_rng(0)
    trees = [WeightedGraph.of(28, [(rng.integers(v), v, 1) for v in range(1, 28)]) for _ in range(10)]

    def aligned():
        return [align(tree, trees[0]).edge_list() for tree in trees[1:]]

    here = aligned()
    monkeypatch.setattr(
        "counterflow.dynamic.edits.node_features",
        lambda graph: np.nextafter(node_features(graph), rng.choice([-np.inf, np.inf], (graph.n, 5))),
    )
    assert aligned() == here


def test_new_nodes_are_numbered_without_gaps():
    difference = Difference.between(WeightedGraph.of(2, []), WeightedGraph.of(9, [(0, 4, 1), (1, 8, -3)]))
    assert difference.apply(np.array([1])).edge_list().model_dump() == {"n": 3, "edges": [(1, 2, -3)]}


@settings(max_examples=50)
@given(st.sets(st.integers(0, 59), min_size=1, max_size=6))
def test_shrinking_keeps_exactly_the_edits_that_matter(needed):
    edits = shrink(np.array_split(np.arange(60), 3), lambda edits: needed <= set(edits), limit=60)
    assert set(edits) == needed


@settings(max_examples=50)
@given(st.sets(st.integers(0, 20)), st.integers(1, 20))
def test_shrinking_returns_only_what_it_has_seen_flip_however_erratic_the_oracle(lucky_sums, limit):
    def flips(edits):
        return edits.sum() % 21 in lucky_sums

    edits = shrink(np.array_split(np.arange(20), 4), flips, limit)
    assert edits is None or (flips(edits) and 1 <= len(edits) <= limit)


def test_the_oracle_is_not_available_past_its_limit_of_calls():
    judge = Judge(lambda graph: 0, calls=MAX_ORACLE_CALLS - 1)
    assert judge.available()
    judge.ask(WeightedGraph.of(1, []))
    assert not judge.available()
