import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from counterflow.errors import InvalidDataError
from counterflow.features import Feature
from counterflow.graphs.guidance import check_profile
from counterflow.graphs.protected import find_protected
from counterflow.profile import NO_PROFILE, Profile
from counterflow_cli import app
from tests.graphs import flagged_graph, random_graph
from training.guidance.remarks import protection, remarks
from training.sources import load_source

EXAMPLE = Path(__file__).parents[3] / "examples/loans.toml"


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("desird = 'c0'", "'desird': No such key. Did you mean 'desired'"),
        ("desired = 7", "'desired': There is no class '7'"),
        ("[classes]\nc9 = 'x'", "'classes.c9': There is no class"),
        (
            "[features.incom]\ncost = 2",
            "'features.incom': There is no feature 'incom'. Did you mean 'income'",
        ),
        ("[features.age]\nunits = 'y'", "'features.age.units': No such key. Did you mean 'unit'"),
        ("[features.age]\ncost = 0", "'features.age.cost': Input should be greater than 0"),
        ("[features.age]\ncost = '2'", "'features.age.cost': Input should be a valid number"),
        ("[features.age]\nstep = nan", "'features.age.step'"),
        ("[features.age]\nstep = 0.5", "'features.age.step': The feature holds whole numbers"),
        ("[features.age]\nstep = 10\nbounds = [11, 19]", "'features.age.step': No multiple of 10"),
        ("[features.age]\nbounds = [9, 1]", "'features.age.bounds': give [low, high]"),
        ("[features.age]\nbounds = [9]", "'features.age.bounds'"),
        ("[features.age]\ndirection = 'upward'", "'features.age.direction': Input should be 'up'"),
        ("[features.housing]\ndirection = 'up'", "'features.housing.direction': Categories have no order"),
        ("[features.owns]\nbounds = [0, 1]", "'features.owns.bounds': Only numbers"),
        ("[[rules]]\nimplies = ['owns']", "'rules[1].implies'"),
        ("[[rules]]\nimplies = ['owns', 'owns']", "'rules[1]': 'implies' names a feature twice"),
        ("[[rules]]\nimplies = ['owns', 'age']", "'rules[1].implies': Rules join columns of 0 and 1"),
        ("[[rules]]\nat_most_one = ['owns', 'rent']", "'rules[1].at_most_one': There is no feature 'rent'"),
        ("[[rules]]\nimply = ['owns', 'rents']", "'rules[1].imply': No such key. Did you mean 'implies'"),
        ("[[rules]]", "'rules[1]': give exactly one of"),
        ("[features.age\n", "is not TOML"),
    ],
)
def test_a_mistake_names_its_key(tmp_path, text, said):
    graph, path = flagged_graph(), tmp_path / "p.toml"
    path.write_text(text)
    with pytest.raises(InvalidDataError, match=re.escape(said)):
        check_profile(Profile.read(path), graph.features, graph.classes)


def test_a_profile_reads_as_windows_saves_it_and_an_unreadable_one_says_why(tmp_path):
    path = tmp_path / "p.toml"
    with pytest.raises(InvalidDataError, match="No such file"):
        Profile.read(path)
    path.write_text(EXAMPLE.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Profile.read(path) == Profile.read(EXAMPLE)
    path.write_text(EXAMPLE.read_text(), encoding="utf-16")
    with pytest.raises(InvalidDataError, match="not UTF-8"):
        Profile.read(path)


def test_a_drafted_profile_fits_its_data_and_is_never_overwritten(tmp_path):
    summary = json.loads(run("inspect", "loans", "--json", "--write-profile", tmp_path / "p.toml").stdout)
    profile, graph = Profile.read(tmp_path / "p.toml"), load_source("loans").graph
    check_profile(profile, graph.features, graph.classes)
    assert remarks(graph, profile) == remarks(graph, Profile.read(EXAMPLE)) == []
    assert profile.as_json()["rules"] == summary["rules"] != []
    steps = {name: profile.of(name).step for name in ("income", "months", "debt_ratio")}
    assert steps == {"income": 100, "months": 6, "debt_ratio": 0.01}
    with pytest.raises(InvalidDataError, match="exists"):
        run("inspect", "loans", "--write-profile", tmp_path / "p.toml")


def test_explain_speaks_in_the_profile_s_words_and_takes_every_option(tmp_path):
    run("train", "loans", "--name", "m", "--store", tmp_path, "--epochs", 5, "--profile", EXAMPLE)
    asked = ["explain", "m", "--store", tmp_path, "--node", 3, "--method", "nearest", "--target", "approved"]
    asked += ["--min-probability", 0.97, "--cost", "months=0.01", "--max-shift", 0.6, "--no-on-topic"]
    asked += ["--allowed", "employment=permanent,temporary"]
    assert re.search(r"Target Approved.*Loan length +\d+ months", run(*asked).stdout, re.DOTALL)
    answer = json.loads(run(*asked, "--json").stdout)
    assert (answer["target_class"], "months" in [each["feature"] for each in answer["changes"]]) == (
        "approved",
        True,
    )


def test_years_dates_and_ids_are_protected():
    rng = np.random.default_rng(0)
    columns = {
        "published": rng.integers(2018, 2021, 90),
        "birthYear": rng.integers(50, 99, 90),
        "opened": 20_240_100 + rng.integers(1, 29, 90),
        "seen": rng.integers(1_600_000_000, 1_700_000_000, 90),
        "ticket": 5_000 + rng.permutation(90),
        "customer_id": rng.integers(10**6, size=90),
        "YearsAtCurrentHome": rng.integers(1, 5, 90),
        "visits_per_year": rng.integers(9, size=90),
        "paid": rng.integers(250, 18_000, 90),
    }
    features = tuple(Feature(name, "count") for name in columns)
    graph = replace(random_graph(), features=features, x=np.column_stack([*columns.values()]).astype(float))
    kinds = ["a year", "age"] + ["a date"] * 2 + ["an id"] * 2
    assert find_protected(graph, NO_PROFILE) == dict(zip(columns, kinds, strict=False))
    lifted = {name: {"protected": False} for name in ("published", "birthYear", "opened", "ticket")}
    profile = Profile(features=lifted | {"paid": {"bounds": [0, 100]}})
    assert "alone: 'seen' (a date), 'customer_id' (an id). " in protection(graph, profile)
    assert [each.split(",")[0] for each in remarks(graph, profile)] == [
        "90 of the nodes lie outside the profile's bounds for 'paid'"
    ]
