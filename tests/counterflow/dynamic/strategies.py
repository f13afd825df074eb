from hypothesis import strategies as st

from counterflow.dynamic.graphs import WeightedGraph


@st.composite
def graphs(draw):
    """With signs, zeros, self-loops and bare nodes, and perhaps no edge at all."""
    n = draw(st.integers(1, 9))
    node, weight = st.integers(0, n - 1), st.sampled_from([-10, -1, 0, 0.5, 1, 3, 1e15])
    return WeightedGraph.of(n, draw(st.lists(st.tuples(node, node, weight), max_size=20)))
