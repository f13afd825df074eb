"""Graphs from a JSON Lines file, one to a line."""

from collections.abc import Callable
from pathlib import Path

from pydantic import ConfigDict, ValidationError

from counterflow.dynamic.graphs import Record, Snapshot, WeightedGraph
from counterflow.dynamic.queries import InlineGraph
from counterflow.errors import InvalidDataError, field_and_reason, quote
from counterflow.queries import Id
from counterflow.support.tables import names
from counterflow.support.tables.files import open_text

_EXAMPLE = '{"snapshot": 2020, "id": "a", "n": 3, "edges": [[0, 1, 2.5], [1, 2, -1]], "label": "good"}'


class _Line(InlineGraph):
    model_config = ConfigDict(extra="allow")

    snapshot: Id
    id: Id | None = None
    label: Id | bool | float | None = None


def read_json_lines(path: Path, encoding: str, warn: Callable[[str], None]) -> list[Snapshot]:
    """Read the file's snapshots, in the order in which they first appear."""
    snapshots: dict[str, dict[str, Record]] = {}
    unused: set[str] = set()
    with open_text(path, encoding) as stream:
        lines = stream.readlines()
    for number, text in enumerate(lines, start=1):
        if not text.strip():
            continue
        line = _parse(text, f"Line {number} of {path.name}")
        unused.update(line.model_extra or ())
        records = snapshots.setdefault(line.snapshot, {})
        # An id that came again in a later snapshot would claim to be the same subject.
        id_ = f"{line.snapshot}-{len(records)}" if line.id is None else line.id
        if id_ in records:
            raise InvalidDataError(
                f"Line {number} of {path.name} repeats the id {quote(id_)} within snapshot "
                f"{quote(line.snapshot)}. Give each graph of a snapshot its own id."
            )
        label = None if line.label is None else str(line.label)
        records[id_] = Record(id_, WeightedGraph.of(line.n, line.edges), label)
    if unused:
        warn(f"{path.name} has unused keys: {names.listed(sorted(unused))}.")
    return [Snapshot(name, list(records.values())) for name, records in snapshots.items()]


def _parse(text: str, place: str) -> _Line:
    try:
        return _Line.model_validate_json(text)
    except ValidationError as error:
        fault = field_and_reason(error.errors()[0])
        raise InvalidDataError(f"{place} is not a graph: {fault}. A line looks like {_EXAMPLE}.") from error
