import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from counterflow.errors import InvalidDataError
from tests.graphs import WORDS, random_graph
from training.commands import app
from training.reproduction import citation, figures, study
from training.reproduction.published import PUBLISHED


def reproduce(out, *arguments):
    command = ["reproduce", "--quick", "--out", str(out), *map(str, arguments)]
    return CliRunner().invoke(app, command, catch_exceptions=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A small synthetic graph stands in for Cora."""
    cora, graph = tmp_path_factory.mktemp("data") / "Cora", random_graph(WORDS)
    cora.mkdir()
    nodes = pd.DataFrame(graph.x, columns=[word.name for word in WORDS])
    nodes.assign(label=graph.labels).to_csv(cora / "nodes.csv", index_label="id")
    pd.DataFrame(graph.edges.T, columns=["source", "target"]).to_csv(cora / "edges.csv", index=False)
    return cora.parent


@pytest.fixture(scope="module")
def finished(tmp_path_factory, data):
    out = tmp_path_factory.mktemp("reproduction")
    reproduce(out, "--data", data)
    return out


def summary(out):
    return json.loads((out / "results.json").read_text(encoding="utf-8"))


def test_every_published_row_stands_beside_ours(finished):
    text, rows = (finished / "results.md").read_text(encoding="utf-8"), summary(finished)["answers"]
    assert set(PUBLISHED) < {(row["method"], row["w"]) for row in rows}
    convincing = next(line for line in text.splitlines() if line.startswith("| ECINN | 2 |"))
    measured = next(row for row in rows if (row["method"], row["w"]) == ("ECINN", 2))
    assert f"| {measured['tp']:.1%} (43.7%) | {measured['fp']:.3%} (0.025%) |" in convincing
    for flow in ("Conditional", "Graph"):
        assert text.count(f"| {flow} flow, focus |") == text.count(f"| {flow} flow, no focus |") == 3
    assert "not a measurement" in text
    assert "PubMed was not run" in text


def test_served_answers_are_valid_in_the_graph(finished):
    served = [row for row in summary(finished)["answers"] if "focus" in row["method"]]
    assert {(row["found"], row["valid"]) for row in served} == {(1, 1)}


def test_the_baseline_goes_as_far_as_focused_ecinn_and_elsewhere(finished):
    rows = {(row["method"], row["w"]): row for row in summary(finished)["answers"]}
    (w,) = summary(finished)["w"].values()
    plain, ours = rows["Class means, no flow", w], rows["Conditional flow, focus", w]
    assert plain["magnitude"] == pytest.approx(ours["magnitude"], rel=0.25)
    assert plain["magnitude"] < ours["magnitude"] + 1e-6
    assert plain["tp"] != ours["tp"]


def test_all_five_figures_are_drawn(finished):
    figures = sorted(finished.glob("*.png"))
    assert [path.name.split("-")[1] for path in figures] == ["5.1", "5.2", "5.3", "5.4", "A.1"]
    assert all(imread(path).std() > 0 for path in figures)


def test_an_interrupted_run_goes_on_to_the_same_results(finished, data, tmp_path, monkeypatch):
    out = shutil.copytree(finished, tmp_path / "out", ignore=shutil.ignore_patterns("results.*", "Cora-*"))
    monkeypatch.setattr(figures, "figures", lambda study: [])
    run_citation, calls = study.run_citation, []

    def interrupted_once(*arguments):
        calls.append(arguments[-1])
        if len(calls) == 2:
            raise KeyboardInterrupt
        return run_citation(*arguments)

    monkeypatch.setattr(study, "run_citation", interrupted_once)
    assert reproduce(out, "--data", data).exit_code != 0
    assert not (out / "results.json").exists()

    resumed = reproduce(out, "--data", data)
    assert calls == ["conditional", "graph", "graph"]
    assert "thesis-edges-sigma0.25-seed0 (done before)" in resumed.stderr
    assert summary(out) == summary(finished)


def test_a_damaged_run_is_named(finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out")
    next(out.glob("runs/*/thesis-edges-*")).write_text('{"rows": [')
    with pytest.raises(InvalidDataError, match=r"thesis-edges-.*damaged\. Delete it"):
        reproduce(out)


def test_a_file_as_out_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InvalidDataError, match="another --out"):
        reproduce(tmp_path / "file")


@pytest.mark.parametrize("name", ["", "absent"])
def test_data_without_a_citation_graph_is_refused_before_anything_is_written(tmp_path, name):
    with pytest.raises(InvalidDataError, match="Cora, CiteSeer, PubMed"):
        reproduce(tmp_path / "out", "--data", tmp_path / name)
    assert not (tmp_path / "out").exists()


def test_a_graph_that_cannot_be_downloaded_is_left_out_with_its_reason(data, monkeypatch):
    load_source = citation.load_source
    monkeypatch.setattr(citation, "load_source", lambda name: load_source(data / name.capitalize()))
    found = citation.find_citations(None, download=True)
    assert list(found.graphs) == ["Cora"]
    assert list(found.missing) == ["CiteSeer", "PubMed"]
    assert "no file or folder" in found.missing["PubMed"]


def test_another_copy_of_a_graph_does_not_reuse_its_runs():
    graph = random_graph(WORDS, sparse=True)
    copies = [graph, replace(graph, x=2 * graph.x), replace(graph, split=graph.labels)]
    assert len(set(map(citation.fingerprint, copies))) == 3
    assert citation.fingerprint(graph) == citation.fingerprint(random_graph(WORDS, sparse=True))
