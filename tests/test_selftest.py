"""`counterflow selftest`, on narrower graphs and with fewer reloads than a user gets."""

import json
from functools import partial

import pytest
import torch
from typer.testing import CliRunner

import counterflow_cli
from counterflow.fast.cpu.kernel import CompiledKernel
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from counterflow.store import Store
from service.selftest import answers, graphs, serving
from service.selftest.report import CheckError
from tests.graphs import publish


def selftest(*options):
    return CliRunner().invoke(counterflow_cli.app, ["selftest", *options], catch_exceptions=False)


def test_every_check_passes_on_the_cpu(monkeypatch, two_twins):
    monkeypatch.setattr(graphs, "numbers", partial(lambda make, width=40: make(width), graphs.numbers))
    monkeypatch.setattr(graphs, "words", partial(graphs.words, 100))
    monkeypatch.setattr(serving, "RELOADS", 3)
    monkeypatch.setattr(answers, "_BULK_SECONDS", 0.01)
    monkeypatch.setenv("COUNTERFLOW_DEFAULT_MODEL", "the-operator-s-own")
    result = selftest("--device", "cpu", "--json")
    report = json.loads(result.stdout)
    assert [check for check in report["checks"] if not check["ok"]] == []
    names = [
        "device",
        "train",
        "kernels",
        "compare",
        "replay",
        "own model",
        "speed",
        "serve",
        "reload",
        "memory",
    ]
    assert (result.exit_code, report["ok"], [check["name"] for check in report["checks"]]) == (0, True, names)
    assert report["versions"]["torch"]
    assert report["hardware"]["cores"]


def test_a_failed_check_is_named_and_fails_the_command():
    result = selftest("--device", "cuda:99")
    assert result.exit_code == 1
    assert "FAILED device" in result.stdout
    assert "1 of 1 checks failed" in result.stdout


def test_a_kernel_that_computes_wrongly_fails_the_comparison(tmp_path, monkeypatch):
    explain, bundle = CompiledKernel.explain, publish(tmp_path, graphs.numbers(4), epochs=1)

    def wrongly(self, batch, budget):
        results = explain(self, batch, budget)
        results.table[:, -4] += 0.1
        return results

    monkeypatch.setattr(CompiledKernel, "explain", wrongly)
    with pytest.raises(CheckError, match="from the CPU's"):
        answers.compare(bundle, torch.device("cpu"))


def test_an_answer_that_does_not_hold_fails_the_replay(node_store):
    bundle = Store(node_store).open("table")
    answer = NodeModel(bundle, "cpu").explain(CounterfactualQuery(node_id="n4"))
    answers.replay(bundle, [answer])
    with pytest.raises(CheckError, match="does not hold"):
        answers.replay(bundle, [answer.model_copy(update={"changes": []})])
