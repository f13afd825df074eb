import base64
import re
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

from counterflow.analyses.groups import Groups
from counterflow.errors import InvalidRequestError
from counterflow.features import Feature
from counterflow.queries import ClassifyQuery
from training.sources.loans import loans_graph


def audit(model, by="group", to_class="approved", **options):
    return model.audit(by, to_class, progress=False, **options)


def decisions(model, features_by_node):
    queries = [ClassifyQuery(node_id=node, features=features) for node, features in features_by_node.items()]
    return np.array([answer.predicted_class for answer in model.answer(queries)])


def test_it_finds_the_planted_gap_and_the_planted_proxy(loans):
    found = audit(loans)
    gaps = {gap.measure: gap for gap in found.gaps}
    for measure in ("refused", "label_refused"):
        assert (gaps[measure].highest, gaps[measure].could_be_chance) == ("B", False)
    assert [proxy.feature for proxy in found.proxies] == ["district"]
    assert "District stands in for Group" in found.worded(loans.profile)


def test_it_finds_nothing_where_the_groups_are_random(loans):
    found = audit(loans, "coin")
    assert [gap.could_be_chance for gap in found.gaps] == [True] * 4
    assert found.proxies == []
    assert "could be chance" in str(found)


def test_the_counts_are_those_of_single_requests(loans):
    graph, request = loans_graph(), {"method": "sparse", "constraints": {"max_changes": 1, "max_shift": 0.5}}
    in_b = graph.x[:, -1] == 1
    table = loans.explain_many(target_class="approved", progress=False, **request).to_pandas()
    swapped = decisions(
        loans, {node: {"group": "A" if b else "B"} for node, b in zip(graph.ids, in_b, strict=True)}
    )
    for group, members in zip(audit(loans, request=request).groups, (~in_b, in_b), strict=True):
        refused = table[members & (table.predicted_class == "refused")]
        assert (group.nodes, group.refused) == (members.sum(), len(refused))
        assert group.label_refused == graph.labels[members].sum()
        assert 0 < group.with_recourse == refused.valid.sum() < len(refused)
        assert group.median_effort == pytest.approx(refused.effort[refused.valid].median())
        assert group.flipped == (swapped != table.predicted_class)[members].sum() > 0


@pytest.mark.parametrize("constraints", [{}, {"max_changes": 2, "immutable": ["income"]}])
def test_shared_actions_serve_whom_they_say_within_the_rules(loans, constraints):
    found = audit(loans, request={"constraints": constraints})
    waiting = [node.node_id for node in loans.nodes(predicted_class="refused", limit=2_000).nodes]
    own = {node: Counter(loans.node(node, limit=0).features) for node in waiting}

    def followed(node, action):
        ways = {"up": max, "down": min, None: lambda _, after: after}
        after = {c.feature: ways[c.direction](own[node][c.feature], c.after) for c in action.changes}
        row = own[node].copy()
        dict.update(row, after)
        assert row["savings_over_5000"] <= row["savings_over_500"]
        assert row["has_mortgage"] <= row["owns_home"]
        return after

    for action in found.actions:
        assert len(action.changes) <= constraints.get("max_changes", 17)
        barred = {"group", "district", "age", *constraints.get("immutable", ())}
        assert not barred & {change.feature for change in action.changes}
        served = decisions(loans, {node: followed(node, action) for node in waiting}) == "approved"
        # A node within rounding of the boundary is not counted.
        assert served.sum() - 2 <= action.served == sum(action.served_by_group.values()) <= served.sum() + 2
        waiting = np.array(waiting)[~served].tolist()
    total = sum(action.served for action in found.actions)
    assert len(found.actions) <= 3
    assert (0.5 if constraints else 0.95) * found.refused <= total <= found.refused


def test_leaving_the_group_is_no_recourse_unless_the_request_frees_it(load):
    others = ["income", "age", "insured", "housing", "debt"]
    held, freed = (
        audit(load("table"), "score", "c0", request={"constraints": constraints})
        for constraints in ({"immutable": others}, {"mutable": ["score"]})
    )
    assert (sum(group.with_recourse for group in held.groups), held.actions) == (0, [])
    assert sum(group.with_recourse for group in freed.groups) > 0


@pytest.mark.parametrize("classifier", ["flow", "gcn"])
def test_every_kind_of_model_can_be_audited_on_a_sample(load, name, classifier):
    by = "alpha" if "words" in name else "housing"
    free = [feature.name for feature in load(name).card().features if feature.name != by]
    request = {"classifier": classifier, "method": "sparse", "constraints": {"mutable": free}}
    found = audit(load(name), by, "c1", request=request, max_nodes=12)
    assert (found.classifier, found.total, sum(group.nodes for group in found.groups)) == (classifier, 90, 12)
    assert 0 < sum(action.served for action in found.actions) <= found.refused
    assert "a random sample of 90" in str(found)


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (range(10), ["0 to 1", "2 to 3", "4 to 5", "6 to 7", "8 to 9"]),
        ([3, 1, 1], ["1", "3"]),
        ([0] * 90 + [*range(1, 11)], ["0", "1 to 10"]),
        ([10] * 90 + [*range(10)], ["0 to 9", "10"]),
        ([7] * 4, ["7"]),
    ],
)
def test_numbers_are_cut_into_ranges_that_keep_ties_together(values, names):
    assert Groups.of(Feature("n", "count"), np.array(values, float)[:, None]).names == names


def test_the_page_stands_alone_marks_tiny_groups_and_keeps_text_as_text(loans, tmp_path):
    found = audit(loans, "<rare>", out=tmp_path / "audit.html")
    assert ([group.small for group in found.groups], found.gaps[0].measure) == ([False, True], "refused")
    page = (tmp_path / "audit.html").read_text()
    assert all(part in page for part in ("&lt;script&gt;日本 *", "synthetic", "describes a model"))
    assert not re.search(r"<script|<rare|<link|https?://", page)
    plots = [ElementTree.fromstring(base64.b64decode(each)) for each in re.findall(r'base64,([^"]+)', page)]
    assert ["$a$" in "".join(plot.itertext()) for plot in plots] == [True, True]


def test_an_audit_is_done_once(loans):
    stages = []
    first = loans.audit("owns_home", "approved", progress=lambda stage, *_: stages.append(stage))
    assert {"Finding recourse", "Checking actions"} <= set(stages)
    assert loans.audit("owns_home", "approved", progress=lambda *_: pytest.fail("done again")) == first


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "grup"}, "Did you mean 'group'"),
        ({"to_class": "aproved"}, "Did you mean 'approved'"),
        ({"request": "{"}, "not JSON"),
        ({"request": "[1]"}, "must be an object"),
        ({"request": {"w": 0}}, "'w'"),
        ({"request": {"constraints": {"max_change": 1}}}, "'constraints.max_change'"),
        ({"request": {"target_class": "refused"}}, "'to_class'"),
        ({"request": {"node_id": "1"}}, "not an option"),
        ({"max_nodes": 0}, "at least 1"),
        ({"out": "audit.pdf"}, "must end in .html"),
        ({"out": "no/such/audit.html"}, "folder does not exist"),
    ],
)
def test_bad_input_is_named(loans, options, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        audit(loans, **options)
