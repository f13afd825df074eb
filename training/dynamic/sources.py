"""From a source's name to its snapshots, in order of time."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from counterflow.dynamic.graphs import Snapshot
from counterflow.dynamic.oracles import Rule
from counterflow.errors import InvalidDataError, quote
from training.dynamic.edge_list import read_edge_list
from training.dynamic.egos import ego_snapshots
from training.dynamic.json_lines import read_json_lines
from training.dynamic.options import TREE_CYCLES, Reading
from training.dynamic.tree_cycles import tree_cycles
from training.sources.files import suffix


def chronological(name: str) -> list[str | int]:
    """The order of snapshots' names: as text, but with runs of digits as numbers, so 9 is before 10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split("([0-9]+)", name))]


def read_snapshots(
    source: str,
    reading: Reading,
    wanted: Callable[[str], bool],
    *,
    rule: Rule | None,
    seed: int,
    warn: Callable[[str], None],
) -> Iterator[Snapshot]:
    """The snapshots whose names are `wanted`. `rule` labels ego graphs, and `seed` is the generator's."""
    if source == TREE_CYCLES:
        times = (time for time in range(reading.snapshots) if wanted(str(time)))
        return (tree_cycles(time, graphs=reading.graphs, drift=reading.drift, seed=seed) for time in times)
    if not (path := Path(source)).is_file():
        raise InvalidDataError(
            f"There is no file {quote(source, 300)}. Give graphs as .jsonl, a table of timestamped edges, "
            f"or the built-in {TREE_CYCLES}."
        )
    if suffix(path) in (".jsonl", ".ndjson"):
        snapshots = [each for each in read_json_lines(path, reading.encoding) if wanted(each.name)]
        return iter(sorted(snapshots, key=lambda each: chronological(each.name)))
    return ego_snapshots(read_edge_list(path, reading, warn), reading, rule, wanted, warn)
