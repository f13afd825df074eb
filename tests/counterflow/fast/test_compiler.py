"""Compiling happens once for a machine, and never in a request's time."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import counterflow
from counterflow.fast.cpu import compiled
from counterflow.fast.cpu.compiler import COMPILER, Compiler
from counterflow.queries import CounterfactualQuery
from counterflow.support.cost import Cost
from service.app import create_app
from service.settings import Settings
from tests.service.fakes import PATIENCE, wait_until
from tests.service.harness import Server, problem

PACKAGE = Path(counterflow.__file__).parent
LOOK = """
import sys
from counterflow.fast.cpu import compiled
print(compiled.from_cache() is not None, compiled.CACHE, "torch" in sys.modules)
"""


def look(folder, **variables):
    """In a new process: whether the kernels load with no compiling, and from where."""
    usual = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR" or not variables}
    said = subprocess.run(
        [sys.executable, "-c", LOOK], cwd=folder, env=usual | variables, capture_output=True, text=True
    )
    cached, cache, has_torch = said.stdout.split()
    assert has_torch == "False"
    return cached == "True", cache


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "counterflow", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / "counterflow" / "fast" / "cpu"


def test_a_second_start_compiles_nothing():
    assert look(PACKAGE.parent) == (True, compiled.CACHE)


def test_a_change_to_any_source_of_the_kernels_outdates_the_cache(copy, tmp_path):
    shutil.copytree(compiled.CACHE, copy / "__pycache__")
    assert look(tmp_path, HOME=str(tmp_path))[0]
    with (copy / "ranking.py").open("a") as source:
        source.write("\n")
    assert not look(tmp_path, HOME=str(tmp_path))[0]


def test_an_install_that_cannot_be_written_to_caches_in_the_user_s_folder_or_not_at_all(copy, tmp_path):
    (copy / "__pycache__").touch()  # A file in the way stops root too.
    assert look(tmp_path, XDG_CACHE_HOME=str(tmp_path / "own"))[1].startswith(str(tmp_path / "own"))
    assert look(tmp_path, XDG_CACHE_HOME=os.devnull) == (False, "None")


def test_a_failure_to_compile_is_a_warning(monkeypatch):
    monkeypatch.setattr(compiled, "from_cache", lambda: 1 / 0)
    compiler = Compiler()
    with pytest.warns(RuntimeWarning, match="answers are slower .ZeroDivisionError"):
        compiler.start().wait()
    assert (compiler.entries, compiler.busy) == (None, False)


def test_a_server_answers_while_it_compiles_and_is_ready_afterwards(node_store, monkeypatch):
    entries, may_end = COMPILER.entries, threading.Event()
    for name, value in vars(Compiler()).items():
        monkeypatch.setattr(COMPILER, name, value)
    monkeypatch.setattr(compiled, "from_cache", lambda: None)
    monkeypatch.setattr(compiled, "CACHE", None)
    monkeypatch.setattr(compiled, "build", lambda: may_end.wait(PATIENCE) and entries)
    server = Server(
        create_app(Settings(store=node_store, device="cpu", search_process=False, default_model="table"))
    )
    try:
        server.on_loop(server.runtime.registry.scanned.wait())
        model, query = server.runtime.registry.default("node").model, CounterfactualQuery(node_id="n4")
        assert "compiled" in problem(server.get("/readyz"), 503, "not_ready")
        assert (server.ask("n4").json()["status"], model.cost(query)) == ("found", Cost.QUICK)
        may_end.set()
        wait_until(lambda: server.get("/readyz").is_success)
        assert (server.ask("n4").json()["status"], model.cost(query)) == ("found", Cost.INSTANT)
    finally:
        server.stop()
