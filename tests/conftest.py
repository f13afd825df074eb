import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# The test graphs are tiny, and a second thread only adds hand-overs.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("COUNTERFLOW_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set COUNTERFLOW_TEST_DATA to the folder of real graphs")
    return Path(folder)


@pytest.fixture(scope="session")
def node_store(tmp_path_factory):
    """Read-only. `table` and `words`, and `table-graph` and `words-graph` with the graph flow."""
    from tests.graphs import TABLE, WORDS, publish, random_graph

    root = tmp_path_factory.mktemp("node_store")
    for name, graph in (("table", random_graph(TABLE)), ("words", random_graph(WORDS, sparse=True))):
        publish(root, graph, name, epochs=20)
        publish(root, graph, f"{name}-graph", flow="graph", epochs=20)
    return root
