"""Latency against the size of what was asked about, and against load."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from service.loadtest.report import Report, Stage

_SIZE_LABELS = {"degree": "Node degree", "edges": "Edges in the graph"}


def plot(report: Report, path: Path) -> None:
    """One panel by size, and one for each kind of loop that got answers."""
    stages = [stage for stage in report.stages if stage.latency_ms]
    loops = {
        "Connections": [stage for stage in stages if stage.rate is None],
        "Requests offered a second": [stage for stage in stages if stage.rate is not None],
    }
    loops = {label: runs for label, runs in loops.items() if runs}
    figure = Figure(figsize=(6.5 + 4.5 * len(loops), 4.2), layout="constrained")
    figure.suptitle(report.title, parse_math=False)
    panels = figure.subplots(1, 1 + len(loops), squeeze=False, sharey=True)[0]
    _by_size(panels[0], stages, _SIZE_LABELS[report.size])
    for axes, (label, runs) in zip(panels[1:], loops.items(), strict=True):
        _by_load(axes, sorted(runs, key=_load), label)
    for axes in panels:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    if stages:
        figure.legend(handles=[*panels[0].lines, *panels[1].lines], loc="outside right center", frameon=False)
    # At least a decade, or a constant latency's noise would fill the panel.
    low, high = panels[0].get_ylim()
    panels[0].set_ylim(low / 1.5, max(2 * high, 10 * low))
    figure.savefig(path, dpi=120)


def _by_size(axes: Axes, stages: list[Stage], label: str) -> None:
    for stage in stages:
        middles = [(band.low + band.high) / 2 for band in stage.by_size]
        axes.plot(middles, [band.latency_ms.p50 for band in stage.by_size], "o-", label=stage.load)
    axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.set(xlabel=label, ylabel="Latency (ms)", title="Median, by size")


def _by_load(axes: Axes, stages: list[Stage], label: str) -> None:
    loads = [_load(stage) for stage in stages]
    for name, style in (("p99", "^:"), ("p95", "s--"), ("p50", "o-")):
        axes.plot(loads, [vars(stage.latency_ms)[name] for stage in stages], style, color="0.2", label=name)
    axes.set_xscale("log")
    axes.set_xticks(
        loads, [f"{load:,g}\n{s.throughput:,.0f}/s" for load, s in zip(loads, stages, strict=True)]
    )
    axes.set_xticks([], minor=True)
    axes.set(xlabel=f"{label}, and answers a second", title="Percentiles, by load")


def _load(stage: Stage) -> float:
    return stage.rate or stage.concurrency or 0
