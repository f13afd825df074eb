"""Finished runs on disk, so that an interrupted reproduction goes on where it stopped."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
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
