"""Graphs with every mix of features, and queries with every mix of options."""

from hypothesis import strategies as st

from counterflow.features import Feature
from counterflow.queries import Constraints, CounterfactualQuery
from tests.graphs import TABLE, WORDS, random_graph

COUNTS = tuple(Feature(f"count{i}", "count", word=True) for i in range(4))
WEIGHTS = tuple(Feature(f"weight{i}", "weight", word=True) for i in range(5))
SHAPES = [TABLE, WORDS, WEIGHTS + COUNTS + TABLE[:4], TABLE + WEIGHTS[:2], TABLE[:1], TABLE[3:4]]


def shaped_graph(shape):
    return random_graph(
        SHAPES[shape], nodes=45, classes=2 + shape % 3, links=20 * shape, seed=shape, sparse=shape % 3 > 0
    )


def values_of(feature):
    if feature.categories:
        return st.sampled_from(feature.categories)
    if feature.kind in ("binary", "count"):
        return st.integers(0, 1 if feature.kind == "binary" else int(feature.high) + 3)
    return st.floats(feature.low, 1.5 * feature.high)


@st.composite
def queries(draw, graph, card, methods):
    def some(features):
        return draw(st.lists(st.sampled_from(features), max_size=3, unique_by=id)) if features else []

    def ends(feature):
        low, high = sorted(draw(st.floats(feature.low - 1, feature.high + 1)) for _ in range(2))
        return draw(st.sampled_from([[low, high], [low, None], [None, high]]))

    ordered = [feature for feature in card.features if not feature.categories]
    one_way = [feature.name for feature in some(ordered)]
    listed = [feature.name for feature in some(card.features)]
    constraints = Constraints(
        **{draw(st.sampled_from(["immutable", "immutable", "mutable"])): listed},
        ranges={feature.name: ends(feature) for feature in some(ordered)[:2]},
        increase_only=one_way[::2],
        decrease_only=one_way[1::2],
        max_changes=draw(st.none() | st.integers(0, 4)),
    )
    classifier, method = draw(st.sampled_from(methods))
    return CounterfactualQuery(
        node_id=draw(st.sampled_from(graph.ids)),
        target_class=draw(st.sampled_from(graph.classes)),
        classifier=classifier,
        method=method,
        w=draw(st.sampled_from([1.0, 2.0, 10.0])),
        focus=draw(st.booleans()),
        min_probability=draw(st.sampled_from([None, None, 0.7, 0.99])),
        features={feature.name: draw(values_of(feature)) for feature in some(card.features)},
        constraints=draw(st.sampled_from([constraints, constraints, None])),
        alternatives=0 if method == "wachter" else draw(st.sampled_from([0, 0, 2])),
    )
