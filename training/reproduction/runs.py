"""The results of a reproduction's runs: cached on disk so that it can resume, and averaged over seeds."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from counterflow.errors import InvalidDataError

Result = dict[str, Any]


@dataclass(frozen=True)
class Runs:
    """A folder that caches the results of runs. `say` is given a line of progress before each."""

    folder: Path
    say: Callable[[str], None]

    def gather(self, part: str, jobs: Mapping[str, Callable[[], Result]]) -> list[Result]:
        """Return each job's result, and run only those that have no file yet."""
        results = []
        for place, (name, job) in enumerate(jobs.items(), 1):
            path = self.folder / f"{name}.json"
            self.say(f"{part}, {place} of {len(jobs)}: {name}{' (done before)' if path.exists() else ''}")
            if not path.exists():
                aside = path.with_suffix(".part")
                aside.write_text(json.dumps(job()), encoding="utf-8")
                aside.replace(path)
            results.append(_read(path))
        return results


@contextmanager
def open_runs(out: Path, name: str, say: Callable[[str], None]) -> Iterator[Runs]:
    """Make a plan's folder of runs. A failure to write within the block is reported as the fault of --out."""
    folder = out / "runs" / f"{name}-{version('counterflow')}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        say(f"Finished runs are kept in {folder}. After an interruption, give the same command again.")
        yield Runs(folder, say)
    except OSError as error:
        path = error.filename or out
        raise InvalidDataError(f"Cannot write to {path}: {error.strerror}. Choose another --out.") from error


def _read(path: Path) -> Result:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InvalidDataError(f"{path} is damaged. Delete it, and that run will be repeated.") from error


def rows_of(results: Iterable[Result]) -> list[Result]:
    return [row for result in results for row in result["rows"]]


def select(rows: Iterable[Result], **wanted: Any) -> list[Result]:
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def over_seeds(rows: Iterable[Result], *keys: str) -> list[Result]:
    """Group rows by `keys`, and give the total of `pairs` and each other number's mean and `sd`."""
    groups: dict[tuple[Any, ...], list[Result]] = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(key) for key in keys)].append(row)
    return [dict(zip(keys, values, strict=True)) | _mean(group, keys) for values, group in groups.items()]


def _mean(rows: Sequence[Result], keys: Sequence[str]) -> Result:
    columns: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            if isinstance(value, int | float) and name not in (*keys, "seed"):
                columns[name].append(value)
    total = {"pairs": sum(columns.pop("pairs"))} if "pairs" in columns else {}
    return {
        **total,
        **{name: fmean(values) for name, values in columns.items()},
        "sd": {name: stdev(values) for name, values in columns.items() if len(values) > 1},
    }
