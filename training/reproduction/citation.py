"""Finding the thesis's three citation graphs."""

from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from counterflow.errors import InvalidDataError
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import to_tensors
from training.sources import load_source

NAMES = ("Cora", "CiteSeer", "PubMed")


class Citations(NamedTuple):
    """The graphs that were found, and the reason for each that is not."""

    graphs: dict[str, Graph]
    missing: dict[str, str]


def find_citations(data: Path | None, *, download: bool) -> Citations:
    """Load the citation graphs from the subfolders of `data`, or else download them."""
    if data is not None:
        return _from_folder(data)
    if not download:
        return Citations({}, dict.fromkeys(NAMES, "A quick run downloads nothing."))
    found = Citations({}, {})
    for name in NAMES:
        try:
            found.graphs[name] = load_source(name.lower()).graph
        except InvalidDataError as error:
            found.missing[name] = str(error)
    return found


def fingerprint(graph: Graph) -> str:
    """Checksum a graph, so that the finished runs of one copy of a data set never stand for another's."""
    checksum = 0
    for values in (graph.x, graph.edges, graph.labels, graph.split):
        for tensor in () if values is None else to_tensors("", values).values():
            checksum = crc32(tensor.numpy().tobytes(), checksum)
    return f"{checksum:08x}"


def _from_folder(data: Path) -> Citations:
    folders = {folder.name.lower(): folder for folder in data.glob("*/")}
    graphs = {name: load_source(folders[name.lower()]).graph for name in NAMES if name.lower() in folders}
    if not graphs:
        raise InvalidDataError(
            f"--data needs a folder that holds one of {', '.join(NAMES)}. {data} does not."
        )
    return Citations(
        graphs, {name: "--data has no folder of that name." for name in NAMES if name not in graphs}
    )
