"""Models of pairs. Scores and ranks are taken again in plain PyG."""

import csv
from itertools import combinations, product

import numpy as np
import pytest
import torch
from matplotlib import pyplot as plt
from torch import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import to_undirected

from counterflow import LinkModel, Store
from counterflow.answers import Explanation, what_if_of
from counterflow.errors import (
    ContradictoryConstraintsError,
    InvalidDataError,
    InvalidRequestError,
    OwnModelError,
)
from counterflow.models.own import pairs
from counterflow.models.own.factories import TRUSTED_VARIABLE
from tests import pyg_judge
from tests.subject_setups import (
    PAIR_SETUPS,
    USERS,
    by_name,
    edited_links,
    link_model,
    pair_setup,
    ranking,
    ratings,
    recommend,
)

REMOVALS = {"links": {"add": False}, "max_changes": 3}


def rank_of(name, source, target, data=None, seed=0):
    scores = ranking(name, source, data, seed)
    return 1 + sum(score > scores[target] for score in scores.values())


def nth(name, source, rank):
    return list(ranking(name, source))[rank - 1]


@pytest.mark.parametrize(
    ("now", "goal"), [(4, {"min_rank": 6}), (9, {"max_rank": 5}), (1, {"min_rank": 3, "max_rank": 4})]
)
@pytest.mark.parametrize("name", PAIR_SETUPS)
def test_ranks_hold_in_plain_pyg(name, now, goal):
    valid = 0
    for source in range(6):
        target = nth(name, source, now)
        answer = link_model(name).explain(pair=(source, target), constraints={"max_changes": 4}, **goal)
        assert (answer.original.rank, answer.method, answer.changes) == (
            rank_of(name, source, target),
            "links",
            [],
        )
        for data in (edited_links(name, answer), answer.apply(pair_setup(name)[1])):
            assert answer.counterfactual.rank == (rank := rank_of(name, source, target, data))
            assert answer.counterfactual.value == pytest.approx(ranking(name, source, data)[target], abs=1e-5)
            assert answer.valid <= (goal.get("min_rank", 1) <= rank <= goal.get("max_rank", rank))
        assert link_model(name).classify(what_if_of(answer)).rank == rank
        for edit in answer.link_changes:
            assert answer.pair[0] in (edit.source, edit.target)
            assert answer.pair[1] not in (edit.source, edit.target)
            assert name in ("hetero", "directed") or int(edit.target) >= USERS
        valid += answer.valid
    assert valid >= 4


def test_local_models_run_on_pieces_and_a_table_of_embeddings_on_the_whole_graph():
    assert [link_model(name).card().classifiers[0].hops for name in PAIR_SETUPS] == [None, 2, 2, 2]


@pytest.mark.parametrize("name", ["table", "features"])
def test_removals_are_as_few_as_an_exhaustive_search_finds(name):
    data, longer = pair_setup(name)[1], 0
    for source in range(12):
        target, own = nth(name, source, 1), (ratings()[1, ratings()[0] == source] + USERS).tolist()

        def suffices(items, source=source, target=target):
            cuts = [{"source": source, "target": item, "action": "remove"} for item in items]
            return (
                rank_of(
                    name, source, target, pyg_judge.edited(data, {"link_changes": cuts}, mirrors={None: None})
                )
                >= 6
            )

        least = next((size for size in (1, 2, 3) if any(map(suffices, combinations(own, size)))), None)
        answer = link_model(name).explain(pair=(source, target), min_rank=6, constraints=REMOVALS)
        assert (len(answer.link_changes) if answer.valid else None) == least
        assert answer.summary.minimal == (least == 1 or (name == "table" and answer.valid))
        longer += (least or 0) > 1
    assert longer


def test_rivals_that_a_search_on_pieces_left_out_are_taken_in(monkeypatch):
    monkeypatch.setattr(pairs, "_SPARE_RIVALS", 0)
    model = LinkModel.from_pyg(*pair_setup("features")[:2], **pair_setup("features")[3])
    for source in range(8):
        target = nth("features", source, 30)
        answer = model.explain(pair=(source, target), max_rank=2)
        assert answer.valid == (rank_of("features", source, target, edited_links("features", answer)) <= 2)
        assert answer.valid == link_model("features").explain(pair=(source, target), max_rank=2).valid
    assert model._engine.dispatcher.host.viewers["own"].traits.cut != "whole"


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize(
    ("method", "nodes"), [("links", None), ("sparse", None), ("mixed", None), ("sparse", "neighbours")]
)
def test_a_pair_is_linked_or_unlinked_by_links_or_features(method, nodes, confirm):
    module, data, call, arguments = pair_setup("features")
    model, valid = LinkModel.from_pyg(module, data, confirm=confirm, **arguments), 0
    for source in range(5):
        pair = source, nth("features", source, 20)
        answer = model.explain(pair=pair, method=method, constraints={"nodes": nodes})
        chance = float(
            call(module, edited_links("features", answer), torch.tensor([pair]).T).sigmoid().detach()
        )
        assert answer.counterfactual.probabilities["linked"] == pytest.approx(chance, abs=1e-4)
        assert answer.valid == ((chance > 0.5) == (answer.target_class == "linked"))
        assert all((change.node_id is None) == (nodes is None) for change in answer.changes)
        assert answer.checked_on == ("graph" if confirm else "piece")
        valid += answer.valid
    assert valid >= 3


def test_an_answer_names_films_by_title_and_is_drawn():
    target = nth("hetero", 3, 2)
    answer = link_model("hetero").explain(pair=(3, target), min_rank=6, constraints=REMOVALS)
    assert (answer.valid, answer.pair, answer.pair_titles) == (
        True,
        ["user/3", f"film/{target}"],
        [None, f"Film {target}"],
    )
    removed = [f"Film {pyg_judge.number(edit.target)}" for edit in answer.link_changes]
    assert all(title in str(answer) for title in (*removed, f"Film {target}", "rank 6 or more"))
    before, after = Explanation.model_validate_json(answer.model_dump_json()).plot().figure.axes
    assert set(removed) <= {text.get_text() for text in before.texts}
    assert len(before.texts) - len(after.texts) == len(removed)
    assert link_model("hetero").nodes(q=f"film {target}").nodes[0].title == f"Film {target}"
    plt.close("all")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"node_id": 1}, r"scores pairs of nodes. Give 'pair'.*\['user/0', 'film/"),
        ({"graph_id": 1}, "scores pairs"),
        ({"pair": (99, 1)}, "'99' is no source"),
        ({"pair": ("film/1", 1)}, "'film/1' is no source"),
        ({"pair": (1, "user/2")}, "'user/2' is not among the targets"),
        ({"pair": (0, int(ratings()[1, 0])), "max_rank": 5}, "linked to .* already"),
        ({"pair": (0, 0), "min_rank": 500}, "only 87 targets"),
        ({"pair": (0, 0), "min_rank": 5, "max_rank": 4}, "at most"),
        ({"pair": (0, 0), "min_rank": 5, "target_class": "linked"}, "a goal by itself"),
        ({"pair": (0, 0), "keep_shape": True}, "for a model of whole graphs"),
        ({"pair": (0, 0, 0)}, "at most 2 items"),
    ],
)
def test_a_request_that_does_not_suit_the_model_says_what_it_takes(fields, message):
    with pytest.raises(InvalidRequestError, match=message):
        link_model("hetero").explain(**fields)


def test_the_pairs_own_link_is_never_edited():
    model, film = link_model("hetero"), int(ratings()[1, 0])
    answer = model.explain(pair=(0, film), min_probability=0.99, constraints={"links": {"add": False}})
    assert f"film/{film}" not in [edit.target for edit in answer.link_changes] != []
    with pytest.raises(ContradictoryConstraintsError, match="own link"):
        model.explain(
            pair=(0, film),
            proposal={"link_changes": [{"source": 0, "target": f"film/{film}", "action": "remove"}]},
        )


def test_the_table_the_report_and_a_recheck_agree_with_single_answers(tmp_path):
    model, asked = link_model("hetero"), [(source, nth("hetero", source, 3 + source)) for source in range(5)]
    answers = [model.explain(pair=pair, min_rank=6) for pair in asked]
    rows = model.explain_many(torch.tensor(asked), min_rank=6, progress=False).to_pylist()
    assert [([r["source"], r["target"]], r["status"], r["rank_before"], r["rank_after"]) for r in rows] == [
        (a.pair, a.status, a.original.rank, a.counterfactual.rank) for a in answers
    ]
    for name in ("a.jsonl", "a.csv", "a.parquet"):
        assert model.report(tmp_path / name, pairs=asked, request={"min_rank": 6}, progress=False) == {
            "found": 3,
            "already_target": 2,
        }
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert answers[0].link_changes[0].target_title in next(csv.DictReader(file))["changes"]
    assert model.recheck(tmp_path / "a.jsonl", progress=False).holding == 5
    module, data, _, arguments = pair_setup("hetero", seed=1)
    asked = [(source, list(ranking("hetero", source))[7]) for source in range(5)]
    model.report(tmp_path / "b.jsonl", pairs=asked, request={"max_rank": 7}, progress=False)
    saved = list(map(Explanation.model_validate_json, (tmp_path / "b.jsonl").read_text().splitlines()))
    lapsed = [
        " → ".join(a.pair)
        for a, pair in zip(saved, asked, strict=True)
        if a.valid and rank_of("hetero", *pair, edited_links("hetero", a), 1) > 7
    ]
    assert (
        LinkModel.from_pyg(module, data, **arguments).recheck(tmp_path / "b.jsonl", progress=False).lapsed
        == lapsed
        != []
    )


def test_a_published_model_answers_the_same(tmp_path, monkeypatch):
    module, data, _, arguments = pair_setup("hetero")
    model = LinkModel.from_pyg(
        module, data, twins=[pair_setup("hetero", seed)[0] for seed in (1, 2)], **arguments
    )
    model.publish(tmp_path, "m", factory=type(module))
    monkeypatch.setenv(TRUSTED_VARIABLE, "tests.subject_setups:Recommender,tests.subject_setups:recommend")
    query = {"pair": (2, nth("hetero", 2, 4)), "min_rank": 6}
    ours, theirs = (
        each.explain(**query).model_dump(exclude={"model", "timing"})
        for each in (model, LinkModel(Store(tmp_path).open("m"), "cpu"))
    )
    assert ours == theirs
    assert 0 < ours["summary"]["survival"] < 1


def test_a_set_up_that_cannot_be_explained_is_refused_by_name():
    module, data, _, _ = pair_setup("hetero")
    with pytest.raises(OwnModelError, match=r"takes no edge_label_index.*call=lambda module, data, pairs"):
        LinkModel.from_pyg(*pair_setup("directed")[:2])
    with pytest.raises(OwnModelError, match="depends on which other pairs"):
        LinkModel.from_pyg(module, data, call=lambda *given: recommend(*given).softmax(0))
    with pytest.raises(InvalidDataError, match="no film '90'"):
        LinkModel.from_pyg(module, data, call=recommend, targets=[1, 90])
    with pytest.raises(InvalidDataError, match="no type 'flim'"):
        LinkModel.from_pyg(module, data, call=recommend, targets="flim")


def test_scores_that_are_no_logits_are_ranked_and_given_no_class():
    module, data, _, arguments = pair_setup("features")
    model = LinkModel.from_pyg(module, data, call=lambda *given: 3 + by_name(*given).sigmoid(), **arguments)
    reply = model.classify(pair=(0, nth("features", 0, 7)))
    assert (reply.rank, reply.predicted_class, model.card().task) == (7, None, "value")
    with pytest.raises(InvalidRequestError, match="task='classes'"):
        model.explain(pair=reply.pair, target_class="linked")


def dot(module, data, pairs):
    z = module(data.x, data.edge_index)
    return (z[pairs[0]] * z[pairs[1]]).sum(1)


def shop(**arguments):
    """Ten users, and 22 items of which many are alike and unsold."""
    torch.manual_seed(0)
    items, bought = torch.randn(10, 4), torch.stack([torch.arange(40) // 4, 16 + torch.arange(40) % 4])
    data = Data(torch.cat([torch.randn(10, 4), items, items[:6], items[:6]]), to_undirected(bought))
    module = GraphSAGE(4, 8, 1).eval()
    return module, data, LinkModel.from_pyg(module, data, call=dot, **{"targets": range(10, 32)} | arguments)


def test_a_smaller_set_that_ties_denies_minimal():
    (module, data, model), tied = shop(), 0
    unsold = [item for item in range(10, 32) if not 16 <= item < 20]
    for user, place in product(range(10), range(6)):
        pairs, ranks = torch.tensor([[user] * len(unsold), unsold]), []
        for item in range(16, 20):
            kept = ~torch.isin(data.edge_index, torch.tensor([user, item])).all(0)
            scores = dot(module, Data(data.x, data.edge_index[:, kept]), pairs)
            ranks.append(1 + int((scores > scores[place]).sum()))
        answer = model.explain(pair=(user, unsold[place]), max_rank=min(ranks), constraints=REMOVALS)
        if answer.valid and len(answer.link_changes) > 1:
            tied += 1
            assert not answer.summary.minimal
    assert tied


def test_a_named_candidate_is_tried_though_no_stored_link_is_of_its_kind():
    model, links = shop()[2], {"remove": False, "candidates": [9]}
    answers = [model.explain(pair=(user, 10), constraints={"links": links}, max_rank=1) for user in range(9)]
    assert {edit.target for answer in answers for edit in answer.link_changes} == {"9"}


def test_naming_nodes_asks_for_their_features():
    assert shop()[2].explain(pair=(0, 10), max_rank=1, constraints={"nodes": "neighbours"}).method == "sparse"


@pytest.mark.parametrize("form", [torch.tensor, np.array, list])
def test_targets_may_be_a_mask(form):
    mask = [node >= 10 for node in range(32)]
    assert shop(targets=form(mask))[2].classify(pair=(3, 15)).rank == shop()[2].classify(pair=(3, 15)).rank
    with pytest.raises(InvalidDataError, match="a mask of 31, for 32 nodes"):
        shop(targets=form(mask[1:]))
    with pytest.raises(InvalidDataError, match="must be a list of ids"):
        shop(targets=5)


def test_many_pairs_are_checked_before_any_is_searched():
    model = shop()[2]
    with pytest.raises(InvalidRequestError, match=r"not \(2, 3\)"):
        model.explain_stream(torch.tensor([[0, 1, 2], [10, 11, 12]]), min_rank=3)
    with pytest.raises(InvalidRequestError, match="'0' is linked to '16' already"):
        model.explain_stream([(0, 10)] * 20 + [(0, 16)], min_rank=3)


def test_a_link_from_a_target_of_another_type_leaves_it_ranked():
    def call(module, data, pairs):
        return (module(data["user"].x)[pairs[0]] * data["film"].x[pairs[1]]).sum(1)

    torch.manual_seed(0)
    data, module = HeteroData(user={"x": torch.randn(3, 4)}, film={"x": torch.randn(9, 4)}), nn.Linear(4, 4)
    data["user", "rates", "film"].edge_index = torch.tensor([[0, 1, 2], [0, 1, 2]])
    data["film", "shown_to", "user"].edge_index = torch.tensor([[7, 8], [0, 0]])
    model = LinkModel.from_pyg(module, data, call=call, node_type="user", targets="film")
    scores = call(module, data, torch.tensor([[0] * 8, list(range(1, 9))]))
    ranks = [model.classify(pair=(0, film)).rank for film in range(9)]
    assert ranks == [None, *(1 + (scores > scores[:, None]).sum(1)).tolist()]
