"""A node bundle's held-out scores, as `train` and `models show` print them."""

from typing import Any

from counterflow.render.terminal import console, printable


def print_quality(metrics: dict[str, Any]) -> None:
    from training.evaluation.quality import calibration_note, caveats, quality_table

    console().print(quality_table(metrics).text(), soft_wrap=True)
    console().print(printable(calibration_note(metrics)), soft_wrap=True)
    for caveat in caveats(metrics):
        console().print(printable(caveat), style="yellow", soft_wrap=True)
