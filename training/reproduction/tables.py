"""A study as Markdown."""

from itertools import product

from training.evaluation.tables import Table, cell, cells, headings
from training.reproduction.means import select
from training.reproduction.ours import FLOWS, method_name
from training.reproduction.plan import FULL
from training.reproduction.published import PUBLISHED
from training.reproduction.runs import Result
from training.reproduction.study import Study
from training.reproduction.thesis import WITH_ADAM

_ANSWER_COLUMNS = ("w", "pairs", "tp", "fp", "magnitude", "irrelevant", "found", "valid", "ms")
_SHARES = ("tp", "fp", "found")


def markdown(study: Study) -> str:
    means = study.means()
    tables = [
        targets_table(study),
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


def targets_table(study: Study) -> Table:
    rows = [
        [
            target.subject,
            *headings([target.metric]),
            f"{target.side} {cell(target.metric, target.bound)}",
            cell(target.metric, target.measured),
            "yes" if target.met else "no",
        ]
        for target in study.targets()
    ]
    return Table("Targets", ["What", "Metric", "Target", "Measured", "Met"], rows)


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
    for flow, focus, w in product(FLOWS, (True, False), sorted({1, chosen, 2})):
        (row,) = select(means, method=method_name(flow, focus=focus), w=w)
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
