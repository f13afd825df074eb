import json

import pytest
from typer.testing import CliRunner

from counterflow_cli import app


@pytest.fixture
def inspect(tmp_path):
    (tmp_path / "t.csv").write_text(
        "key,x,z,[bold]y\x1b[2J,kind\na,1,1,1,p\nb,5,1,0,p\nc,2,1,0,[red]q\nd,7,1,1,\n"
    )
    (tmp_path / "e.csv").write_text("a,b\nb,a\nb,c\nc,c\n")
    flags = ["--edges", str(tmp_path / "e.csv"), "--id", "key", "--label", "kind", "--ignore", "x, z"]
    return lambda *more: CliRunner().invoke(app, ["inspect", str(tmp_path / "t.csv"), *flags, *more])


def test_json(inspect):
    summary = json.loads(inspect("--json").stdout)
    counts = {
        key: summary[key] for key in ("nodes", "edges", "features", "isolated", "unlabelled", "homophily")
    }
    assert counts == {"nodes": 4, "edges": 2, "features": 1, "isolated": 1, "unlabelled": 1, "homophily": 0.5}
    assert summary["classes"] == {"[red]q": 1, "p": 2}


def test_a_users_text_stays_text(inspect):
    result = inspect()
    assert "[red]q" in result.stdout
    assert "[bold]y\\x1b[2J" in result.stdout
    assert "1 self-loop" in result.stderr
