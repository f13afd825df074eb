import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from counterflow.features import Feature
from counterflow.graphs.codes import find_codes, suspected_codes
from counterflow.profile import NO_PROFILE, Profile
from counterflow_cli import app
from tests.graphs import random_graph
from training.guidance.remarks import remarks
from training.sources import load_source

ROWS = 600


@pytest.mark.parametrize(
    ("draw", "codes"),
    [
        (lambda rng: rng.integers(300, 700, ROWS), [1111, 7777]),
        (lambda rng: rng.integers(1, 6, ROWS), [99]),
        (lambda rng: rng.integers(1, 6, ROWS), [8, 9]),
        (lambda rng: rng.integers(1, 6, ROWS), [-1]),
        (lambda rng: rng.integers(18, 100, ROWS), [998, 999]),
        (lambda rng: rng.normal(10, 9, ROWS).round(1), [-999, 9999]),
        (lambda rng: rng.exponential(100, ROWS).round(), [-1]),
        (lambda rng: rng.random(ROWS), [-1]),
        (lambda rng: rng.poisson(5, ROWS), [-9, -8, -7]),
        (lambda rng: rng.lognormal(10, 0.6, ROWS), [9_999_999]),
        (lambda rng: -rng.integers(9000, size=ROWS), [250_001]),
    ],
)
def test_codes_are_found(draw, codes):
    values = draw(np.random.default_rng(0)).astype(float)
    values[:48] = np.resize(codes, 48)
    assert find_codes(values).tolist() == codes


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, rows: (10 * rng.pareto(0.8, rows)).round(),
        lambda rng, rows: (10 * rng.pareto(0.8, rows)).round().clip(max=999),
        lambda rng, rows: rng.lognormal(3.7, 0.5, rows).round().clip(max=99),
        lambda rng, rows: rng.integers(5000, 5200, rows) * (rng.random(rows) < 0.3),
        lambda rng, rows: rng.normal(5, 2.5, rows).round(),
        lambda rng, rows: rng.integers(-3, 12, rows),
        lambda rng, rows: rng.normal(0, 0.8, rows).round(2).clip(min=-1),
        lambda rng, rows: rng.choice([9, 19, 29, 99], rows),
        lambda rng, rows: rng.choice([1, 2, 3, 4, 8], rows),
        lambda rng, rows: rng.choice([-1, 0, 1], rows),
        lambda rng, rows: rng.choice([-2, -1, 1, 2], rows),
        lambda rng, rows: rng.choice([0, 999], rows),
        lambda rng, rows: np.full(rows, 99),
    ],
)
def test_ordinary_columns_raise_no_alarm(draw):
    rng = np.random.default_rng(0)
    columns = (draw(rng, rows).astype(float) for rows in (1, 40, 200, 2000) * 25)
    assert [codes for column in columns if len(codes := find_codes(column))] == []


def test_a_code_is_suspected_until_it_is_declared_or_within_bounds():
    x = np.append(np.linspace(1, 30, 70), [-99] * 10 + [999.9] * 10).astype(np.float32)[:, None]
    graph = replace(random_graph(), features=(Feature("wind speed", "continuous"),), x=x)

    def profile(**own):
        return Profile(features={"wind speed": own})

    assert suspected_codes(graph, NO_PROFILE) == {"wind speed": [-99, 999.9]}
    assert suspected_codes(graph, profile(missing=[999.9])) == {"wind speed": [-99]}
    assert suspected_codes(graph, profile(bounds=[-100, None])) == {"wind speed": [999.9]}
    (said,) = remarks(graph, profile(missing=[999.9]))
    assert '`missing = [-99, 999.9]` under `[features."wind speed"]`' in said
    assert remarks(graph, profile(missing=[-99, 999.9], bounds=[0, 50])) == []


def test_inspect_points_out_codes_and_drafts_a_profile_that_declares_them(tmp_path):
    points = np.append(np.resize(np.arange(205, 600, 5), 180), [7777] * 15 + [-1] * 5)
    pd.DataFrame({"points": points, "label": list("pq") * 100}).to_csv(tmp_path / "t.csv", index=False)
    arguments = ["inspect", str(tmp_path / "t.csv"), "--json", "--write-profile", str(tmp_path / "p.toml")]
    said = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)["warnings"][-1]
    assert said.startswith("'points' is 205 to 595, but -1 or 7777 in 10% of the rows (20)")
    assert "`missing = [-1, 7777]` under `[features.points]`" in said
    profile = Profile.read(tmp_path / "p.toml")
    own = profile.of("points")
    assert (own.missing, own.bounds, own.step) == ([-1, 7777], [200, 600], 5)
    assert remarks(load_source(tmp_path / "t.csv").graph, profile) == []
