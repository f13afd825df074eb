"""The reproduction's tables and plots."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from training.dynamic.reproduction.scoring import PULLING_FACTORS, Score
from training.dynamic.reproduction.studies import Comparison, DriftResult, Results
from training.evaluation.tables import Table

_RETRIEVING = {"random": "#8a8a8a", "tree": "#009e73", "faithful": "#d55e00", "improved": "#0072b2"}
"""The methods that ask no oracle, with their colours."""
_SEARCHING = ("tree", "local search", "moves only", "verified")

DataSets = list[list[Comparison]]
"""Each data set's runs, one for each seed."""


def markdown(results: Results) -> str:
    """Write all tables. Where several seeds ran, a figure is their mean, with half its 95% interval."""
    data_sets = _by_data_set(results)
    tables = [_verified(data_sets), _unverified(data_sets), _drift(results.drifts)]
    note = ["A quick run, not a measurement."] if results.quick else []
    return "\n\n".join([*note, *(table.markdown() for table in tables)]) + "\n"


def _verified(data_sets: DataSets) -> Table:
    rows = [
        ["Queries a seed", *(str(runs[0].queries) for runs in data_sets)],
        *_rows(data_sets, "Valid, %", _SEARCHING, lambda score: 100 * score.by_k[0], ".1f"),
        *_rows(
            data_sets,
            "Mean edits",
            ("improved", *_SEARCHING, "minimum"),
            lambda score: score.mean_edits,
            ".2f",
        ),
        *_rows(
            data_sets, "One edit, %", _SEARCHING, lambda score: score.single and 100 * score.single, ".0f"
        ),
        *_rows(data_sets, "Oracle calls", _SEARCHING[1:], lambda score: score.oracle_calls, ".0f"),
    ]
    return Table("Verified answers", _headings(data_sets), rows)


def _unverified(data_sets: DataSets) -> Table:
    def published(place: int, spec: str) -> list[str]:
        figures = (runs[0].data_set.published for runs in data_sets)
        return ["published", *(format(each[place], spec) if each else "–" for each in figures)]

    variants = "faithful, first snapshot", "faithful, λ = 0"
    methods = "random", "tree", "local search", "improved", "faithful", *variants
    at_1 = _rows(data_sets, "Validity at 1", methods, lambda score: score.by_k[0], ".2f")
    at_10 = _rows(data_sets, "Validity at 10", _RETRIEVING, lambda score: score.by_k[-1], ".2f")
    at_1.insert(1, published(0, ".2f"))
    at_10.insert(1, published(1, ".2f"))
    return Table("Answers without the oracle", _headings(data_sets), [*at_1, *at_10])


def _drift(results: list[DriftResult]) -> Table:
    rates = sorted({result.drift for result in results})
    runs = [[vars(result) for result in results if result.drift == rate] for rate in rates]
    names = {
        "tree": "tree",
        "local_search": "local search",
        "frozen": "improved, never updated",
        "updated": "improved",
    }
    rows = [
        [name, *(_mean([run[field][-1] for run in seeds], ".2f") for seeds in runs)]
        for field, name in names.items()
    ]
    headings = ["Validity at 1 in the last snapshot", *(f"{rate:.0%} growth" for rate in rates)]
    return Table("Drifting tree-cycles (synthetic)", headings, rows)


def _by_data_set(results: Results) -> DataSets:
    return [list(runs) for _, runs in groupby(results.comparisons, lambda each: each.data_set)]


def _headings(data_sets: DataSets) -> list[str]:
    return ["", *(runs[0].data_set.name for runs in data_sets)]


def _rows(
    data_sets: DataSets,
    title: str,
    methods: Iterable[str],
    figure: Callable[[Score], float | None],
    spec: str,
) -> list[list[str]]:
    """Make a row with the title, and under it one for each method."""

    def cell(runs: list[Comparison], method: str) -> str:
        return _mean([figure(run.methods[method]) for run in runs if method in run.methods], spec)

    rows = [[method, *(cell(runs, method) for runs in data_sets)] for method in methods]
    return [[f"**{title}**", *[""] * len(data_sets)], *rows]


def _mean(values: Sequence[float | None], spec: str) -> str:
    """Format the mean, with half of Student's interval unless the values are all the same."""
    known = [value for value in values if value is not None]
    if len(set(known)) < 2:
        return format(known[0], spec) if known else "–"
    half = stats.t.ppf(0.975, len(known) - 1) * stats.sem(known)
    return f"{np.mean(known):{spec}} ±{half:{spec}}"


def plot(results: Results, folder: Path) -> list[Path]:
    """Plot validity against k and against the pulling factor, with a panel for each data set."""
    by_k = _figure(results, "k", "Validity at k", range(1, 11), lambda score: score.by_k, published_at=1)
    by_pull = _figure(
        results,
        "Pulling factor",
        "Validity at 1",
        PULLING_FACTORS,
        lambda score: score.by_pulling_factor or score.by_k[:1] * len(PULLING_FACTORS),
        published_at=0.5,
    )
    paths = [folder / "dynamic-validity-by-k.png", folder / "dynamic-validity-by-pulling-factor.png"]
    for figure, path in zip((by_k, by_pull), paths, strict=True):
        figure.savefig(path, dpi=110)
    return paths


def _figure(
    results: Results,
    x_label: str,
    y_label: str,
    x: Sequence[float],
    curve: Callable[[Score], list[float]],
    published_at: float,
) -> Figure:
    data_sets = [(runs, at[0]) for runs in _by_data_set(results) if (at := runs[0].data_set.published)]
    figure = Figure(figsize=(max(2.3 * len(data_sets), 6), 3), layout="constrained")
    panels = figure.subplots(1, len(data_sets), sharey=True, squeeze=False)[0]
    for axes, (runs, published) in zip(panels, data_sets, strict=True):
        for method, colour in _RETRIEVING.items():
            mean = np.mean([curve(run.methods[method]) for run in runs], axis=0)
            axes.plot(x, mean, "--" if method in ("random", "tree") else ".-", color=colour, label=method)
        axes.plot(published_at, published, "k*", markersize=9, label="published")
        axes.set(title=runs[0].data_set.name, xlabel=x_label, xticks=x[::3], ylim=(0, 1.04))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(y_label)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure
