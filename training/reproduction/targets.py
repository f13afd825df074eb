"""What this project set out to reach, and the one `w` for each σ at which it is judged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from training.reproduction.means import select
from training.reproduction.ours import FLOWS, method_name
from training.reproduction.runs import Result

FOCUSED = method_name("conditional", focus=True)

Side = Literal["≥", "≤"]

_ANSWERS: dict[float, list[tuple[str, Side, float]]] = {
    0.25: [("tp", "≥", 0.55), ("fp", "≤", 0.0001), ("magnitude", "≤", 0.44), ("irrelevant", "≤", 0.07)],
    0.5: [("tp", "≥", 0.55), ("fp", "≤", 0.005), ("irrelevant", "≤", 0.09)],
}
_GCN_F1 = {"Cora": 0.79, "CiteSeer": 0.65}
_F1_GAP = 0.015
_PLANTED = 0.9


@dataclass(frozen=True)
class Target:
    """A bound on one of the tables' metrics."""

    subject: str
    metric: str
    side: Side
    bound: float
    measured: float

    @property
    def room(self) -> float:
        """How far inside the bound the measurement lies, as a share of the bound."""
        return (self.measured / self.bound - 1) * (1 if self.side == "≥" else -1)

    @property
    def met(self) -> bool:
        return self.room >= 0


def choose_w(answers: Sequence[Result]) -> float:
    """The `w` whose means meet most bounds and, among those, have most room on their worst."""

    def merit(w: float) -> tuple[int, float]:
        targets = list(_focused(answers, w))
        return sum(target.met for target in targets), min(target.room for target in targets)

    return max(sorted({row["w"] for row in answers}), key=merit)


def judge(
    chosen: Mapping[float, float],
    answers: Sequence[Result],
    classifiers: Sequence[Result],
    papers: Sequence[Result],
) -> list[Target]:
    """Every target that the means over seeds can speak to. `chosen` gives each σ its `w`."""
    (default,) = select(papers, method="ecinn")
    return [
        *(target for sigma, w in chosen.items() for target in _focused(select(answers, sigma=sigma), w)),
        *_validity(answers),
        *_f1(classifiers),
        Target("ECINN on papers", "planted", "≥", _PLANTED, default.get("planted", 0.0)),
    ]


def _focused(answers: Sequence[Result], w: float) -> Iterator[Target]:
    for row in select(answers, method=FOCUSED, w=w):
        for metric, side, bound in _ANSWERS[row["sigma"]]:
            yield Target(f"Focused ECINN, σ = {row['sigma']}, w = {w:g}", metric, side, bound, row[metric])


def _validity(answers: Sequence[Result]) -> Iterator[Target]:
    served = {method_name(flow, focus=focus) for flow in FLOWS for focus in (True, False)}
    for w in (1, 2):
        worst = min(row["valid"] for row in select(answers, w=w) if row["method"] in served)
        yield Target(f"Our worst row at w = {w}", "valid", "≥", 1.0, worst)


def _f1(classifiers: Sequence[Result]) -> Iterator[Target]:
    for graph, least in _GCN_F1.items():
        if f1 := {row["classifier"]: row["macro_f1"] for row in select(classifiers, graph=graph)}:
            yield Target(f"GCN on {graph}", "macro_f1", "≥", least, f1["GCN"])
            for flow in FLOWS.values():
                subject = f"{flow} on {graph}, against the GCN less {_F1_GAP}"
                yield Target(subject, "macro_f1", "≥", f1["GCN"] - _F1_GAP, f1[flow])
