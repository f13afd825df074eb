"""A node bundle's held-out `metrics` as a table, with what is to be said beneath it."""

from collections.abc import Mapping
from typing import Any

from counterflow.models.registry import classifiers_by_name
from training.evaluation.tables import Table, cell, headings

_SCORES = ("macro_f1", "accuracy", "auc")
_BASELINES = {"features": "Features only", "degree": "Degree only"}


def quality_table(metrics: Mapping[str, Any]) -> Table:
    """Tabulate the held-out scores. Format 1 has no intervals, and only the majority baseline."""
    rows = _classifiers(metrics) | {
        **{_BASELINES[name]: scores for name, scores in metrics.get("baselines", {}).items()},
        f"Majority baseline ({metrics['majority_class']})": metrics["baseline"],
    }
    intervals = ", with 95% intervals" if "intervals" in metrics["baseline"] else ""
    return Table(
        f"{metrics['test_nodes']:,} held-out nodes{intervals}",
        ["Model", *headings(_SCORES)],
        [[label, *(_score(scores, key) for key in _SCORES)] for label, scores in rows.items()],
    )


def calibration_note(metrics: Mapping[str, Any]) -> str:
    if metrics.get("calibration") == "own":
        note = "The probabilities are the model's own."
        if threshold := metrics.get("threshold"):
            note += (
                f" Accuracy and F1 are of decisions that give '{threshold['class']}' from a probability of "
                f"{threshold['probability']:g}, for the plain models too."
            )
        if "flow_agreement" in metrics:
            note += (
                " The flow that proposes for ECINN agrees with the model on "
                f"{metrics['flow_agreement']:.0%} of the validation nodes."
            )
        return note
    # A bundle of format 1 does not say, and is balanced.
    if metrics.get("calibration", "balanced") == "balanced":
        return "Balanced: decisions and probabilities treat all classes as equally common."
    note = "Calibrated: probabilities follow each class's rate."
    label, scores = next(iter(_classifiers(metrics).items()))
    if never := scores["never_predicted"]:
        names = ", ".join(f"'{name}'" for name in never[:5]) + (", …" if never[5:] else "")
        note += f" {label} gives no held-out node {names}. --balanced treats all classes as equally common."
    return note


def caveats(metrics: Mapping[str, Any]) -> list[str]:
    """List each classifier's caveat. Format 1 has one for the whole bundle."""
    own = [
        f"{label}: {each['caveat']}" for label, each in _classifiers(metrics).items() if each.get("caveat")
    ]
    return own or list(filter(None, [metrics["caveat"]]))


def _classifiers(metrics: Mapping[str, Any]) -> dict[str, Any]:
    return {kind.label: metrics[name] for name, kind in classifiers_by_name().items() if name in metrics}


def _score(scores: Mapping[str, Any], key: str) -> str:
    interval = scores.get("intervals", {}).get(key)
    return cell(key, scores[key]) + (" ({:.2f}–{:.2f})".format(*interval) if interval else "")
