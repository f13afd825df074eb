"""Erasing the nodes that a file lists."""

from pathlib import Path
from typing import Any

from counterflow.changes import erasure
from counterflow.changes.erasure import Erasure
from counterflow.errors import InvalidDataError
from counterflow.models.parts import stored_graph
from counterflow.render.terminal import Progress, progress_bars
from counterflow.store import Store
from counterflow.support.tables.ids import locate
from counterflow.support.tables.table import as_text
from training.extension.files import read_ids
from training.sources.schema import Schema


def forget(
    store: Store, name: str, *, nodes: str | Path, progress: bool | Progress = True, **reading: Any
) -> Erasure:
    """Erase nodes from every version of `name`, and from the journal.

    Args:
        nodes: A table or a list of ids.
        progress, reading: As `extend` takes them.
    """
    if (bundle := store.peek(name)).manifest.subject not in ("node", "pair"):
        raise InvalidDataError(f"{bundle.ref} holds whole graphs. Publish it again without them, and prune.")
    _, cells = read_ids(Path(nodes), Schema(stored_graph(bundle), reading), [])
    known = sorted(erasure.known_ids(store, bundle.ref.name))
    places = locate(cells, as_text(known)).tolist()
    ids = [known[at] if at >= 0 else given for given, at in zip(cells.to_pylist(), places, strict=True)]
    with progress_bars(progress) as told:
        return erasure.forget(store, name, ids, told)
