"""An extension scores only the nodes that feel it, and gives what a run on the whole graph would."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from counterflow.changes.extension import changed
from counterflow.graphs.changes import NO_PAIRS, Rows
from counterflow.graphs.graph import UNLABELLED, undirected
from counterflow.models import focus
from counterflow.models.conditional_flow import CONTEXT_LEVELS, ConditionalFlow
from counterflow.models.flow import encode_nodes
from counterflow.models.gcn import Gcn
from counterflow.models.graph_flow import GraphFlow
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.parts import UNFAMILIAR, BundleParts, Twins
from counterflow.store import Store
from tests.graphs import scrambled
from training.extension import extend

CPU = torch.device("cpu")
NODES = 90


class CountsDegrees(GraphModule):
    """A classifier with no faster way of its own, which reads the degrees of its furthest nodes."""

    hops = 1

    def forward(self, x, adjacency):
        return adjacency @ (x.to_dense()[:, :3] * (adjacency @ torch.ones(x.shape[0], 1)))


@pytest.fixture(scope="module")
def stored(node_store):
    return {name: BundleParts.load(Store(node_store).open(name)) for name in ("table", "words")}


def on_the_whole_graph(parts):
    """Score with each model's plain `forward` and its viewer, which know nothing of a focus."""
    graph, models = GraphTensors(parts.graph, parts.scales.scaler), parts.classifiers
    twins = {
        name: Twins.of([(twin, twin.twin_cache(twin.bind(graph).cache)) for twin in each.models])
        for name, each in parts.twins.items()
    }
    caches = {name: model.bind(graph).cache for name, model in models.items()}
    logits = {name: model(*graph.inputs()) for name, model in models.items()}
    return replace(parts, caches=caches, logits=logits, twins=twins)


def on_a_chain(parts, flow, rng, hidden=256):
    """The same nodes in a chain with a few short cuts, so that most are far apart, and random weights."""
    width, chain = parts.graph.x.shape[1], np.arange(NODES - 2)
    edges = undirected(np.hstack([[chain, chain + 1], rng.integers(NODES - 1, size=(2, 6))]), NODES)
    models = {"flow": flow(width, 3), "gcn": Gcn(width, 3, hidden), "other": CountsDegrees(width, 3)}
    twins = [scrambled(flow(width, 3), seed) for seed in (1, 2)]
    return on_the_whole_graph(
        replace(
            parts,
            graph=replace(parts.graph, edges=edges),
            classifiers={name: scrambled(model) for name, model in models.items()},
            twins={"flow": Twins(twins, {})},
        )
    )


def rows_for(graph, positions, rng):
    count, like = len(positions), rng.integers(NODES, size=len(positions))
    ids = [graph.ids[at] if at >= 0 else f"new{row}" for row, at in enumerate(positions)]
    missing = csr_array((count, len(graph.features)), dtype=bool)
    labels = rng.integers(UNLABELLED, 3, size=count)
    return Rows(ids, positions, graph.x[like], missing, labels, None, None) if count else None


@settings(max_examples=60)
@given(
    name=st.sampled_from(["table", "words"]),
    flow=st.sampled_from([ConditionalFlow, GraphFlow]),
    wide=st.booleans(),
    share=st.sampled_from([0.0, 0.5, 1.0]),
    counts=st.tuples(*[st.integers(0, 2)] * 5),
    seed=st.integers(0, 1_000),
)
def test_any_change_gives_what_a_run_on_the_whole_graph_does(stored, name, flow, wide, share, counts, seed):
    rng, (new, updated, removed, cut, linked) = np.random.default_rng(seed), counts
    parts, some = on_a_chain(stored[name], flow, rng, 4 if wide else 256), rng.permutation(NODES)
    change = changed(
        parts,
        rows_for(parts.graph, np.append(some[:updated], np.full(new, -1)), rng),
        np.sort(some[NODES - removed :]),
        rng.choice(parts.graph.edges, cut, axis=1),
        lambda graph: [
            rng.integers(graph.num_nodes, size=(2, linked)),
            np.array([[5], [graph.num_nodes - 1]])[:, :new],
        ],
    )
    with patch.multiple(focus, _MOST_SHARE=share, _NARROW=0 if wide else 256, _BLOCK_VALUES={"cpu": 2_000}):
        ours, rare = change.parts.rescored(change.difference, None, CPU)
    whole = on_the_whole_graph(change.parts)
    torch.testing.assert_close([ours.logits, ours.caches], [whole.logits, whole.caches], rtol=1e-4, atol=1e-4)
    # A context that lies half way between two bytes may round to either.
    torch.testing.assert_close(ours.twins["flow"].cache, whole.twins["flow"].cache, rtol=0, atol=1)
    x, least = whole.scales.scaler.matrix(whole.graph.x), whole.statistics.densities.quantile(UNFAMILIAR, 1)
    ((_, classes, densities),) = encode_nodes(whole.flow, whole.caches["flow"], whole.graph, x)
    assert rare.tolist() == (densities < least[classes])[NODES - removed :].tolist()


def test_only_the_nodes_within_reach_of_a_change_are_scored(stored):
    rng = np.random.default_rng(0)
    parts = on_a_chain(stored["table"], ConditionalFlow, rng)
    for earlier in (parts.logits, *parts.caches.values(), parts.twins["flow"].cache):
        for tensor in earlier.values():
            tensor.fill_(-CONTEXT_LEVELS - 1)
    change = changed(parts, rows_for(parts.graph, np.array([40]), rng), NO_PAIRS[0])
    ours, _ = change.parts.rescored(change.difference, None, CPU)
    near = np.flatnonzero((parts.graph.adjacency @ parts.graph.adjacency).toarray()[40]).tolist()
    for fresh in (ours.logits, *ours.caches.values(), ours.twins["flow"].cache):
        for tensor in fresh.values():
            assert np.flatnonzero((tensor != -CONTEXT_LEVELS - 1).flatten(1).any(1)).tolist() == near


def test_the_other_nodes_keep_what_the_parent_bundle_holds(papers, tmp_path):
    graph = BundleParts.load(papers.open("papers")).graph
    (tmp_path / "gone.txt").write_text(graph.ids[np.diff(graph.adjacency.indptr).argmin()])
    with patch.object(focus, "_MOST_SHARE", 1.0):
        extend(papers, "papers", remove_nodes=tmp_path / "gone.txt", progress=False)
        # The first version leaves the node out as it opens.
        versions = [BundleParts.load(papers.open(f"papers@{version}")) for version in (1, 2)]
    for ours in versions:
        whole = on_the_whole_graph(ours)
        torch.testing.assert_close(
            [ours.logits, ours.caches], [whole.logits, whole.caches], rtol=1e-4, atol=1e-4
        )
        torch.testing.assert_close(ours.twins["flow"].cache, whole.twins["flow"].cache, rtol=0, atol=1)
