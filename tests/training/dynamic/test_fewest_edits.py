from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterflow.dynamic.edits import Difference
from counterflow.dynamic.graphs import WeightedGraph
from counterflow.dynamic.oracles import RULES
from counterflow.dynamic.search import plain_search
from counterflow.dynamic.shrinking import MAX_ORACLE_CALLS, Judge
from training.dynamic.reproduction.baselines import fewest_edits, local_search, one_edit_does

USUAL = (-1.0, 3.0)
WEIGHT_RULES = [name for name in RULES if name != "cycle"]
weights = st.lists(st.sampled_from([-1, 1, 2, 3]), max_size=6)


def star(weights):
    return WeightedGraph.of(len(weights) + 1, [(0, leaf, weight) for leaf, weight in enumerate(weights, 1)])


def by_breadth_first_search(decide, start):
    """These rules read only the weights, so a graph is a sorted tuple of them."""
    own, level, edits = decide(star(start)), {tuple(start)}, 0
    while all(decide(star(each)) == own for each in level):
        fewer = {each[:place] + each[place + 1 :] for each in level for place in range(len(each))}
        level = fewer | {tuple(sorted((*each, new))) for each in fewer | level for new in (-1, 1, 2, 3)}
        edits += 1
    return edits


@pytest.mark.parametrize("rule", WEIGHT_RULES)
@settings(max_examples=20)
@given(weights=weights)
def test_the_formula_and_the_plain_moves_give_the_true_minimum(rule, weights):
    graph, decide = star(weights), RULES[rule].decide
    least = by_breadth_first_search(decide, weights)
    assert fewest_edits(rule, graph, USUAL) == least
    assert one_edit_does(decide, graph, USUAL) == (least == 1)
    answer, _ = plain_search(graph, USUAL, 1 - decide(graph), Judge(decide))
    assert decide(answer) != decide(graph)
    assert len(Difference.between(graph, answer).rows) == least
    assert set(answer.weights) <= {*weights, *USUAL}


def test_the_one_edge_that_matters_is_found_among_many():
    graph = WeightedGraph.of(30, [(u, v, 1) for u, v in combinations(range(30), 2)])

    def decide(graph):
        return int([7, 19] in graph.pairs.tolist())

    judge = Judge(decide)
    answer, _ = plain_search(graph, (1, 1), 0, judge)
    assert [(edit.action, edit.u, edit.v) for edit in Difference.between(graph, answer).edits()] == [
        ("remove", 7, 19)
    ]
    assert judge.calls < 50


def test_a_poor_move_does_not_use_up_the_calls_that_a_better_one_needs():
    graph, judge = star([1] * 700 + [-1] * 100), Judge(RULES["negative-majority"].decide)
    answer, _ = plain_search(graph, USUAL, 1, judge)
    assert len(Difference.between(graph, answer).rows) == 301


@pytest.mark.parametrize("length", [3, 4, 5, 6])
def test_a_cycle_of_a_given_length_is_closed_in_a_few_calls(length):
    path = WeightedGraph.of(200, [(node, node + 1, 1) for node in range(199)])
    judge = Judge(lambda graph: int(nx.girth(nx.Graph(graph.pairs.tolist())) == length))
    answer, _ = plain_search(path, (1, 1), 1, judge)
    assert [(edit.u, edit.v) for edit in Difference.between(path, answer).edits()] == [(0, length - 1)]
    assert judge.calls <= 8


def test_the_local_search_finds_an_answer_or_gives_the_query_back_within_its_budget():
    graph, random = star([1] * 14), np.random.default_rng(0)
    assert len(local_search(graph, (1, 1), Judge(RULES["total-weight"].decide), random).weights) == 9
    stubborn = Judge(lambda graph: 0)
    assert local_search(graph, (1, 1), stubborn, random) is graph
    assert stubborn.calls == MAX_ORACLE_CALLS
