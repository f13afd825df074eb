"""An answer's table of changes as a plot and as HTML, for notebooks."""

from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from counterflow.render.terminal import printable
from counterflow.support.display import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_LABEL = 40
_UP, _DOWN = "#1f77b4", "#d95f02"


def plot(changes: pd.DataFrame, title: str, ax: "Axes | None", most: int) -> "Axes":
    import matplotlib.pyplot as plt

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
    ax.set_title(printable(title), parse_math=False, wrap=True)
    return ax


def html(changes: pd.DataFrame, title: str, notes: list[str]) -> str:
    """Write the table as HTML. Text is escaped, and Jupyter is told not to read $…$ as a formula."""
    table = "" if changes.empty else changes.to_html(index=False, escape=True, na_rep="", float_format=number)
    lines = "".join(f"<p>{escape(note)}</p>" for note in notes if note)
    heading = f"<p><b>{escape(title)}</b></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{lines}{table}</div>'
