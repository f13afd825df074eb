"""The protocol: a tenth of each snapshot's graphs are the queries, and no model stores or learns them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch

from counterflow.dynamic.graphs import Snapshot, WeightedGraph
from counterflow.dynamic.oracles import CALLABLE, GCN, RULES, Decide
from counterflow.dynamic.state import Teacher
from counterflow.errors import InvalidDataError
from training.dynamic.learner import Learner
from training.dynamic.options import Reading, Recipe
from training.dynamic.reproduction.scoring import Score, Scorer
from training.dynamic.sources import read_snapshots
from training.dynamic.teachers import consult
from training.dynamic.tree_cycles import tree_cycles


@dataclass(frozen=True)
class DataSet:
    """With the validity that Prenkaj et al. report at 1, and at 10 as read from their plots, if they do."""

    name: str
    file: str
    oracle: str
    published: tuple[float, float] | None = None


_SQUARE = "square"
_MOST_QUERIES = 25
"""Of each snapshot."""

DATA_SETS = (
    DataSet("Tree-cycles (synthetic)", "tree-cycles.jsonl.gz", "cycle", (0.600, 1.00)),
    DataSet("DBLP", "dblp-ego.jsonl.gz", "mean-weight", (0.442, 0.99)),
    DataSet("BTC-α", "btc-alpha-published.jsonl.gz", "negative-majority", (0.440, 1.00)),
    DataSet("BTC-β", "btc-otc-ego.jsonl.gz", "negative-log", (0.284, 0.82)),
    DataSet("Bonanza", "bonanza-ego.jsonl.gz", "total-weight", (0.441, 0.98)),
    DataSet("Tree-cycles (synthetic), square motif", "tree-cycles.jsonl.gz", _SQUARE),
    DataSet("BTC-β, GCN", "btc-otc-ego.jsonl.gz", GCN),
)


@dataclass(frozen=True)
class Comparison:
    """`first_oracle_calls` is what training on the first snapshot costs either mode."""

    data_set: DataSet
    seed: int
    queries: int
    first_oracle_calls: int
    methods: dict[str, Score]


@dataclass(frozen=True)
class DriftResult:
    """Validity at 1 in each snapshot of tree-cycles that grow by `drift` a snapshot."""

    drift: float
    updated: list[float]
    frozen: list[float]


@dataclass(frozen=True)
class Results:
    quick: bool
    comparisons: list[Comparison]
    drifts: list[DriftResult]


Split = tuple[Snapshot, list[WeightedGraph]]
Method = Callable[[Scorer, WeightedGraph], Score]


def run(
    data: Path | None, *, quick: bool, seeds: range, device: torch.device, say: Callable[[str], None]
) -> Results:
    """Each seed on all data sets in `data`, or else on generated tree-cycles. Then the drift study, once."""
    files = dict.fromkeys(each.file for each in DATA_SETS)
    if data and (missing := [file for file in files if not (data / file).is_file()]):
        raise InvalidDataError(f"{data} lacks {', '.join(missing)}. Add them, or leave out --data.")
    recipe = Recipe(steps=25, update_steps=3, seed=seeds[0]) if quick else Recipe(seed=seeds[0])
    reading = Reading(snapshots=2, graphs=60) if quick else Reading()
    comparisons = []
    for data_set, seed in product(DATA_SETS if data else DATA_SETS[:1], seeds):
        say(f"Running {data_set.name}, seed {seed}.")
        source = str(data / data_set.file) if data else "tree-cycles"
        snapshots = read_snapshots(source, reading, lambda _: True, rule=None, seed=seed, warn=say)
        if quick:
            snapshots = (
                Snapshot(each.name, each.records[: reading.graphs])
                for each in islice(snapshots, reading.snapshots)
            )
        splits = [_split(snapshot, time, seed) for time, snapshot in enumerate(snapshots)]
        comparisons.append(_compare(data_set, splits, replace(recipe, seed=seed), device))
    say("Running drifting tree-cycles (synthetic).")
    rates, snapshot_count = ((0.15,), 2) if quick else ((0.05, 0.15, 0.3), 6)
    return Results(quick, comparisons, list(_drift(rates, snapshot_count, reading.graphs, recipe, device)))


def _split(snapshot: Snapshot, time: int, seed: int) -> Split:
    order = np.random.default_rng([seed, time]).permutation(len(snapshot.records))
    queries = np.array_split(order, 10)[0]
    kept = [snapshot.records[row] for row in np.sort(order[len(queries) :])]
    return Snapshot(snapshot.name, kept), [snapshot.records[row].graph for row in queries[:_MOST_QUERIES]]


def _has_square(graph: WeightedGraph) -> int:
    """Whether two nodes share two neighbours. No feature of the autoencoders counts that."""
    linked = np.zeros((graph.n, graph.n), dtype=np.float32)
    linked[graph.pairs, graph.pairs[:, ::-1]] = 1
    np.fill_diagonal(linked, 0)
    return int(np.triu(linked @ linked, 1).max() >= 2)


def _consult(oracle: str, first: Snapshot, recipe: Recipe, device: torch.device) -> Teacher:
    if oracle != _SQUARE:
        return consult(oracle, first, recipe, device)
    return Teacher(CALLABLE, ("plain", "square"), np.array([_has_square(graph) for graph in first.graphs]))


def _scorers(
    learner: Learner, splits: list[Split], step: Callable[[Learner, Snapshot], object]
) -> Iterator[tuple[Scorer, list[WeightedGraph]]]:
    """Each snapshot's queries, with the model as it stands once `step` has given it that snapshot."""
    decide: Decide = learner.teacher.decide or _has_square
    truth = []
    for time, (snapshot, queries) in enumerate(splits):
        if time:
            step(learner, snapshot)
        truth += [decide(graph) for graph in snapshot.graphs]
        yield Scorer(learner.state(), decide, truth), queries


def _compare(data_set: DataSet, splits: list[Split], recipe: Recipe, device: torch.device) -> Comparison:
    first, random = splits[0][0], np.random.default_rng(recipe.seed)
    teacher = _consult(data_set.oracle, first, recipe, device)
    improved: dict[str, Method] = {
        "tree": Scorer.tree,
        "improved": Scorer.unverified,
        "local search": partial(Scorer.local, random=random),
        "moves only": Scorer.moves_only,
        "verified": Scorer.verified,
        **({"minimum": Scorer.minimum} if data_set.oracle in RULES else {}),
    }
    faithful: dict[str, Method] = {
        "random": partial(Scorer.random, random=random),
        "faithful": Scorer.unverified,
    }
    scores: dict[str, list[list[Score]]] = defaultdict(list)
    for mode, methods in ((replace(recipe, mode="faithful"), faithful), (recipe, improved)):
        for scorer, queries in _scorers(Learner.start(first, teacher, mode, device), splits, Learner.update):
            for name, method in methods.items():
                scores[name].append([method(scorer, query) for query in queries])
    singles = [[score.is_single for snapshot in scores[name] for score in snapshot] for name in improved]
    one_will_do = np.any(singles, axis=0).tolist()
    totals = {name: Score.over(snapshots, one_will_do) for name, snapshots in scores.items()}
    return Comparison(data_set, recipe.seed, len(one_will_do), len(first.records), totals)


def _drift(
    rates: tuple[float, ...], snapshots: int, graphs: int, recipe: Recipe, device: torch.device
) -> Iterator[DriftResult]:
    def splits(rate: float, count: int) -> list[Split]:
        made = (tree_cycles(time, graphs=graphs, drift=rate, seed=recipe.seed) for time in range(count))
        return [_split(snapshot, time, recipe.seed) for time, snapshot in enumerate(made)]

    def validity(drifting: list[Split], step: Callable[[Learner, Snapshot], object]) -> list[float]:
        return [
            float(np.mean([scorer.unverified(query).by_k[0] for query in queries]))
            for scorer, queries in _scorers(copy.deepcopy(start), drifting, step)
        ]

    # The first snapshot has not drifted yet, so one model starts every run.
    first = splits(0, 1)[0][0]
    start = Learner.start(first, consult("cycle", first, recipe, device), recipe, device)
    for rate in rates:
        drifting = splits(rate, snapshots)
        yield DriftResult(rate, validity(drifting, Learner.update), validity(drifting, Learner.add))
