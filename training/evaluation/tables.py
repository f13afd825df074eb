"""Measurements as tables, for a terminal and for Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from counterflow.render.terminal import as_text

_COLUMNS = {
    "w": ("w", "g"),
    "found": ("Found", ".1%"),
    "valid": ("Valid", ".1%"),
    "edits": ("Edits", "g"),
    "l1": ("L1", ".4g"),
    "plausibility": ("Plausibility", ".2f"),
    "effort": ("Effort", ".2f"),
    "survival": ("Survival", ".1%"),
    "broken_rules": ("Broken rules", ","),
    "transfer": ("Transfer", ".1%"),
    "ms": ("CPU ms", ".2f"),
    "median_ms": ("Median ms", ".1f"),
    "p95_ms": ("p95 ms", ".1f"),
    "tp": ("TP", ".1%"),
    "fp": ("FP", ".3%"),
    "magnitude": ("Magnitude", ".3f"),
    "irrelevant": ("Irrelevant", ".3f"),
    "planted": ("Planted words", ".1%"),
    "f1": ("F1", ".3f"),
    "macro_f1": ("Macro F1", ".3f"),
    "mean_recall": ("Mean recall", ".3f"),
    "pairs": ("Pairs", ","),
    "nodes": ("Nodes", ","),
    "stated": ("Stated", ".3f"),
    "accuracy": ("Accuracy", ".3f"),
    "auc": ("AUC", ".3f"),
}


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        return as_text(self.title, [self.headings, *self.rows])

    def markdown(self) -> str:
        lines = (self.headings, ["---"] * len(self.headings), *self.rows)
        return "\n".join([f"## {self.title}", "", *(f"| {' | '.join(line)} |" for line in lines)])


def headings(columns: Sequence[str]) -> list[str]:
    return [_COLUMNS[column][0] for column in columns]


def cell(column: str, value: float | None) -> str:
    return "" if value is None else format(value, _COLUMNS[column][1])


def cells(row: Mapping[str, Any], columns: Sequence[str]) -> list[str]:
    return [cell(column, row.get(column)) for column in columns]
