"""An audit's statistics, on arrays: exact without links, and honest with them."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy import stats
from scipy.sparse.csgraph import dijkstra

from counterflow.analyses import inference
from counterflow.analyses.dependence import Dependence, Fields
from counterflow.analyses.gaps import Measure, approval_ratios, find_gaps
from counterflow.analyses.proxies import find_proxies
from counterflow.graphs.graph import undirected
from counterflow.graphs.matrices import normalised_adjacency
from training.sources.loans import loans_graph

GRAPH = loans_graph(7)
REFUSED, NODES = GRAPH.labels == 1, np.arange(GRAPH.num_nodes)


def measure(values, edges=None, nodes=None):
    edges = np.empty((2, 0), int) if edges is None else edges
    nodes = np.arange(len(values)) if nodes is None else nodes
    fields = Fields.on(normalised_adjacency(edges, len(values)), nodes)
    return Measure(Dependence(fields, np.ones(len(nodes), bool)), values[nodes])


def gap(refusals, codes):
    (found,) = find_gaps({"refused": refusals.compare(codes)}, list(map(str, range(codes.max() + 1))))
    return found


@pytest.fixture(scope="module")
def refusals():
    return measure(REFUSED, GRAPH.edges)


@pytest.mark.parametrize("table", [[[27, 2], [330, 641]], [[0, 3], [9, 4]], [[4, 1], [1, 4]]])
def test_without_links_the_test_is_fisher_s_and_the_interval_clopper_and_pearson_s(table):
    codes, refused = np.repeat([0, 0, 1, 1], np.ravel(table)), np.repeat([1, 0, 1, 0], np.ravel(table)) > 0
    found = measure(refused).compare(codes)[0]
    tail = min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
    assert found.p_value == pytest.approx(2 * tail, rel=1e-9, abs=0)
    interval = stats.binomtest(table[0][0], sum(table[0])).proportion_ci()
    assert (found.estimate.low, found.estimate.high) == pytest.approx(interval)


def test_the_test_within_strata_gives_the_share_of_shuffles_that_are_as_extreme():
    inside = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0]], bool)
    outcome = np.array([[1, 0, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0]], bool)
    shuffled = np.array(list(product(*map(permutations, outcome))))
    share = np.mean(shuffled[:, inside].sum(1) >= outcome[inside].sum())
    score = inference.exact_score(inside.ravel(), outcome.ravel(), np.repeat(range(3), 4))
    assert stats.norm.sf(score) == pytest.approx(share)


def test_a_tail_too_small_for_a_float_still_has_its_size_and_sign():
    half = np.arange(4_000) < 2_000
    assert inference.exact_score(half, ~half, np.zeros(4_000, int)) == pytest.approx(-(4_000**0.5), rel=0.01)


def test_a_median_s_interval_is_the_sign_test_s_and_links_widen_it():
    values = np.random.default_rng(0).exponential(size=90)
    alone, linked, few = (inference.median(values, effect) for effect in (1, 5, 20))
    assert (alone.low, alone.high) == tuple(stats.quantile_test(values).confidence_interval())
    assert (linked.low < alone.low, linked.high > alone.high, few.low, few.high) == (True, True, None, None)


def test_a_ratio_s_interval_holds_the_true_ratio_and_is_not_idly_wide():
    counts = np.random.default_rng(0).binomial([40, 200], [0.3, 0.6], (400, 2))
    found = [inference.ratio(inference.share(a, 40, 1), inference.share(b, 200, 1)) for a, b in counts]
    assert 0.95 <= np.mean([each.low <= 0.5 <= each.high for each in found]) < 0.995


def test_a_small_group_is_the_reference_only_if_it_leads_by_more_than_luck():
    codes, refused = np.repeat([0, 1, 2], [2, 40, 40]), np.repeat([0, 1, 0, 1], [22, 20, 10, 30]) > 0
    reference, ratios = approval_ratios(measure(refused).compare(codes), np.bincount(codes))
    assert (reference, [ratios[code].value for code in range(3)]) == (1, [2, 1, 0.5])
    codes = np.repeat([0, 1, 2], [22, 30, 30])
    assert approval_ratios(measure(refused).compare(codes), np.bincount(codes))[0] == 0
    assert approval_ratios(measure(codes > 0).compare(codes), np.bincount(codes))[0] == 0
    assert approval_ratios(measure(codes >= 0).compare(codes), np.bincount(codes)) == (None, {})


@pytest.mark.parametrize("others", [1, 8])
def test_a_group_of_29_is_found_though_the_refused_cluster(refusals, others):
    for rng in map(np.random.default_rng, range(5)):
        codes = rng.integers(others, size=len(NODES))
        for among, count in ((REFUSED, 27), (~REFUSED, 2)):
            codes[rng.choice(NODES[among], count, replace=False)] = others
        found = gap(refusals, codes)
        assert (found.could_be_chance, str(others) in found.standing_out) == (False, True)


@pytest.mark.parametrize("every", [1, 4])
def test_groups_that_merely_cluster_raise_no_alarm_and_the_planted_gap_does(every):
    nodes, rng = NODES[::every], np.random.default_rng(0)
    linked, unlinked = (measure(REFUSED, edges, nodes) for edges in (GRAPH.edges, None))
    steps = dijkstra(GRAPH.adjacency, indices=rng.choice(NODES, 20), unweighted=True)[:, nodes]
    balls = 1 * (steps <= np.quantile(steps, 0.3, axis=1, keepdims=True))
    gaps = [gap(linked, ball) for ball in balls]
    assert sum(not each.could_be_chance for each in gaps) <= 1
    assert sum(not gap(unlinked, ball).could_be_chance for ball in balls) >= 8
    doubted = [each.could_be_chance and each.p_if_independent < 0.01 for each in gaps]
    assert (["cluster along links" in each.detail for each in gaps], any(doubted)) == (doubted, True)
    shares = [linked.compare(ball)[1].estimate for ball in balls]
    assert sum(each.low <= REFUSED.mean() <= each.high for each in shares) >= 19
    planted = gap(linked, GRAPH.x[nodes, -1].astype(int))
    assert (planted.could_be_chance, planted.design_effect < 2) == (False, True)


def test_groups_grown_along_links_raise_no_alarm_where_hubs_are_favoured():
    rng = np.random.default_rng(0)
    weights = rng.pareto(2, 1_000) + 0.05
    edges = undirected(rng.choice(1_000, (2, 3_000), p=weights / weights.sum()), 1_000)
    degrees = np.bincount(edges.ravel(), minlength=1_000)
    starts = rng.choice(np.flatnonzero(degrees), 10)
    steps = dijkstra(normalised_adjacency(edges, 1_000), indices=starts, unweighted=True)
    refusals = measure(degrees < 8, edges)
    gaps = [gap(refusals, 1 * (each <= np.sort(each)[300])) for each in steps]
    assert all(each.could_be_chance and each.p_if_independent < 0.01 for each in gaps)


def test_alike_groups_seldom_show_a_gap_or_a_proxy(refusals):
    rng, alarms = np.random.default_rng(0), 0
    measures = {"refused": refusals, "median_effort": measure(rng.exponential(size=len(NODES)), GRAPH.edges)}
    for _ in range(40):
        codes = rng.integers(rng.integers(2, 7), size=len(NODES))
        gaps = find_gaps({name: each.compare(codes) for name, each in measures.items()}, "abcdef")
        alarms += not all(each.could_be_chance for each in gaps)
        assert find_proxies(GRAPH.features, GRAPH.x, [], codes) == []
    assert alarms <= 2
