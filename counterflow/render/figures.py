"""An answer as a table, a plot and HTML."""

from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from counterflow.answers import Alternative, Explanation
from counterflow.render.terminal import printable
from counterflow.support.display import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_LABEL = 40
_UP, _DOWN = "#1f77b4", "#d95f02"


def frame(answer: Alternative) -> pd.DataFrame:
    rows = [(change.feature, change.before, change.after, change.delta) for change in answer.changes]
    for edit in answer.link_changes:
        ends, now = (end or "draft" for end in (edit.source, edit.target)), float(edit.action == "add")
        rows.append((f"link {' – '.join(ends)}", 1 - now, now, 2 * now - 1))
    return pd.DataFrame(rows, columns=["feature", "before", "after", "delta"])


def plot(answer: Alternative, ax: "Axes | None", most: int) -> "Axes":
    import matplotlib.pyplot as plt

    changes = frame(answer)
    shown = changes.head(most)
    if ax is None:
        ax = plt.subplots(figsize=(7, 1.5 + 0.3 * max(len(shown), 1)), layout="constrained")[1]
    deltas = [1.0 if pd.isna(delta) else delta for delta in shown.delta]
    ax.barh(range(len(shown)), deltas, color=[_UP if delta > 0 else _DOWN for delta in deltas])
    moves = [printable(f"{number(row.before)} → {number(row.after)}") for row in shown.itertuples()]
    ax.secondary_yaxis("right").set_yticks(range(len(shown)), moves, parse_math=False)
    ax.set_yticks(
        range(len(shown)), [printable(name)[:_LONGEST_LABEL] for name in shown.feature], parse_math=False
    )
    ax.axvline(0, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.05)
    ax.invert_yaxis()
    more = f" The first {len(shown)} of {len(changes)} are shown." if len(changes) > most else ""
    ax.set_xlabel(f"Change, in each feature's own units.{more}")
    ax.set_title(printable(_headline(answer)), parse_math=False, wrap=True)
    return ax


def html(answer: Alternative) -> str:
    """Every text is escaped, and Jupyter is told not to read a pair of dollar signs as a formula."""
    notes = [answer.detail or "", *answer._notes()] if isinstance(answer, Explanation) else []
    changes = frame(answer)
    table = "" if changes.empty else changes.to_html(index=False, escape=True, na_rep="", float_format=number)
    lines = "".join(f"<p>{escape(note)}</p>" for note in notes if note)
    heading = f"<p><b>{escape(_headline(answer))}</b></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{lines}{table}</div>'


def _headline(answer: Alternative) -> str:
    after = answer.counterfactual._likeliest()
    if not isinstance(answer, Explanation):
        return f"With these changes: {after}"
    subject = "The draft" if answer.node_id is None else f"Node {answer.node_id}"
    if answer.status == "already_target":
        return f"{subject} is {after} already"
    missed = "" if answer.valid else f". Class {answer.target_class} was not reached"
    return f"{subject}: class {answer.original._likeliest()} → {after}{missed}"
