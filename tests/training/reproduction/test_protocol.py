import numpy as np
import pytest

from counterflow.graph import Split
from training.reproduction.plan import FULL, QUICK
from training.reproduction.published import FOCUSED, choose_w
from training.reproduction.runs import over_seeds
from training.reproduction.trial import Trial


def row(w, **changes):
    good = {"tp": 0.6, "fp": 0.0, "magnitude": 0.4, "irrelevant": 0.05, "valid": 1.0}
    return {"sigma": 0.25, "method": FOCUSED, "w": w, **good, **changes}


@pytest.mark.parametrize("plan", [FULL, QUICK])
def test_w_is_chosen_on_seeds_that_are_not_reported(plan):
    assert not set(plan.seeds) & set(plan.tuning_seeds)


def test_w_is_the_largest_within_the_published_magnitude_whatever_the_ground_truth_says():
    assert choose_w([row(1), row(1.5, tp=0.0, fp=1.0, magnitude=0.44), row(2, magnitude=0.45)]) == 1.5
    assert choose_w([row(1, magnitude=0.5), row(2, magnitude=0.9)]) == 1


def test_seeds_count_equally_whatever_their_pairs():
    rows = [
        {"method": "a", "seed": 0, "pairs": 10, "tp": 0.2, "edits": None},
        {"method": "a", "seed": 1, "pairs": 30, "tp": 0.6, "edits": 3},
    ]
    assert over_seeds(rows, "method") == [
        {"method": "a", "pairs": 40, "tp": 0.4, "edits": 3, "sd": {"tp": pytest.approx(0.08**0.5)}}
    ]


def test_a_trial_holds_out_a_fifth_of_each_class_and_asks_for_all_its_pairs():
    trial = Trial.of(0.5, 0)
    graph = trial.graph
    assert np.bincount(graph.labels[graph.split == Split.TEST]).tolist() == [20] * 5
    assert len(set(zip(*trial.pairs(graph.labels, FULL.pairs), strict=True))) == 400
