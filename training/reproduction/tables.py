"""A study as Markdown."""

from itertools import product
from statistics import fmean

from training.evaluation.tables import Table, cell, cells, headings
from training.reproduction.ours import FLOWS, WITHOUT_FLOW, method_name
from training.reproduction.plan import FULL
from training.reproduction.published import CONVINCING, FOCUSED, PUBLISHED
from training.reproduction.runs import Result, select
from training.reproduction.study import Study
from training.reproduction.thesis import WITH_ADAM

_ANSWER_COLUMNS = ("w", "pairs", "tp", "fp", "magnitude", "irrelevant", "found", "valid", "ms")
_METRICS = ("tp", "fp", "magnitude", "irrelevant")
_SHARES = ("tp", "fp", "found")


def markdown(study: Study) -> str:
    means = study.means()
    tables = [
        headline(study),
        _curve(study),
        *(_answers(sigma, w, select(means["answers"], sigma=sigma)) for sigma, w in study.w.items()),
        _plain("Citation graphs", means["classifiers"], ("graph", "classifier"), ("macro_f1", "mean_recall")),
        _plain(
            "Synthetic papers",
            means["papers"],
            ("method",),
            ("pairs", "found", "edits", "transfer", "planted"),
        ),
    ]
    parts = ["# Reproduction", *notes(study), *(table.markdown() for table in tables if table.rows)]
    return "\n\n".join(parts) + "\n"


def notes(study: Study) -> list[str]:
    plan = study.plan
    chosen = " and ".join(f"{w:g} at σ = {sigma}" for sigma, w in study.w.items())
    return [
        *([] if plan == FULL else ["A quick run on barely trained models: a check, not a measurement."]),
        f"Means over seeds {list(plan.seeds)}. w = {chosen}, chosen on seeds {list(plan.tuning_seeds)}.",
        *(f"{name} was not run. {reason}" for name, reason in study.not_run.items()),
    ]


def headline(study: Study) -> Table:
    """Set our means beside the thesis's, each with the lowest and the highest seed in brackets."""
    rows = [["The thesis, as published", "0.5", "2", *cells(CONVINCING, _METRICS)]]
    for sigma, chosen in sorted(study.w.items(), reverse=True):
        for name, method, w in (
            ("Its method, rerun", "ECINN", 2),
            (WITHOUT_FLOW, WITHOUT_FLOW, chosen),
            ("Counterflow", FOCUSED, chosen),
        ):
            seeds = select(study.answers, sigma=sigma, method=method, w=w)
            rows.append([name, f"{sigma}", f"{w:g}", *(_spread(metric, seeds) for metric in _METRICS)])
    return Table("Beside the thesis's convincing answers", ["ECINN", "σ", *headings(["w", *_METRICS])], rows)


def _spread(metric: str, seeds: list[Result]) -> str:
    values = [row[metric] for row in seeds]
    mean, low, high = (cell(metric, of(values)) for of in (fmean, min, max))
    return f"{mean} ({low} to {high})"


def _curve(study: Study) -> Table:
    means, sigmas = select(study.means()["answers"], method=FOCUSED), sorted(study.w, reverse=True)
    rows = [
        [
            cell("w", w),
            *(each for s in sigmas for row in select(means, sigma=s, w=w) for each in cells(row, _METRICS)),
        ]
        for w in sorted({row["w"] for row in means})
    ]
    first, *others = headings(_METRICS)
    heading = [each for sigma in sigmas for each in (f"σ = {sigma}: {first}", *others)]
    return Table("Focused ECINN against w", ["w", *heading], rows)


def _answers(sigma: float, chosen: float, means: list[Result]) -> Table:
    rows = [
        [
            row["method"],
            *(_beside(column, row.get(column), published.get(column)) for column in _ANSWER_COLUMNS),
        ]
        for (method, w), published in PUBLISHED.items()
        for name in (method, method + WITH_ADAM)
        for row in select(means, method=name, w=w)
    ]
    served = product(FLOWS, (True, False), sorted({1, chosen, 2}))
    for method, w in (
        (WITHOUT_FLOW, chosen),
        *((method_name(flow, focus=focus), w) for flow, focus, w in served),
    ):
        (row,) = select(means, method=method, w=w)
        rows.append([row["method"], *cells(row, _ANSWER_COLUMNS)])
    title = f"Synthetic graph, σ = {sigma} (in brackets: the thesis's Table 5.2, which states σ = 0.5)"
    return Table(title, ["Method", *headings(_ANSWER_COLUMNS)], rows)


def _beside(column: str, measured: float | None, published: float | None) -> str:
    if published is None:
        return cell(column, measured)
    return f"{cell(column, measured)} ({f'{100 * published:g}%' if column in _SHARES else f'{published:g}'})"


def _plain(title: str, means: list[Result], keys: tuple[str, ...], columns: tuple[str, ...]) -> Table:
    rows = [[*(row[key] for key in keys), *cells(row, columns)] for row in means]
    return Table(title, [*map(str.capitalize, keys), *headings(columns)], rows)
