"""A node bundle's held-out scores, as `train` and `models show` print them."""

from typing import Any

from rich.table import Table

from counterflow.support.terminal import console, printable


def print_quality(metrics: dict[str, Any]) -> None:
    """A node bundle's held-out scores, beside the majority baseline."""
    from counterflow.classifiers.registry import classifiers_by_name

    table = Table(f"{metrics['test_nodes']:,} held-out nodes", "Macro F1", "Accuracy", "AUC", box=None)
    baseline = f"Majority baseline ({printable(metrics['majority_class'])})"
    labels = {name: kind.label for name, kind in classifiers_by_name().items() if name in metrics}
    for key, heading in (labels | {"baseline": baseline}).items():
        scores = (metrics[key][score] for score in ("macro_f1", "accuracy", "auc"))
        table.add_row(heading, *("" if score is None else f"{score:.3f}" for score in scores))
    console().print(table)
    if metrics["caveat"]:
        console().print(printable(metrics["caveat"]), style="yellow", soft_wrap=True)
