from functools import cache

import pytest

from counterflow.node_model import NodeModel
from counterflow.store import Store


@pytest.fixture(scope="session")
def load(node_store):
    @cache
    def load(name, device="cpu", whole_graph=False):
        return NodeModel(Store(node_store).open(name), device, whole_graph=whole_graph)

    return load


@pytest.fixture(params=["table", "words", "table-graph", "words-graph"])
def name(request):
    return request.param
