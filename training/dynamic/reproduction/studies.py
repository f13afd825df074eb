"""The protocol: queries come from a tenth of each snapshot's graphs, which no model stores or learns."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from pydantic import TypeAdapter

from counterflow.dynamic.graphs import Snapshot, WeightedGraph
from counterflow.dynamic.oracles import CALLABLE, GCN, RULES, Decide
from counterflow.dynamic.queries import DEFAULT_PULLING_FACTOR
from counterflow.dynamic.state import Teacher
from counterflow.errors import InvalidDataError
from training.dynamic.learner import Learner
from training.dynamic.options import TREE_CYCLES, Reading, Recipe
from training.dynamic.reproduction.scoring import Score, Scorer
from training.dynamic.sources import read_snapshots
from training.dynamic.teachers import consult
from training.dynamic.tree_cycles import tree_cycles
from training.reproduction.runs import Result, Runs


@dataclass(frozen=True)
class DataSet:
    """A benchmark, with any validity that Prenkaj et al. report at 1 and, read from their plots, at 10."""

    name: str
    file: str
    oracle: str
    published: tuple[float, float] | None = None


_SQUARE = "square"
_MOST_QUERIES = 25
"""The most queries that are drawn from one snapshot."""

DATA_SETS = (
    DataSet("Tree-cycles (synthetic)", "tree-cycles.jsonl.gz", "cycle", (0.600, 1.00)),
    DataSet("DBLP", "dblp-ego.jsonl.gz", "mean-weight", (0.442, 0.99)),
    DataSet("BTC-α", "btc-alpha-published.jsonl.gz", "negative-majority", (0.440, 1.00)),
    DataSet("BTC-β", "btc-otc-ego.jsonl.gz", "negative-log", (0.284, 0.82)),
    DataSet("Bonanza", "bonanza-ego.jsonl.gz", "total-weight", (0.441, 0.98)),
    DataSet("Square motif (synthetic)", "tree-cycles.jsonl.gz", _SQUARE),
    DataSet("GCN on BTC-β", "btc-otc-ego.jsonl.gz", GCN),
)


@dataclass(frozen=True)
class Comparison:
    """Every method's score on one data set and seed. `first_oracle_calls` is the cost of training."""

    data_set: DataSet
    seed: int
    queries: int
    first_oracle_calls: int
    methods: dict[str, Score]


@dataclass(frozen=True)
class DriftResult:
    """Validity at 1 in each snapshot of tree-cycles that grow by `drift` a snapshot."""

    drift: float
    seed: int
    updated: list[float]
    frozen: list[float]
    tree: list[float]
    local_search: list[float]


@dataclass(frozen=True)
class Results:
    quick: bool
    comparisons: list[Comparison]
    drifts: list[DriftResult]


Split = tuple[Snapshot, list[WeightedGraph]]
Method = Callable[[Scorer, WeightedGraph], Score]
Step = Callable[[Learner, Snapshot], object]


def check_data(data: Path | None) -> None:
    files = dict.fromkeys(each.file for each in DATA_SETS)
    if data and (missing := [file for file in files if not (data / file).is_file()]):
        raise InvalidDataError(f"{data} lacks {', '.join(missing)}. Add them, or leave out --data.")


def run(data: Path | None, runs: Runs, quick: bool, seeds: range, device: torch.device) -> Results:
    """Run each seed on the data sets in `data`, or else on generated tree-cycles, and on drifting ones."""
    recipe = Recipe(steps=25, update_steps=3) if quick else Recipe()
    reading = Reading(snapshots=2, graphs=60) if quick else Reading()
    rates, snapshot_count = ((0.15,), 2) if quick else ((0.05, 0.15, 0.3), 6)

    def compare(data_set: DataSet, seed: int) -> Result:
        source = str(data / data_set.file) if data else TREE_CYCLES
        snapshots = read_snapshots(source, reading, lambda _: True, rule=None, seed=seed, warn=runs.say)
        if quick:
            snapshots = (
                Snapshot(each.name, each.records[: reading.graphs])
                for each in islice(snapshots, reading.snapshots)
            )
        splits = [_split(snapshot, time, seed) for time, snapshot in enumerate(snapshots)]
        return asdict(_compare(data_set, splits, replace(recipe, seed=seed), device))

    def drift(seed: int) -> Result:
        results = _drift(rates, snapshot_count, reading.graphs, replace(recipe, seed=seed), device)
        return {"rates": [asdict(result) for result in results]}

    jobs = {
        f"{each.file.split('.')[0] if data else 'generated'}-{each.oracle}-{seed}": partial(
            compare, each, seed
        )
        for each, seed in product(DATA_SETS if data else DATA_SETS[:1], seeds)
    }
    comparisons = runs.gather("Data sets", jobs)
    drifting = runs.gather("Drift (synthetic)", {f"drift-{seed}": partial(drift, seed) for seed in seeds})
    drifts = [result for each in drifting for result in each["rates"]]
    return TypeAdapter(Results).validate_python(
        {"quick": quick, "comparisons": comparisons, "drifts": drifts}
    )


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


def _scorers(start: Learner, splits: list[Split], step: Step) -> Iterator[tuple[Scorer, list[WeightedGraph]]]:
    """Yield each snapshot's queries, with a scorer of a copy of `start` that `step` has updated so far."""
    learner = copy.deepcopy(start)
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
    methods: dict[str, Method] = {
        "random": partial(Scorer.random, random=random),
        "tree": Scorer.tree,
        "improved": Scorer.unverified,
        "local search": partial(Scorer.local, random=random),
        "moves only": Scorer.moves_only,
        "verified": Scorer.verified,
        **({"minimum": Scorer.minimum} if data_set.oracle in RULES else {}),
    }
    scores: dict[str, list[list[Score]]] = defaultdict(list)
    one_will_do: list[bool] = []
    for scorer, queries in _scorers(Learner.start(first, teacher, recipe, device), splits, Learner.update):
        for name, method in methods.items():
            scores[name].append([method(scorer, query) for query in queries])
        answers = zip(*(snapshots[-1] for snapshots in scores.values()), strict=True)
        one_will_do += map(scorer.one_will_do, queries, answers)
    faithful = Learner.start(first, teacher, replace(recipe, mode="faithful"), device)
    for name, factor in (("faithful", DEFAULT_PULLING_FACTOR), ("faithful, λ = 0", 0.0)):
        for scorer, queries in _scorers(faithful, splits, partial(Learner.update, pulling_factor=factor)):
            scores[name].append([scorer.unverified(query, factor) for query in queries])
    scores["faithful, first snapshot"] = scores["faithful"][:1]
    totals = {name: Score.over(snapshots, one_will_do) for name, snapshots in scores.items()}
    return Comparison(data_set, recipe.seed, len(one_will_do), len(first.records), totals)


def _drift(
    rates: tuple[float, ...], snapshots: int, graphs: int, recipe: Recipe, device: torch.device
) -> Iterator[DriftResult]:
    def splits(rate: float, count: int) -> list[Split]:
        made = (tree_cycles(time, graphs=graphs, drift=rate, seed=recipe.seed) for time in range(count))
        return [_split(snapshot, time, recipe.seed) for time, snapshot in enumerate(made)]

    def validities(drifting: list[Split], step: Step, *methods: Method) -> list[list[float]]:
        by_snapshot = [
            [fmean(method(scorer, query).by_k[0] for query in queries) for method in methods]
            for scorer, queries in _scorers(start, drifting, step)
        ]
        return np.transpose(by_snapshot).tolist()

    # The first snapshot has not drifted yet, so one model starts every run.
    first = splits(0, 1)[0][0]
    start = Learner.start(first, consult("cycle", first, recipe, device), recipe, device)
    local = partial(Scorer.local, random=np.random.default_rng(recipe.seed))
    for rate in rates:
        drifting = splits(rate, snapshots)
        (updated,) = validities(drifting, Learner.update, Scorer.unverified)
        others = validities(drifting, Learner.add, Scorer.unverified, Scorer.tree, local)
        yield DriftResult(rate, recipe.seed, updated, *others)
