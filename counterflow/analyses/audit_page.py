"""An audit as one HTML page that needs no other file."""

import warnings
from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from counterflow.audits import MEASURES, Audit, AuditWording, Group
from counterflow.profile import Profile
from counterflow.render.files import page, write_page

_MOST_PLOTTED = 25
_FOUR_FIFTHS = 0.8
_MODEL, _LABELS = "#1d4ed8", "#6b7280"
_ACTIONS = ("#93c5fd", "#3b82f6", "#1e3a8a")
# Text stays text: the browser has the fonts, and a category's name is no formula.
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9}


def write_audit(path: Path, audit: Audit, profile: Profile | None) -> None:
    wording = AuditWording(audit, profile or Profile())
    largest = {group.value for group in sorted(audit.groups, key=lambda g: -g.nodes)[:_MOST_PLOTTED]}
    groups = [group for group in audit.groups if group.value in largest]
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        plots = {
            "groups_plot": _as_address(_groups_figure(groups)),
            "actions_plot": audit.actions and _as_address(_actions_figure(audit, groups)),
        }
    write_page(
        path, page("audit.html", title=wording.heading()[0].removesuffix("."), wording=wording, **plots)
    )


def _groups_figure(groups: Sequence[Group]) -> Figure:
    figure, (refusals, ratio, recourse, effort) = _figure(groups, 4)
    _intervals(refusals, groups, "refused", _MODEL, -0.12)
    _intervals(refusals, groups, "label_refused", _LABELS, 0.12)
    figure.legend(loc="outside lower left", ncols=2, frameon=False)
    refusals.set_title("Refused")
    for axes, measure in ((ratio, "approval_ratio"), (recourse, "with_recourse"), (effort, "median_effort")):
        _intervals(axes, groups, measure, _MODEL, 0)
        axes.set_title(MEASURES[measure])
    for axes in (refusals, recourse):
        axes.set_xlim(-0.03, 1.03)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    ratio.axvline(_FOUR_FIFTHS, color=_LABELS, linestyle=":")
    # A small group's interval may be too long to show.
    ratio.set_xlim(0, min(ratio.get_xlim()[1], 2 * max(1, *(group.approval_ratio or 0 for group in groups))))
    effort.set_xlim(left=0)
    return figure


def _intervals(axes: Axes, groups: Sequence[Group], measure: str, colour: str, shift: float) -> None:
    found = [group.estimates.get(measure) for group in groups]
    value, low, high = np.array([(e.value, e.low, e.high) if e else (None,) * 3 for e in found], float).T
    places = np.arange(len(groups)) + shift
    axes.hlines(places, low, high, colour)
    axes.plot(value, places, "o", color=colour, label=MEASURES[measure])


def _actions_figure(audit: Audit, groups: Sequence[Group]) -> Figure:
    figure, (axes,) = _figure(groups, 1)
    before = np.zeros(len(groups))
    for place, (action, colour) in enumerate(zip(audit.actions, _ACTIONS, strict=False), 1):
        shares = [action.served_by_group[group.value] / max(group.refused, 1) for group in groups]
        axes.barh(range(len(groups)), shares, 0.6, before, color=colour, label=f"Action {place}")
        before = before + shares
    axes.set(xlim=(0, 1), title="Refused who are served")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower left", ncols=3, frameon=False)
    return figure


def _figure(groups: Sequence[Group], panels: int) -> tuple[Figure, Sequence[Axes]]:
    """Make a figure whose panels have a row for each group."""
    figure = Figure((9.5, 1.2 + 0.35 * len(groups)), layout="constrained")
    (row,) = figure.subplots(1, panels, sharey=True, squeeze=False)
    names = ["".join(filter(str.isprintable, group.value)) for group in groups]
    marks = [" *" if group.small else "" for group in groups]
    labels = [(n if len(n) <= 30 else f"{n[:29]}…") + mark for n, mark in zip(names, marks, strict=True)]
    row[0].set_yticks(range(len(groups)), labels)
    row[0].set_ylim(len(groups) - 0.5, -0.5)
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def _as_address(figure: Figure) -> str:
    figure.savefig(content := BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(content.getvalue()).decode()}"
