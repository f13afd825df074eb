"""Drawing a graph before and after an answer's edits, side by side."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import NamedTuple

import matplotlib.pyplot as plt
import networkx as nx
from matplotlib.axes import Axes

from counterflow.render.figures import LINES, UP
from counterflow.render.terminal import printable
from counterflow.support.display import number

_LONGEST_LABEL, _LABEL_WIDTH = 48, 18
_PLAIN = "#999999", "solid"


class Edits(NamedTuple):
    """An answer's edits.

    Attributes:
        links: Each one's source, target and action.
        values: Each one's node, feature and new value. The feature is empty if the node's label shows it.
    """

    links: Sequence[tuple[str, str, str]]
    values: Sequence[tuple[str, str, float | str]]


def draw(
    labels: Mapping[str, str],
    links: Sequence[tuple[str, str]],
    edits: Edits,
    title: str,
    ax: Axes | None,
    *,
    pair: Sequence[str] | None,
    directed: bool,
) -> Axes:
    """Draw the nodes, by their ids, at the same places in both panels. One `ax` shows all edits at once."""
    edited = {
        (source, target): action
        for source, target, action in edits.links
        if {source, target} <= labels.keys()
    }
    plain = [link for link in links if link not in edited and (directed or link[::-1] not in edited)]
    graph = nx.Graph([*plain, *edited, *([tuple(pair)] if pair else [])])
    graph.add_nodes_from(labels)
    places = nx.kamada_kawai_layout(graph) if nx.is_connected(graph) else nx.spring_layout(graph, seed=0)

    after = dict(labels)
    for node, feature, value in edits.values:
        if node in labels and feature:
            after[node] += f", {feature} {number(value)}"
        elif node in labels:
            after[node] = (
                f"{labels[node]} → " * (ax is not None) + str(value) + after[node].removeprefix(labels[node])
            )
    if ax is None:
        figure, axes = plt.subplots(1, 2, figsize=(12, 6), layout="constrained")
        figure.suptitle(printable(title), parse_math=False, wrap=True)
        panels = [(axes[0], "Before", labels, "add"), (axes[1], "After", after, "remove")]
    else:
        panels = [(ax, title, after, "")]

    changed = {node for node, _, _ in edits.values}
    for panel, heading, names, hidden in panels:
        boxes = {}
        for node, name in names.items():
            colour, width = (
                (UP, 2) if node in changed else ("black", 2) if node in (pair or ()) else (_PLAIN[0], 1)
            )
            box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour, "linewidth": width}
            text = fill(printable(name)[:_LONGEST_LABEL], _LABEL_WIDTH)
            boxes[node] = panel.text(
                *places[node], text, ha="center", va="center", size="small", bbox=box, parse_math=False
            )
        for (source, target), action in (dict.fromkeys(plain, "plain") | edited).items():
            if action != hidden:
                colour, style = LINES.get(action, _PLAIN)
                line = {"arrowstyle": "-|>" if directed else "-", "color": colour, "linestyle": style}
                ends = {
                    "patchA": boxes[source],
                    "patchB": boxes[target],
                    "linewidth": 1 + 1.5 * (action in LINES),
                }
                panel.annotate("", places[target], places[source], arrowprops=line | ends, zorder=1)
        for action in sorted(set(edited.values()) - {hidden}):
            panel.plot([], [], color=LINES[action][0], linestyle=LINES[action][1], label=action)
            panel.legend(loc="lower left")
        panel.set_title(printable(heading), parse_math=False, wrap=True)
        panel.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2))
        panel.axis("off")
    return panels[0][0]
