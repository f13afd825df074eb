import subprocess
import sys

import pytest
from pydantic import ValidationError

from counterflow.dynamic.queries import MAX_EDGES, DynamicCounterfactualQuery, InlineGraph


def test_edges_may_lack_a_weight_come_both_ways_or_have_float_ends():
    graph = InlineGraph(n=3, edges=[[0, 1], [1, 0, 1], [1.0, 2.0, -2.5]])
    assert graph.edges == [(0, 1, 1), (1, 0, 1), (1, 2, -2.5)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "exactly one"),
        ({"graph_id": "a", "graph": {"n": 1, "edges": []}}, "exactly one"),
        ({"graph": {"n": 2, "edges": [[0, 2]]}}, "nodes are 0 to 1"),
        ({"graph": {"n": 2, "edges": [[0, 1, 1], [1, 0, 2]]}}, "two weights"),
        ({"graph": {"n": 2, "edges": [[0]]}}, r"an edge is \[u, v\]"),
        ({"graph": {"n": 2, "edges": [[0, 0.5]]}}, "valid integer"),
        ({"graph": {"n": 2, "edges": [[0, 1, float("nan")]]}}, "finite"),
        ({"graph": {"n": 2, "edges": [[0, 1]] * (MAX_EDGES + 1)}}, "at most 20000"),
        ({"graph": {"n": 1001, "edges": []}}, "1000"),
        ({"graph_id": "a", "k": 101}, "100"),
        ({"graph_id": "a", "pulling": 1}, "Extra inputs"),
    ],
)
def test_bad_queries_are_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        DynamicCounterfactualQuery(**fields)


def test_queries_and_answers_import_without_torch():
    code = (
        "import sys, counterflow.dynamic.queries, counterflow.dynamic.answers; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
