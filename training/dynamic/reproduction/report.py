"""The reproduction's tables and plots."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from matplotlib.figure import Figure
from rich.table import Column, Table
from scipy import stats

from counterflow.errors import InvalidDataError
from training.dynamic.reproduction.scoring import PULLING_FACTORS, Score
from training.dynamic.reproduction.studies import Comparison, Results

_RETRIEVING = {"random": "#8a8a8a", "tree": "#009e73", "faithful": "#d55e00", "improved": "#0072b2"}
"""The methods that ask no oracle, with their colours."""


def prepare(folder: Path) -> None:
    """Find out before a long run whether its plots could be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InvalidDataError(
            f"Cannot write to {folder}: {error.strerror}. Choose another --out."
        ) from error


def tables(results: Results) -> Iterator[Table]:
    note = " A quick run, not a measurement." if results.quick else ""
    for runs in _by_data_set(results):
        yield from _comparison_tables(runs, note)
    published = [each for each in results.comparisons if each.data_set.published]
    means = _table("Mean of the published data sets", "Method", "Validity@1")
    figures = [each.data_set.published[0] for each in published if each.data_set.published]
    means.add_row("published", f"{np.mean(figures):.3f}")
    for method in _RETRIEVING:
        means.add_row(method, f"{np.mean([each.methods[method].by_k[0] for each in published]):.3f}")
    yield means
    title = f"Drifting tree-cycles (synthetic): validity@1 in the last snapshot.{note}"
    drifts = _table(title, "Growth a snapshot", "With updates", "Without updates")
    for result in results.drifts:
        drifts.add_row(f"{result.drift:.0%}", f"{result.updated[-1]:.3f}", f"{result.frozen[-1]:.3f}")
    yield drifts


def _table(title: str, first: str, *numbers: str) -> Table:
    columns = (Column(header, justify="right") for header in numbers)
    return Table(first, *columns, title=title, title_justify="left", box=None, pad_edge=False)


def _by_data_set(results: Results) -> list[list[Comparison]]:
    """Each data set's runs, one for each seed."""
    return [list(runs) for _, runs in groupby(results.comparisons, lambda each: each.data_set)]


def _comparison_tables(runs: Sequence[Comparison], note: str) -> Iterator[Table]:
    def cells(method: str, **formats: str) -> list[str]:
        scores = [run.methods[method] for run in runs]
        values = [{**vars(each), "first": each.by_k[0], "last": each.by_k[-1]} for each in scores]
        return [_mean([each[key] for each in values], spec) for key, spec in formats.items()]

    first = runs[0]
    seeds = f", means of {len(runs)} seeds with 95% intervals" if runs[1:] else ""
    title = f"{first.data_set.name}: {first.queries:,} held-out queries{seeds}.{note}"
    table = _table(title, "Asking the oracle", "Valid", "Mean edits", "One edit", "Calls", "Median ms")
    for method in (name for name in first.methods if name not in _RETRIEVING):
        table.add_row(
            method, *cells(method, first=".3f", mean_edits=".2f", single=".2f", oracle_calls=".0f", ms=".1f")
        )
    yield table
    title = f"With no oracle, after {first.first_oracle_calls:,} calls in training"
    table = _table(title, "Retrieving", "Validity@1", "Validity@10", "Median edits", "Median ms")
    if published := first.data_set.published:
        table.add_row("published", f"{published[0]:.3f}", f"≈{published[1]:.2f}", "–", "–")
    for method in _RETRIEVING:
        table.add_row(method, *cells(method, first=".3f", last=".3f", edits=".1f", ms=".1f"))
    yield table


def _mean(values: Sequence[float | None], spec: str) -> str:
    """With half of Student's interval, where there are several."""
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return format(known[0], spec) if known else "–"
    half = stats.t.ppf(0.975, len(known) - 1) * stats.sem(known)
    return f"{np.mean(known):{spec}} ±{half:{spec}}"


def plot(results: Results, folder: Path) -> list[Path]:
    """Validity against k and against the pulling factor, with a panel for each data set."""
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
