"""The thesis's figures, drawn from a study."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from training.evaluation.tables import headings
from training.reproduction.ours import FLOWS, method_name
from training.reproduction.published import FOCUSED, PUBLISHED
from training.reproduction.runs import Result, select
from training.reproduction.study import Study
from training.reproduction.thesis import WITH_ADAM

_GREY, _BLUE, _ORANGE, _GREEN = "#8a8a8a", "#0072b2", "#d55e00", "#009e73"
_UNFOCUSED = method_name("conditional", focus=False)


def figures(study: Study) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with its file's name. Those of one σ take the largest, which the thesis states."""
    sigma, seed = max(study.plan.sigmas), study.plan.seeds[0]
    if study.classifiers:
        yield "5.1-classifiers.png", _classifiers(study.classifiers)
    yield "5.2-training.png", _training(select(study.thesis_runs, sigma=sigma, edges=True), sigma)
    yield "5.3-w.png", _against_w(study.means()["answers"], study.plan.sigmas)
    rows = select(study.answers, sigma=sigma, seed=seed)
    bare, linked = (
        [(f"Wachter ({model}{edges}){WITH_ADAM}", None) for model in ("DC", "GC")]
        for edges in (", no edges", "")
    )
    shown = [("ECINN", 1), ("ECINN", 2), *bare, (_UNFOCUSED, study.w[sigma]), (FOCUSED, study.w[sigma])]
    yield "5.4-examples.png", _examples(rows, shown)
    yield "A.1-wachter-with-edges.png", _examples(rows, linked)


def _grid(title: str, rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(rows, columns, squeeze=False)
    for axes in panels.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _legend(figure: Figure, handles: Sequence[Line2D]) -> None:
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)


def _key(label: str, colour: str, marker: str = "") -> Line2D:
    return Line2D([], [], color=colour, marker=marker, linestyle="" if marker else "-", label=label)


def _classifiers(rows: list[Result]) -> Figure:
    figure, panels = _grid("Test nodes of the public split: each seed, and the mean", 1, 2, (9, 3.6))
    graphs = list(dict.fromkeys(row["graph"] for row in rows))
    colours = dict(zip(("GCN", *FLOWS.values()), (_GREY, _BLUE, _ORANGE), strict=True))
    for axes, metric in zip(panels[0], ("macro_f1", "mean_recall"), strict=True):
        for place, graph in enumerate(graphs):
            for offset, (classifier, colour) in enumerate(colours.items(), -1):
                values = [row[metric] for row in select(rows, graph=graph, classifier=classifier)]
                x, mean = place + 0.27 * offset, np.mean(values)
                axes.bar(x, mean, 0.25, color=colour)
                axes.plot([x] * len(values), values, "k.", markersize=3)
                axes.text(x, max(values) + 0.02, f"{mean:.3f}", ha="center", fontsize=9)
        axes.set_xticks(range(len(graphs)), graphs)
        axes.set(ylabel=headings([metric])[0], ylim=(0, 1))
    _legend(figure, [_key(*item, "s") for item in colours.items()])
    return figure


def _training(runs: list[Result], sigma: float) -> Figure:
    figure, panels = _grid(
        f"The thesis's flow on the synthetic graph, σ = {sigma}: each seed", 1, 2, (9, 3.4)
    )
    colours = {"training": _BLUE, "validation": _ORANGE}
    labels = {"f1": "Macro F1", "loss": "Generative loss (nats a node)"}
    for axes, (metric, label) in zip(panels[0], labels.items(), strict=True):
        for curve in (run["curve"] for run in runs):
            for nodes, colour in colours.items():
                values = [point[f"{nodes}_{metric}"] for point in curve]
                axes.plot([point["epoch"] for point in curve], values, color=colour, linewidth=0.9, alpha=0.8)
        axes.set(xlabel="Epoch", ylabel=label)
    _legend(figure, [_key(f"{nodes.capitalize()} nodes", colour) for nodes, colour in colours.items()])
    return figure


def _against_w(means: list[Result], sigmas: Sequence[float]) -> Figure:
    metrics = ("tp", "fp", "magnitude", "irrelevant", "valid")
    size = (12, 1 + 2.2 * len(sigmas))
    figure, panels = _grid("ECINN on the synthetic graph, against w", len(sigmas), len(metrics), size)
    lines = {
        "ECINN": ("The thesis's, rerun", _GREY),
        _UNFOCUSED: (_UNFOCUSED, _ORANGE),
        FOCUSED: (FOCUSED, _BLUE),
    }
    for (place, column), axes in np.ndenumerate(panels):
        sigma, metric = sigmas[place], metrics[column]
        for method, (_, colour) in lines.items():
            rows = select(means, sigma=sigma, method=method)
            axes.plot([row["w"] for row in rows], [row[metric] for row in rows], ".-", color=colour)
        if metric != "valid":
            axes.plot(
                (1, 2), [PUBLISHED["ECINN", w][metric] for w in (1, 2)], "k*", markersize=9, clip_on=False
            )
        if metric in ("tp", "fp", "valid"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(
            xlabel="w", ylim=(0, 1.04 * axes.get_ylim()[1]), title=f"{headings([metric])[0]}, σ = {sigma}"
        )
    _legend(figure, [*(_key(*line) for line in lines.values()), _key("Published (stated σ = 0.5)", "k", "*")])
    return figure


def _examples(rows: list[Result], shown: Sequence[tuple[str, float | None]]) -> Figure:
    title = f"The first pair of seed {rows[0]['seed']} on the synthetic graph, σ = {rows[0]['sigma']}"
    figure, panels = _grid(title, len(shown) // 2, 2, (11, 0.9 + 1.15 * len(shown)))
    for axes, (method, w) in zip(panels.flat, shown, strict=True):
        (row,) = select(rows, method=method, w=w)
        example, name = row["example"], method if w is None else f"{method}, w = {w:g}"
        axes.set_title(f"{name}: node {example['nodes']} to class {example['targets']}", fontsize=10)
        _answer(axes, *(np.array(example[part]) for part in ("before", "after", "relevant")))
    changes = {"True positive": _GREEN, "False positive": _ORANGE, "Sign kept": _GREY}
    _legend(figure, [_key("Before", "k", "."), *(_key(*item) for item in changes.items())])
    return figure


def _answer(axes: Axes, before: np.ndarray, after: np.ndarray, relevant: np.ndarray) -> None:
    """Draw a line from each feature's value to its new one. Relevant features come first."""
    order = np.lexsort((before, ~relevant))
    flipped, places, count = (before > 0) != (after > 0), np.arange(len(order)), relevant.sum()
    colours = np.where(flipped, np.where(relevant, _GREEN, _ORANGE), _GREY)
    axes.axvspan(-1, count - 0.5, color="0.94", zorder=0)
    axes.axhline(0, color="0.6", linewidth=0.6)
    axes.vlines(places, before[order], after[order], colors=colours[order].tolist(), linewidth=3)
    axes.plot(places, before[order], "k.", markersize=4)
    axes.set_xticks([(count - 1) / 2, (count + len(order)) / 2], ["relevant", "irrelevant"])
    axes.tick_params(axis="x", length=0)
    axes.set(xlim=(-1, len(order)), ylabel="Value")
