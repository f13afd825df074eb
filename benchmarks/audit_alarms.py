"""How often audits raise false alarms on groups that cluster along links, and what they still find.

Groups from a table change no decision and no recourse. So those are found once for each target, and each
draw of groups goes through the audit's own comparison alone. The baseline takes nodes as independent.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from clustered import RandomGroups
from rig import print_table
from scipy import stats

from counterflow.analyses.dependence import Dependence, Fields
from counterflow.analyses.gaps import CHANCE, Measure, approval_ratios, find_gaps, measures_of
from counterflow.audits import SMALL_GROUP, Estimate
from counterflow.graphs.graph import UNLABELLED
from counterflow.node_model import NodeModel

DRAWS = 100
PLANTED = 0.3
"""A planted gap gives this share of a group's other nodes the rarer decision."""
SEED = 3_000

Tally = dict[str, list[bool]]


class Case:
    """One model and target, with everything that an audit knows of the nodes but their groups."""

    def __init__(self, model: NodeModel, target: str, seed: int, sample: int | None = None) -> None:
        graph, self._rng = model._engine.parts.graph, np.random.default_rng([SEED, seed])
        self._nodes = np.sort(self._rng.permutation(graph.num_nodes)[:sample])
        self.adjacency, place = graph.adjacency, graph.classes.index(target)
        ids = [graph.ids[node] for node in self._nodes]
        table = model.explain_many(ids, target_class=target, progress=False).to_pandas()
        self._refused = refused = (table.predicted_class != target).to_numpy()
        self._efforts = np.where(refused & table.valid, table.effort, np.nan)
        labels, helped = graph.labels[self._nodes], ~np.isnan(self._efforts)
        fields, everyone = Fields.on(graph.adjacency, self._nodes), np.ones(len(ids), bool)
        self._dependence = Dependence(fields, everyone)
        self._measures = measures_of(fields, refused, labels, place, self._efforts)
        self._shares = [(everyone, refused), (labels != UNLABELLED, labels != place), (refused, helped)]

    def judge(self, groups: np.ndarray, tally: Tally) -> None:
        """Audit by groups that mean nothing, whose intervals should hold the figures of all nodes."""
        codes = np.unique(groups[self._nodes], return_inverse=True)[1]
        findings = {name: measure.compare(codes) for name, measure in self._measures.items()}
        tally["alarm"].append(_finds(findings))
        tally["baseline alarm"].append(self._baseline_finds(codes))
        reference, ratios = approval_ratios(findings["refused"], np.bincount(codes))
        tally["share"] += [_holds(f.estimate, self._refused.mean()) for f in findings["refused"].values()]
        tally["ratio"] += [_holds(each, 1) for code, each in ratios.items() if code != reference]
        median = np.nanmedian(self._efforts)
        tally["median"] += [_holds(f.estimate, median) for f in findings["median_effort"].values()]
        for count, size in zip(np.bincount(codes, self._refused), np.bincount(codes), strict=True):
            low, high = stats.binomtest(int(count), size).proportion_ci(method="wilson")
            tally["baseline share"].append(low <= self._refused.mean() <= high)
        rare = self._refused ^ (self._refused.mean() > 0.5)
        rare = rare | (codes == codes.max()) & (self._rng.random(len(codes)) < PLANTED)
        tally["planted"].append(
            _finds(findings | {"refused": Measure(self._dependence, rare).compare(codes)})
        )

    def finds_small_group(self) -> bool:
        """Audit by a group of 29, of which 27 get the rarer decision."""
        rare, codes = self._refused ^ (self._refused.mean() > 0.5), np.zeros(len(self._nodes), int)
        for among, count in ((rare, 27), (~rare, 2)):
            codes[self._rng.permutation(np.flatnonzero(among))[:count]] = 1
        return _finds({name: measure.compare(codes) for name, measure in self._measures.items()})

    def _baseline_finds(self, codes: np.ndarray) -> bool:
        """Run Pearson's and Kruskal and Wallis's tests over the groups of 30 or more, and adjust them."""
        groups, p_values = [codes == code for code in np.flatnonzero(np.bincount(codes) >= SMALL_GROUP)], []
        for among, outcome in self._shares:
            table = [np.bincount(outcome[among & group], minlength=2) for group in groups]
            if len(table := [row for row in table if row.any()]) > 1:
                p_values.append(_pearson(np.array(table)))
        efforts = [each for group in groups if len(each := self._efforts[group & ~np.isnan(self._efforts)])]
        if len(efforts) > 1:
            p_values.append(stats.kruskal(*efforts).pvalue if np.ptp(np.concatenate(efforts)) else 1.0)
        return bool(p_values) and min(p_values) * len(p_values) < CHANCE


def _pearson(table: np.ndarray) -> float:
    if not table.any(0).all():
        return 1.0
    if stats.contingency.expected_freq(table).min() >= 5:
        return stats.chi2_contingency(table).pvalue
    method = stats.MonteCarloMethod(rng=np.random.default_rng(0))
    return stats.chi2_contingency(table, correction=False, method=method).pvalue


def _finds(findings: Mapping) -> bool:
    names = [str(code) for code in findings["refused"]]
    return not all(gap.could_be_chance for gap in find_gaps(findings, names))


def _holds(estimate: Estimate, value: float) -> bool:
    return (estimate.low or 0) <= value <= (np.inf if estimate.high is None else estimate.high)


def print_alarms(graphs: Mapping[str, Sequence[Case]]) -> None:
    """Print three tables: false alarms, the intervals' coverage, and the planted gaps that are found."""
    tallies: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for name, cases in graphs.items():
        rng, drawers = np.random.default_rng(SEED + 1), dict[int, RandomGroups]()
        for draw in range(DRAWS):
            case = cases[draw % len(cases)]
            drawer = drawers.setdefault(id(case.adjacency), RandomGroups(case.adjacency, rng))
            for way, groups in drawer.ways.items():
                case.judge(groups(), tallies[way][name])

    def by_way(cell: str) -> Iterable[list[str]]:
        for way, row in tallies.items():
            yield [way, *(cell.format_map({k: np.mean(v) for k, v in row[name].items()}) for name in graphs)]

    def least(name: str, key: str) -> str:
        return f"{min(np.mean(row[name][key]) for row in tallies.values()):.1%}"

    print_table(["False alarms (baseline)", *graphs], by_way("{alarm:.1%} ({baseline alarm:.1%})"))
    intervals = {
        "share": "Share refused",
        "baseline share": "Baseline: share refused",
        "ratio": "Approval ratio",
        "median": "Median effort",
    }
    print_table(
        ["Intervals that hold", *graphs],
        ([label, *(least(name, key) for name in graphs)] for key, label in intervals.items()),
    )
    small = [
        f"{np.mean([cases[draw % len(cases)].finds_small_group() for draw in range(DRAWS)]):.0%}"
        for cases in graphs.values()
    ]
    print_table(["Planted gaps found", *graphs], [["27 of a group of 29", *small], *by_way("{planted:.0%}")])
