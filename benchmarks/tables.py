"""Measure the figures of the docs again, and write their tables and plots in place.

A table in the docs follows a line such as `<!-- measured: http 2 -->`, which names a job and one of the
tables that it gives. A job's tables are kept in the store, so the same command resumes. Start from an
empty store after the code has changed.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

BENCHMARKS = Path(__file__).parent
DOCS = BENCHMARKS.parent / "docs"
_TABLE = r"(?:^\|.*\n)+"
MARKED = re.compile(rf"(^<!-- measured: (?P<job>\S+) (?P<place>\d+) -->\n){_TABLE}", re.MULTILINE)


class Job(NamedTuple):
    """`{store}` and `{data}` stand for those folders.

    Attributes:
        report: The file in the store that holds its tables, unless it prints them.
        plots: A pattern for its pictures in the store.
    """

    command: tuple[str, ...]
    report: str | None = None
    plots: str | None = None


def _script(name: str, *arguments: str, plots: str | None = None) -> Job:
    folders = "--store", "{store}", "--data", "{data}"
    return Job((sys.executable, str(BENCHMARKS / f"{name}.py"), *folders, *arguments), plots=plots)


def _reproduction(*command: str, data: str, report: str, plots: str) -> Job:
    program = sys.executable, "-c", "import counterflow_cli; counterflow_cli.main()"
    folders = "--data", f"{{data}}/{data}", "--out", f"{{store}}/{Path(report).parent}"
    return Job((*program, *command, *folders), report, plots)


_TIMED_MODELS = "GCN", "GAT", "APPNP", "Normed", "Virtual"
JOBS = {
    "thesis": _reproduction(
        "reproduce", data="planetoid_plain", report="thesis/results.md", plots="thesis/*.png"
    ),
    "gracie": _reproduction(
        *("dynamic", "reproduce", "--seeds", "5"),
        data="temporal",
        report="gracie/dynamic-results.md",
        plots="gracie/*pulling-factor.png",
    ),
    "gracie-speed": _script("dynamic_http"),
    "classifiers": _script("classifiers"),
    "survival": _script("survival", plots="calibration.png"),
    "advice": _script("advice"),
    "decision": _script("decision"),
    "audits": _script("analyses", "audit", "chance"),
    "own-models": _script("own_models"),
    "own-times": _script("own_models", "--times", "--graphs", "cora", "--models", *_TIMED_MODELS),
    "own-tasks": _script("own_tasks"),
    "own-calls": _script("own_calls"),
    "molecules": _script("molecules"),
    "recommenders": _script("recommenders"),
    "neighbours": _script("neighbours"),
    "link-edits": _script("link_edits"),
    "link-costs": _script("link_costs"),
    "answers": _script("answers"),
    "start": _script("start_up"),
    "dice": _script("against_dice"),
    "http": _script("http_speed"),
    "wrk": _script("against_wrk"),
    "graph-size": _script("graph_size", plots="graph-size.png"),
    "training": _script("training_cost"),
    "living": _script("analyses", "extend", "iclr"),
    "workers": _script("workers"),
    "submissions": _script("submissions"),
    "resilience": _script("resilience"),
}


def measure(name: str, store: Path, data: Path) -> list[str]:
    """The job's tables. It is run unless the store has them."""
    job, kept = JOBS[name], store / "tables" / f"{name}.md"
    if not kept.exists():
        print(f"Measuring {name}", file=sys.stderr, flush=True)
        command = [part.replace("{store}", str(store)).replace("{data}", str(data)) for part in job.command]
        run = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
        if run.returncode:
            sys.exit(f"{run.stdout}The job {name} failed, so its tables stay as they are.")
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text((store / job.report).read_text("utf-8") if job.report else run.stdout, "utf-8")
    return re.findall(_TABLE, kept.read_text("utf-8"), re.MULTILINE)


def spliced(page: str, tables: Mapping[str, list[str]]) -> str:
    """The page with the marked tables of those jobs replaced."""

    def replacement(match: re.Match[str]) -> str:
        job, place = match["job"], int(match["place"])
        return match[1] + tables[job][place - 1] if job in tables else match[0]

    return MARKED.sub(replacement, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True, help="where bundles and finished jobs are kept")
    parser.add_argument("--data", type=Path, required=True, help="the folder of real graphs")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    for name in options.jobs:
        tables = {name: measure(name, options.store, options.data)}
        for page in DOCS.rglob("*.md"):
            page.write_text(spliced(page.read_text("utf-8"), tables), "utf-8")
        if pattern := JOBS[name].plots:
            for plot in options.store.glob(pattern):
                shutil.copy(plot, DOCS / "images")


if __name__ == "__main__":
    main()
