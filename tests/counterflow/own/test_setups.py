"""Every kind of set-up, against a judge that makes the printed changes and runs the user's own call."""

import pytest
import torch

from tests.pyg_setups import NAMES, explained, judged, setup

GOALS = {"labels": {"label": "1"}, "value": {"min_value": 4.6, "max_value": 5.0}}


def assert_true(name, **request):
    """Ask, and hold the reply's scores, its verdict and `apply` to the judge."""
    request |= GOALS.get(name, {})
    answer = explained(name).explain(**request)
    reply, (data, after) = answer.model_dump(), judged(name, request, answer.model_dump())
    for said, true in ((reply["original"], judged(name, request)[1]), (reply["counterfactual"], after)):
        for key, value in true.items():
            assert said[key] == pytest.approx(value, abs=2e-4)
    if name == "value":
        assert answer.valid == (request["min_value"] <= after["value"] <= request["max_value"])
    else:
        assert answer.valid == (after["predicted_class"] == answer.target_class)
    torch.testing.assert_close(answer.apply(setup(name).data).to_dict(), data.to_dict(), rtol=0, atol=0)
    return answer


@pytest.mark.parametrize("name", NAMES)
def test_answers_hold_as_printed(name):
    (classifier,) = explained(name).card().classifiers
    assert classifier.hops == setup(name).hops
    short = {"max_changes": 3}
    requests = [
        {"method": "links", "constraints": short},
        {"method": "links", "constraints": short | {"links": {"add": False, "set": True}}},
        {"method": "links", "constraints": {"max_changes": 1, "links": {"scope": "nearby", "add": False}}},
        *([{}, {}, {"method": "mixed", "constraints": short}] if "sparse" in classifier.methods else [{}]),
    ]
    answers = [assert_true(name, node_id=7 * place + 2, **each) for place, each in enumerate(requests)]
    assert any(answer.status == "found" and answer.link_changes for answer in answers)
    assert any(answer.status == "found" and answer.changes for answer in answers) == (name != "featureless")
    # An answer's links can be sent back as what-ifs, and a search goes on from there.
    sent = next(answer for answer in answers if answer.link_changes).model_dump()
    assert_true(name, node_id=sent["node_id"], link_changes=sent["link_changes"])
