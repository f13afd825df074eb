"""Finding out, by trying it, how little of the graph a user's module needs."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import ADD, NO_EDIT, NO_LINKS, REMOVE, SET, Edit, LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.pyg_data import PygData
from counterflow.models.base import RowEdits
from counterflow.models.own.bound import Cut, Traits
from counterflow.models.own.graphs import GraphRunner, GraphScene
from counterflow.models.own.pairs import PairRunner, PairScene, PairViewer
from counterflow.models.own.runner import SubjectRunner
from counterflow.models.own.view import OwnViewer

MOST_HOPS = 16
_SAMPLE, _DEEP, _EDITED, _EDITED_TYPES = 12, 2, 3, 16
_CHEAPEST_FIRST: tuple[Cut, ...] = ("joined", "joined_with_degrees", "plain")
_PAIRS, _PAIR_STEP, _MOST_PAIR_HOPS = 4, 32, 4
_GRADIENT_NODES = _DEEP + 3


class Case(NamedTuple):
    """A node, an edit to its features and links, and the scores that the whole edited graph gives it."""

    subject: Subject
    edit: Edit
    scores: Tensor


def find_cut(viewer: OwnViewer, scores: Tensor, cases: list[Case], hops: int | None) -> Traits:
    """Find the cheapest pieces on which all `cases` hold, of the given `hops` or else of the fewest."""
    whole = viewer.traits
    counts = [hops] if hops is not None else range(_least_hops(viewer, cases), MOST_HOPS + 1)
    for traits in _ways(whole, counts) if _ignores_strangers(viewer, scores) else []:
        viewer.traits = traits
        if all(_holds(viewer, case) for case in cases):
            return viewer.traits
    viewer.traits, reach = (
        whole,
        f"within the {hops} 'hops' given, which may be too few" if hops is not None else "near it",
    )
    warnings.warn(
        f"The model is not local: a node's output depends on more than what lies {reach}. Global pooling, "
        "statistics over all nodes, and a table of node embeddings all do that. Every candidate is run on "
        "the whole graph, which is slower.",
        stacklevel=7,
    )
    return whole


def draw_cases(viewer: OwnViewer, scores: Tensor, *, links: bool) -> list[Case]:
    """Draw nodes of all degrees. A few come again with another's features, and with edits of any `links`."""
    rng, graph, count = np.random.default_rng(0), viewer.cutter.graph.both_ways(), len(scores)
    drawn = np.sort(rng.choice(count, min(count, 16 * _SAMPLE), replace=False))
    drawn = drawn[graph.degrees(drawn).argsort(kind="stable")[::-1]]
    nodes = drawn[np.unique(np.linspace(0, len(drawn) - 1, _SAMPLE).astype(int))].tolist()
    deep = [node for node in _far_reaching(viewer.cutter.graph) if node not in nodes]
    cases = [Case(Subject((node,)), NO_EDIT, scores[[node]]) for node in (*deep, *nodes)]
    for place in range(0, len(nodes), -(-len(nodes) // _EDITED)):
        node = nodes[place]
        own, other = graph.row(node), graph.row(nodes[place - 1])
        edits = LinkEdits.joined(link_trials(viewer.cutter.data, node, rng)) if links else NO_LINKS
        # The module need not take such a row, or such links.
        for edit in (Edit({node: other if (other != own).any() else own + 1}, edits), Edit(links=edits)):
            with suppress(OwnModelError):
                if (whole := viewer.whole_scores(Subject((node,), edit))).isfinite().all():
                    cases.append(Case(Subject((node,)), edit, whole))
                    break
    return cases


def find_pair_cut(viewer: PairViewer, scores: Tensor, hops: int | None, *, links: bool) -> Traits:
    """Find the cheapest joined pieces on which some pairs, edited or not, score as on the whole graph."""
    whole, cases = (
        viewer.traits,
        edited_cases(viewer, viewer.sample[:: len(scores) // _PAIRS].tolist(), links=links),
    )
    counts = [hops] if hops is not None else range(_MOST_PAIR_HOPS + 1)
    cases += [
        Case(Subject(tuple(viewer.sample[n])), NO_EDIT, scores[[n]])
        for n in range(0, len(scores), _PAIR_STEP)
    ]

    def holds(case: Case) -> bool:
        (subject, edit, expected), scene = case, PairScene(viewer, None)
        sets = np.array([np.arange(len(edit.links)), np.full(len(edit.links), -1)])
        try:
            runner = PairRunner(scene, subject.edited(Edit(edit.rows)), edit.links, strict=True)
            return viewer.model.agree(runner.logits(sets)[:1], expected)
        except OwnModelError:
            return False

    for traits in _ways(whole, counts) if _ignores_strangers(viewer, scores) else []:
        viewer.traits = traits
        if traits.cut != "plain" and all(
            map(holds, (case for case in cases if len(set(case.subject.nodes)) > 1))
        ):
            return traits
    viewer.traits = whole
    return whole


def find_batching(scenes: Sequence[GraphScene], *, links: bool, transforms: bool) -> Cut:
    """Find the quickest way to batch a graph's variants that gives each the scores that it has alone."""

    def holds(scene: GraphScene, cut: Cut) -> bool:
        for subject, edit, expected in edited_cases(scene, [[0]], links=links):
            sets = np.array([np.full(len(edit.links), -1), np.arange(len(edit.links))])[[0, 1, 0]]
            rows = None
            for node, row in edit.rows.items():
                rows = RowEdits(np.array([1]), np.array([node]), torch.from_numpy(row)[None])
            unedited = scene.whole_scores(subject)
            try:
                batched = GraphRunner(scene, subject, edit.links, cut).logits(sets, rows)
            except OwnModelError:
                return False
            if not scene.model.agree(batched, torch.cat([unedited, expected, unedited])):
                return False
        return True

    cuts: tuple[Cut, ...] = ("plain",) if transforms else ("joined", "plain")
    return next((cut for cut in cuts if all(holds(scene, cut) for scene in scenes)), "whole")


def edited_cases(viewer: OwnViewer, subjects: Sequence[Sequence[int]], *, links: bool) -> list[Case]:
    """Give the first node of each subject the next one's features, and edits of any `links`."""
    rng, graph, cases = np.random.default_rng(0), viewer.cutter.graph, []
    for nodes in subjects:
        node, subject = nodes[0], Subject(tuple(nodes))
        edits = LinkEdits.joined(link_trials(viewer.cutter.data, node, rng)) if links else NO_LINKS
        # The module need not take such a row, or such links.
        for edit in (
            Edit({node: graph.edited().row((node + 1) % graph.num_nodes)}, edits),
            Edit(links=edits),
            NO_EDIT,
        ):
            with suppress(OwnModelError):
                if (whole := viewer.whole_scores(subject.edited(edit))).isfinite().all():
                    cases.append(Case(subject, edit, whole))
                    break
    return cases


def _far_reaching(graph: Graph) -> list[int]:
    """Find scored nodes that have others many hops away. In a small component, any number of hops agrees."""
    roots = np.unique(
        sparse.csgraph.connected_components(graph.adjacency, directed=False)[1], return_index=True
    )[1]
    depths = sparse.csgraph.dijkstra(graph.adjacency, indices=roots, unweighted=True, min_only=True)[
        : graph.num_nodes
    ]
    return (-depths).argsort(kind="stable")[:_DEEP].tolist()


def link_trials(data: PygData, node: int, rng: np.random.Generator) -> Iterator[LinkEdits]:
    """Yield edits of a node's links: one of each action, for each type and direction."""
    links = data.links
    for kind in [kind for kind in data.link_types if not kind.follows and 0 in (kind.source, kind.target)][
        :_EDITED_TYPES
    ]:
        for step in (1,) if kind.undirected else (1, -1):
            (near, far), (near_type, far_type) = links.table[:2][::step], (kind.source, kind.target)[::step]
            if near_type != 0:
                continue
            linked = np.setdiff1d(far[(near == node) & (links.types == kind.number)], [node])
            first, end = data.starts[far_type : far_type + 2]
            strangers = np.setdiff1d(
                rng.integers(first, end, 8) if end > first else first[None][:0], [node, *linked]
            )
            with_attributes = linked[:1] if np.isfinite(kind.typical).any() else linked[:0]
            for others, action in (
                (rng.permutation(strangers)[:1], ADD),
                (linked[1:2], REMOVE),
                (with_attributes, SET),
            ):
                source, target = (node, others) if step > 0 else (others, node)
                yield LinkEdits.of(source, target, action, kind, None if action == REMOVE else kind.typical)


def _ignores_strangers(viewer: OwnViewer, scores: Tensor) -> bool:
    """Test that new nodes without links change nothing. A small graph's subgraphs may hide that."""
    piece = viewer.whole(NO_EDIT)
    more = 1 + len(piece.x) // 8
    # Copies of a node of each type, which have extreme features if they are of the scored one.
    starts = viewer.cutter.data.starts
    nodes = np.append(piece.nodes, starts[:-1][np.diff(starts) > 0].repeat(more))
    x = torch.cat([piece.x, piece.x.amax(0).expand(more, -1)])
    try:
        return viewer.model.agree(viewer.scores(piece._replace(nodes=nodes, x=x))[: len(scores)], scores)
    except OwnModelError:
        return False


def _least_hops(viewer: OwnViewer, cases: list[Case]) -> int:
    """Find how many hops a gradient travels, if any. It shows even hops that weigh too little to measure."""
    least, piece = 0, viewer.whole(NO_EDIT)
    with torch.enable_grad(), suppress(OwnModelError, RuntimeError):
        nodes = [case.subject.node for case in cases[:_GRADIENT_NODES]]
        least_entries = (piece.x == piece.x.min()) & (piece.x != piece.x.max())
        piece.x.requires_grad_()
        for node, own in zip(nodes, viewer.scores(piece)[nodes], strict=True):
            (gradient,) = torch.autograd.grad(
                own @ torch.arange(1.0, len(own) + 1), piece.x, retain_graph=True
            )
            # NormalizeFeatures subtracts the least value, whose gradient goes to every entry that has it.
            felt = np.flatnonzero(((gradient.nan_to_num() != 0) & ~least_entries).any(1).numpy())
            while (
                least < MOST_HOPS
                and not np.isin(felt, viewer.cutter.around(NO_EDIT, node, least).nodes).all()
            ):
                least += 1
    return least


def _ways(traits: Traits, counts: Iterable[int]) -> list[Traits]:
    """List the traits to try, fewest hops first. A plain subgraph holds one more, and ranks with the next."""
    ways = [traits._replace(hops=count, cut=cut) for count in counts for cut in _CHEAPEST_FIRST]
    return sorted(ways, key=lambda way: (way.hops + (way.cut == "plain"), _CHEAPEST_FIRST.index(way.cut)))


def _holds(viewer: OwnViewer, case: Case) -> bool:
    """Test a case on the viewer's subgraphs, beside the unedited variant, which must not leak into it."""
    (subject, edit, expected), graph, agree = case, viewer.cutter.graph, viewer.model.agree
    rows = np.stack([graph.edited(edit).row(subject.node), graph.edited().row(subject.node)])
    sets = np.array([np.arange(len(edit.links)), np.full(len(edit.links), -1)])
    try:
        runner = SubjectRunner(viewer, subject.edited(Edit(links=edit.links)), strict=True)
        if not agree(runner.with_rows(torch.from_numpy(rows)[: runner.at_a_time])[:1], expected):
            return False
        runner = SubjectRunner(viewer, subject.edited(Edit(edit.rows)), edit.links, strict=True)
        return not len(edit.links) or agree(runner.logits(sets)[:1], expected)
    except OwnModelError:
        return False
