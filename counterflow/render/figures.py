"""An answer's table of changes as a plot and as HTML, for notebooks."""

from collections import Counter
from html import escape
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from counterflow.render.terminal import printable
from counterflow.support.display import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_LABEL = 40
UP, DOWN = "#1f77b4", "#d95f02"
LINES = {"add": (UP, "solid"), "remove": (DOWN, "dashed"), "set": ("#555555", "dotted")}


class Link(NamedTuple):
    """An edited link to draw."""

    source: str
    target: str
    action: str
    directed: bool
    note: str


def plot(
    changes: pd.DataFrame, features: int, links: list[Link], title: str, ax: "Axes | None", most: int
) -> "Axes":
    """Draw the first `features` of the `changes` as bars, and the `links` as a graph."""
    import matplotlib.pyplot as plt

    if ax is None:
        heights = [1.5 + 0.3 * min(max(features, 1), most)] * (features > 0 or not links) + [4.5] * bool(
            links
        )
        axes = list(
            plt.subplots(
                len(heights),
                figsize=(7, sum(heights)),
                height_ratios=heights,
                layout="constrained",
                squeeze=False,
            )[1].flat
        )
    else:
        axes = [ax]
    if features or not links:
        _bars(changes.head(features) if len(axes) > 1 else changes, axes[0], most)
    if links and (len(axes) > 1 or not features):
        _graph(links, axes[-1], most)
    axes[0].set_title(printable(title), parse_math=False, wrap=True)
    return axes[0]


def _graph(links: list[Link], ax: "Axes", most: int) -> None:
    """Draw the node that most links touch in the middle, and the others on a circle around it."""
    shown = links[:most]
    centre, *others = (name for name, _ in Counter(end for link in shown for end in link[:2]).most_common())
    turns = np.exp(2j * np.pi * (np.arange(len(others)) / len(others) + 0.02))
    places = {centre: (0.0, 0.0)} | {name: (z.real, z.imag) for name, z in zip(others, turns, strict=True)}
    box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "grey"}
    labels = {
        name: ax.text(
            place[0],
            place[1],
            printable(name)[:_LONGEST_LABEL],
            ha="center",
            va="center",
            bbox=box,
            parse_math=False,
        )
        for name, place in places.items()
    }
    pairs: Counter[frozenset[str]] = Counter()
    for link in shown:
        (colour, style), start, end = LINES[link.action], places[link.source], places[link.target]
        # Further links between the same two nodes bend further out.
        bend = 0.3 * pairs[pair := frozenset(link[:2])]
        pairs[pair] += 1
        line = {
            "arrowstyle": "-|>" if link.directed else "-",
            "color": colour,
            "linestyle": style,
            "linewidth": 2,
        }
        ends = {
            "patchA": labels[link.source],
            "patchB": labels[link.target],
            "connectionstyle": f"arc3,rad={bend}",
        }
        ax.annotate("", end, start, arrowprops=line | ends)
        (x, y), (across, up) = np.mean([start, end], 0), np.subtract(end, start) * bend / 2
        note = printable(link.note)[:_LONGEST_LABEL]
        ax.text(
            x + up, y - across, note, ha="center", va="bottom", color=colour, size="small", parse_math=False
        )
    for action, (colour, style) in LINES.items():
        if any(link.action == action for link in shown):
            ax.plot([], [], color=colour, linestyle=style, label=action)
    ax.legend(
        title=f"The first {most} of {len(links)} links" if len(links) > most else None, loc="lower left"
    )
    ax.set(xlim=(-1.5, 1.5), ylim=(-1.2, 1.2))
    ax.axis("off")


def _bars(changes: pd.DataFrame, ax: "Axes", most: int) -> None:
    shown = changes.head(most)
    deltas = [1.0 if pd.isna(delta) else delta for delta in shown.delta]
    ax.barh(range(len(shown)), deltas, color=[UP if delta > 0 else DOWN for delta in deltas])
    befores = ["not given" if pd.isna(before) else number(before) for before in shown.before]
    moves = [
        printable(f"{before} → {number(after)}") for before, after in zip(befores, shown.after, strict=True)
    ]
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


def html(changes: pd.DataFrame, title: str, notes: list[str]) -> str:
    """Write the table as HTML. Text is escaped, and Jupyter is told not to read $…$ as a formula."""
    table = "" if changes.empty else changes.to_html(index=False, escape=True, na_rep="", float_format=number)
    lines = "".join(f"<p>{escape(note)}</p>" for note in notes if note)
    heading = f"<p><b>{escape(title)}</b></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{lines}{table}</div>'
