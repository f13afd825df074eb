import gc
import os
import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from hypothesis import settings

from counterflow.fast.cpu.compiler import COMPILER

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# The test graphs are tiny, and a second thread only adds hand-overs.
torch.set_num_threads(1)


def pytest_configure():
    """The kernels compile while the workers collect their tests."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        COMPILER.fill_cache()


def pytest_collection_finish():
    """The libraries and tests live to the end, so no garbage collection need walk them."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("COUNTERFLOW_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set COUNTERFLOW_TEST_DATA to the folder of real graphs")
    return Path(folder)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, fill)` is a read-only folder that `fill` has filled, once for all the workers of a run."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def once(name, fill):
        with FileLock(shared / f"{name}.lock"):
            if not (shared / name).exists():
                fill(staged := tmp_path_factory.mktemp(name))
                staged.rename(shared / name)
        return shared / name

    return once


@pytest.fixture(scope="session", autouse=True)
def _kernels():
    """The CPU's kernels are compiled, so that models answer as they do when served."""
    COMPILER.start().wait()
    assert COMPILER.entries is not None


@pytest.fixture(scope="session")
def twin_store(once):
    """Read-only. `flags` has twins, and the data's own rules."""
    from tests.graphs import flagged_graph, publish

    return once("twin_store", lambda root: publish(root, flagged_graph(), "flags", twins=True))


@pytest.fixture
def two_twins(monkeypatch):
    """For a test that trains with twins, and does not judge their survival."""
    monkeypatch.setattr("training.fit.twins.TWINS", 2)


@pytest.fixture
def papers(once, tmp_path, two_twins):
    """A store of its own, with `papers`, which has texts and twins."""
    from counterflow.store import Store
    from tests.papers import publish_papers

    return Store(shutil.copytree(once("papers", publish_papers), tmp_path / "papers-store"))


@pytest.fixture(scope="session")
def node_store(once):
    """Read-only. `table` and `words`, and `table-graph` and `words-graph` with the graph flow."""
    from tests.graphs import TABLE, WORDS, publish, random_graph

    def train(root):
        for name, graph in (("table", random_graph(TABLE)), ("words", random_graph(WORDS, sparse=True))):
            publish(root, graph, name, epochs=20)
            publish(root, graph, f"{name}-graph", flow="graph", epochs=20)

    return once("node_store", train)
