"""The reproduction's tables and plots."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from matplotlib.figure import Figure
from rich.table import Column, Table

from counterflow.errors import InvalidDataError
from training.dynamic.reproduction.scoring import PULLING_FACTORS, Score
from training.dynamic.reproduction.studies import Comparison, Results

_COLOURS = {"random": "#8a8a8a", "faithful": "#d55e00", "improved": "#0072b2"}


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
    for comparison in results.comparisons:
        yield _comparison_table(comparison, note)
    means = _table("Mean of the data sets", "Method", "Validity@1")
    means.add_row("published", f"{np.mean([each.data_set.published[0] for each in results.comparisons]):.3f}")
    for method in results.comparisons[0].methods:
        means.add_row(
            method, f"{np.mean([each.methods[method].by_k[0] for each in results.comparisons]):.3f}"
        )
    yield means
    title = f"Drifting tree-cycles (synthetic): validity@1 in the last snapshot.{note}"
    drifts = _table(title, "Growth a snapshot", "With updates", "Without updates")
    for result in results.drifts:
        drifts.add_row(f"{result.drift:.0%}", f"{result.updated[-1]:.3f}", f"{result.frozen[-1]:.3f}")
    yield drifts


def _table(title: str, first: str, *numbers: str) -> Table:
    columns = (Column(header, justify="right") for header in numbers)
    return Table(first, *columns, title=title, title_justify="left", box=None, pad_edge=False)


def _comparison_table(comparison: Comparison, note: str) -> Table:
    title = (
        f"{comparison.data_set.name}: {comparison.queries:,} held-out queries, after "
        f"{comparison.first_oracle_calls:,} oracle calls in training.{note}"
    )
    table = _table(title, "Method", "Validity@1", "Validity@10", "Median edits", "Oracle calls", "Median ms")
    at_1, at_10 = comparison.data_set.published
    table.add_row("published", f"{at_1:.3f}", f"≈{at_10:.2f}", "–", "0.0", "–")
    for method, score in comparison.methods.items():
        table.add_row(
            method,
            f"{score.by_k[0]:.3f}",
            f"{score.by_k[-1]:.3f}",
            f"{score.edits:g}",
            f"{score.oracle_calls:.1f}",
            "–" if score.ms is None else f"{score.ms:.1f}",
        )
    return table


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
    count = len(results.comparisons)
    figure = Figure(figsize=(max(2.3 * count, 5), 3), layout="constrained")
    panels = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    for axes, comparison in zip(panels, results.comparisons, strict=True):
        for method, colour in _COLOURS.items():
            style = "--" if method == "random" else ".-"
            axes.plot(x, curve(comparison.methods[method]), style, color=colour, label=method)
        axes.plot(published_at, comparison.data_set.published[0], "k*", markersize=9, label="published")
        axes.set(title=comparison.data_set.name, xlabel=x_label, xticks=x[::3], ylim=(0, 1.04))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(y_label)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure
