"""Finished runs on disk, so that an interrupted reproduction goes on where it stopped."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from counterflow.errors import InvalidDataError

Result = dict[str, Any]


@dataclass(frozen=True)
class Runs:
    """`say` is given a line of progress before each run."""

    folder: Path
    say: Callable[[str], None]

    def gather(self, part: str, jobs: Mapping[str, Callable[[], Result]]) -> list[Result]:
        """Each job's result, from its file where that exists."""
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


def _read(path: Path) -> Result:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InvalidDataError(f"{path} is damaged. Delete it, and that run will be repeated.") from error
