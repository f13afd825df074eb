"""Each way of editing links, against the same weights on a graph that is really edited."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from counterflow.graphs.edit import ADD, REMOVE, Edit, LinkEdits, Subject
from counterflow.graphs.matrices import dense
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.parts import own_parts
from counterflow.models.own.setup import Setup
from tests.counterflow.models.test_views import (
    NODES,
    ConditionalFlow,
    CountsDegrees,
    Gcn,
    GraphFlow,
    assert_close,
    build,
    rebuilt,
)
from tests.graphs import scrambled
from tests.own_models import LOCAL


def as_edits(table):
    return LinkEdits.joined(LinkEdits.of(*row) for row in table)


def toggles(pairs, present):
    return np.array([(a, b, REMOVE if (min(a, b), max(a, b)) in present else ADD) for a, b in pairs]).reshape(
        -1, 3
    )


@pytest.mark.parametrize("kind", [Gcn, ConditionalFlow, GraphFlow, CountsDegrees, "deep gcn", "gin", "gat"])
@settings(max_examples=6)
@example(seed=0, node=0, links=70, sparse=True)
@example(seed=1, node=NODES, links=50, sparse=True)
@example(seed=2, node=3, links=0, sparse=False)
@given(seed=st.integers(0, 99), node=st.integers(0, NODES), links=st.integers(30, 80), sparse=st.booleans())
def test_sets_of_edits_give_what_the_edited_graph_gives(kind, seed, node, links, sparse):
    graph, resident, model = build(Gcn if isinstance(kind, str) else kind, seed, 4, links, sparse)
    if isinstance(kind, str):
        module, setup = scrambled(LOCAL[kind][0](4, 3)), Setup(confirm=False)
        model = own_parts(module, build(Gcn, 0, 4, 50, False)[0], setup).classifiers["own"]
    rng, size = np.random.default_rng(seed), max(NODES, node + 1)
    present = set(map(tuple, graph.edges.T.tolist()))
    own = [(node, other) for other in rng.permutation(NODES)[:6] if other != node]
    pairs = {frozenset(pair): pair for pair in (*sorted(present)[:25], *combinations(range(5), 2), *own)}
    edits = toggles(rng.permutation(list(pairs.values())), present)
    row, asked, edits = rng.normal(size=4), edits[:3], edits[3:]
    subject = Subject((node,), Edit({node: row}, as_edits(asked)), draft=node == NODES)
    sets = np.array([rng.permutation(len(edits))[:4] for _ in range(70)])
    sets[rng.random(sets.shape) < 0.3] = -1

    def whole(chosen):
        changed = {
            tuple(sorted(edit[:2])) for edit in np.vstack([asked, edits[chosen[chosen >= 0]]]).tolist()
        }
        edges = np.array(sorted(present ^ changed), int).reshape(-1, 2).T
        x = np.resize(dense(graph.x), (size, 4))
        x[node] = row
        really = GraphTensors(rebuilt(graph, x, edges), resident.scaler)
        return model.all_logits(really, model.bind(really).cache)

    bound = model.bind(resident)
    some = slice(None, None, 7)
    logits = bound.link_view(subject, as_edits(edits)).logits(sets[some] if kind is CountsDegrees else sets)
    assert_close(
        logits if kind is CountsDegrees else logits[some],
        torch.stack([whole(each)[node] for each in sets[some]]),
    )
    if len(mine := np.flatnonzero((edits[:, :2] == node).any(1))) and kind is ConditionalFlow:
        first = np.column_stack([np.full(len(mine), node), edits[mine, :2].sum(1) - node, edits[mine, 2]])
        chosen = np.where(rng.random((5, len(mine))) < 0.5, np.arange(len(mine)), -1)
        expected = [whole(mine[each[each >= 0]])[node] for each in chosen]
        assert_close(bound.link_view(subject, as_edits(first)).logits(chosen), torch.stack(expected))
    view = bound.around(subject).view(torch.tensor([0]))
    assert_close(view.logits(torch.from_numpy(row)[None, None])[0, 0], whole(sets[0, :0])[node])
