"""From a source's name to its snapshots, in order of time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from counterflow.dynamic.graphs import Snapshot
from counterflow.dynamic.oracles import Rule
from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import names
from counterflow.support.tables.files import suffix
from training.dynamic.edge_list import read_edge_list
from training.dynamic.egos import ego_snapshots
from training.dynamic.json_lines import read_json_lines
from training.dynamic.options import TREE_CYCLES, Reading
from training.dynamic.tree_cycles import tree_cycles

_OPTIONS = {
    TREE_CYCLES: {"snapshots", "graphs", "drift"},
    "JSON Lines": {"encoding"},
    "an edge list": {"encoding", "decimal", "columns", "period", "egos", "merge"},
}


def chronological(name: str) -> list[str | int]:
    """Return the sort key of a snapshot's name. Runs of digits are numbers, so 9 is before 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]+)", name))]


def check_options(source: str, reading: Reading) -> None:
    """Refuse an option that this kind of source would ignore."""
    kind, defaults = _kind(source), asdict(Reading())
    for name, value in asdict(reading).items():
        if name not in _OPTIONS[kind] and value not in (defaults[name], []):
            raise InvalidDataError(f"--{name} does not apply to {kind}. Leave it out.")


def read_snapshots(
    source: str,
    reading: Reading,
    wanted: Callable[[str], bool],
    *,
    rule: Rule | None,
    seed: int,
    warn: Callable[[str], None],
) -> Iterator[Snapshot]:
    """Read the snapshots whose names are `wanted`, which is asked about all before the first comes.

    `rule` labels ego graphs, and `seed` is the generator's.
    """
    kind, path = _kind(source), Path(source)
    if kind == TREE_CYCLES:
        times = [time for time in range(reading.snapshots) if wanted(str(time))]
        return (tree_cycles(time, graphs=reading.graphs, drift=reading.drift, seed=seed) for time in times)
    if kind == "an edge list":
        return ego_snapshots(read_edge_list(path, reading, warn), reading, rule, wanted, warn)
    snapshots = [each for each in read_json_lines(path, reading.encoding, warn) if wanted(each.name)]
    ordered = sorted(snapshots, key=lambda each: chronological(each.name))
    # Names such as "Jan" and "Feb" do not sort by time, and only the user can tell.
    if (order := [each.name for each in ordered]) != [each.name for each in snapshots]:
        warn(f"Snapshots are taken in the order of their names, not the file's: {names.listed(order)}.")
    return iter(ordered)


def _kind(source: str) -> str:
    if source == TREE_CYCLES:
        return TREE_CYCLES
    if not Path(source).is_file():
        raise InvalidDataError(
            f"There is no file {quote(source, 300)}. Give graphs as .jsonl, a table of timestamped edges, "
            f"or the built-in {TREE_CYCLES}."
        )
    return "JSON Lines" if suffix(Path(source)) in (".jsonl", ".ndjson") else "an edge list"
