"""Graphs with every mix of features, and queries with every mix of options."""

from hypothesis import strategies as st

from counterflow.features import Feature
from counterflow.profile import Profile
from counterflow.queries import Constraints, CounterfactualQuery
from tests.graphs import TABLE, WORDS, flagged_graph, random_graph

COUNTS = tuple(Feature(f"count{i}", "count", word=True) for i in range(4))
WEIGHTS = tuple(Feature(f"weight{i}", "weight", word=True) for i in range(5))
SHAPES = [
    TABLE,
    WORDS,
    WEIGHTS + COUNTS + TABLE[:4],
    TABLE + WEIGHTS[:2],
    TABLE[:1],
    TABLE[3:4],
    "flags",
    "profile",
]
PROFILE = Profile(
    features={
        "income": {"step": 500, "bounds": [30_000, 70_000], "cost": 2},
        "age": {"step": 2, "direction": "up"},
        "score": {"step": 0.1, "bounds": [None, 2]},
        "debt": {"direction": "down"},
        "owns": {"direction": "up"},
        "insured": {"cost": 0.3},
    },
    # Some nodes break the last three.
    rules=[
        {"exactly_one": ["red", "green", "blue"]},
        {"implies": ["over_3", "over_2"]},
        {"implies": ["over_2", "over_1"]},
        {"exactly_one": ["owns", "rents"]},
        {"implies": ["owns", "over_2"]},
        {"at_most_one": ["insured", "red", "rents"]},
    ],
)


def recipe_of(shape):
    return {
        "immutable": ("age",) if shape == 3 else (),
        "profile": PROFILE if SHAPES[shape] == "profile" else None,
    }


def shaped_graph(shape):
    if isinstance(SHAPES[shape], str):
        return flagged_graph()
    return random_graph(
        SHAPES[shape], nodes=45, classes=2 + shape % 3, links=20 * shape, seed=shape, sparse=shape % 3 > 0
    )


def values_of(feature, profile):
    if feature.categories:
        return st.sampled_from(feature.categories)
    if feature.kind in ("binary", "count"):
        return st.integers(0, 1 if feature.kind == "binary" else int(feature.high) + 3)
    own = profile.of(feature.name)
    return st.floats(max(feature.low, own.floor), min(1.5 * feature.high, own.ceiling))


@st.composite
def queries(draw, graph, card, methods):
    def some(features):
        return draw(st.lists(st.sampled_from(features), max_size=3, unique_by=id)) if features else []

    def ends(feature):
        low, high = sorted(draw(st.floats(feature.low - 1, feature.high + 1)) for _ in range(2))
        return draw(st.sampled_from([[low, high], [low, None], [None, high]]))

    profile = Profile(**card.profile or {})
    ordered = [feature for feature in card.features if not feature.categories]
    one_way = [feature.name for feature in some(ordered)]
    listed = [feature.name for feature in some(card.features)]
    constraints = Constraints(
        **{draw(st.sampled_from(["immutable", "immutable", "mutable"])): listed},
        ranges={feature.name: ends(feature) for feature in some(ordered)[:2]},
        increase_only=one_way[::2],
        decrease_only=one_way[1::2],
        max_changes=draw(st.none() | st.integers(0, 4)),
        max_shift=draw(st.sampled_from([None, None, 0.0, 0.13, 0.51])),
        allowed={f.name: some(f.categories) or f.categories for f in some(card.features) if f.categories},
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
        features={feature.name: draw(values_of(feature, profile)) for feature in some(card.features)},
        constraints=draw(st.sampled_from([constraints, constraints, None])),
        costs={feature.name: draw(st.sampled_from([0.2, 5.0])) for feature in some(card.features)},
        on_topic=draw(st.sampled_from([None, None, False])),
        alternatives=0 if method == "wachter" else draw(st.sampled_from([0, 0, 2])),
    )


@st.composite
def what_ifs(draw, query, judge, card):
    """`query`, perhaps about a draft, with other links, a least survival or a proposal."""
    profile, nodes = Profile(**card.profile or {}), st.sampled_from(judge.ids)
    key = tuple if judge.directed else frozenset
    linked = {key(judge.ids[end] for end in link) for link in judge.links}
    fields = query.model_dump() | {"alternatives": min(query.alternatives, 1)}

    def values(most):
        chosen = draw(st.lists(st.sampled_from(card.features), max_size=most, unique_by=id))
        return {feature.name: draw(values_of(feature, profile)) for feature in chosen}

    def toggles():
        changes = []
        for _ in range(draw(st.integers(1, 3))):
            source = draw(st.just(fields["node_id"]) | nodes)
            near = sorted(
                end for link in linked if source in link for end in link if end not in (source, None)
            )
            target = draw(st.sampled_from([each for each in judge.ids if each != source] + 9 * near))
            if judge.directed and draw(st.booleans()):
                source, target = target, source
            action = "remove" if key([source, target]) in linked else "add"
            linked.symmetric_difference_update([key([source, target])])
            changes.append({"source": source, "target": target, "action": action})
        return changes

    if draw(st.booleans()):
        links = [] if judge.directed else draw(st.lists(nodes, max_size=3))
        fields |= {"node_id": None, "draft": {"features": values(20), "links": links}}
        linked.update(frozenset([None, other]) for other in links)
    if draw(st.booleans()):
        fields["link_changes"] = toggles()
    if draw(st.integers(0, 3)) == 0:
        proposal = {"features": values(4), "link_changes": toggles() if draw(st.booleans()) else []}
        fields |= {"proposal": proposal, "alternatives": 0, "constraints": None}
    elif draw(st.booleans()):
        fields["constraints"] = (fields["constraints"] or {}) | {"links": {"scope": "nearby"}}
    if next(each.best_survival for each in card.classifiers if each.name == query.classifier):
        fields["min_survival"] = draw(st.sampled_from([0.6, 0.8, 0.95, None]))
    return CounterfactualQuery(**fields)
