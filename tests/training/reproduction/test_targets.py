import numpy as np
import pytest

from counterflow.graph import Split
from training.reproduction.means import over_seeds
from training.reproduction.plan import FULL, QUICK
from training.reproduction.targets import FOCUSED, choose_w, judge
from training.reproduction.trial import Trial


def row(w, **changes):
    good = {"tp": 0.6, "fp": 0.0, "magnitude": 0.4, "irrelevant": 0.05, "valid": 1.0}
    return {"sigma": 0.25, "method": FOCUSED, "w": w, **good, **changes}


@pytest.mark.parametrize("plan", [FULL, QUICK])
def test_w_is_chosen_on_seeds_that_are_not_reported(plan):
    assert not set(plan.seeds) & set(plan.tuning_seeds)


def test_w_meets_most_bounds_then_has_most_room():
    assert choose_w([row(1, tp=0.54, magnitude=0.45), row(2, tp=0.1)]) == 2
    assert choose_w([row(1, tp=0.56), row(1.5), row(2, magnitude=0.435)]) == 1.5


def test_each_kind_of_target_can_be_missed():
    answers = [row(1, valid=0.999), row(1.5, fp=0.00011), row(2), row(2, method="ECINN", valid=0.3)]
    f1 = {"GCN": 0.8, "Conditional flow": 0.786, "Graph flow": 0.784}
    classifiers = [{"graph": "Cora", "classifier": name, "macro_f1": score} for name, score in f1.items()]
    targets = judge({0.25: 1.5}, answers, classifiers, [{"method": "ecinn", "planted": 0.89}])
    assert len(targets) == 10
    assert [(target.metric, target.measured) for target in targets if not target.met] == [
        ("fp", 0.00011),
        ("valid", 0.999),
        ("macro_f1", 0.784),
        ("planted", 0.89),
    ]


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
