"""Files that hold nodes and links together: GraphML, GEXF, GML, Pajek, graph JSON and APOC's one table."""

import json
import re
import shlex
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import limits, names
from counterflow.support.tables.files import open_bytes, open_text, suffix
from counterflow.support.tables.ids import NUMERIC, read_ids
from counterflow.support.tables.table import Direction, Table, matches
from training.sources.options import SourceOptions
from training.sources.parts import Parts

KEY = "node key"
"""The column of the names by which the file's links know its nodes."""
# Where and how a drawing program shows a node, and what Cytoscape adds for itself.
_DRAWING = {"viz", "pid", "parents", "spells", "slices", "graphics", "LabelGraphics", "SUID", "shared_name"}
_GEPHI_DRAWING = {"r", "g", "b", "x", "y", "size"}
_NOT_LINK_VALUES = {"id", "key", "networkx_key", "selected", *map(names.key, _DRAWING)}
_NOT_LINK_VALUES |= names.SOURCES | names.TARGETS
_GML_ENDS = r"\bedge\s*\[" + "".join(rf'(?=[^]]*?\b{end}\s+"?([^]\s"]+))' for end in ("source", "target"))
# Each release of Gephi writes another namespace. NetworkX knows only some, but reads them all alike.
_GEXF_NAMESPACE = rb'xmlns="http://(www\.)?gexf\.net/[^"]*"'

Record = Mapping[str, Any]


class Network(NamedTuple):
    """A graph file's tables. If `numbered`, its keys only count the nodes, which go by any labels."""

    nodes: Table
    links: Table
    numbered: bool = False


def _network(
    path: Path,
    nodes: Iterable[tuple[Any, Record]],
    links: Iterable[Record],
    directed: bool | None,
    *unused: str,
) -> Network:
    dropped = _DRAWING.union(unused)
    records = ({name: data[name] for name in data if name not in dropped} | {KEY: key} for key, data in nodes)
    ends = ("source", "target")
    rows = (
        {name: link[name] for name in link if name in ends or names.key(name) not in _NOT_LINK_VALUES}
        for link in links
    )
    direction: Direction = "unsaid" if directed is None else "exact" if directed else "undirected"
    table = replace(Table.of_records(path.name, rows, "link"), direction=direction)
    return Network(Table.of_records(path.name, records, "node"), table)


def _links(graph: nx.Graph, order: Iterable[Iterable[str | None]] = ()) -> Iterable[Record]:
    """List a graph's links. NetworkX groups them by node, and `order` gives their ends as in the file."""
    defaults = graph.graph.get("edge_default", {})
    links = (defaults | data | {"source": str(u), "target": str(v)} for u, v, data in graph.edges(data=True))
    pair = tuple if graph.is_directed() else frozenset
    places, last = defaultdict[object, deque[int]](deque), graph.number_of_edges()
    for place, ends in enumerate(order):
        places[pair(ends)].append(place)

    def place_of(link: Record) -> int:
        found = places[pair((link["source"], link["target"]))]
        return found.popleft() if found else last

    return sorted(links, key=place_of) if places else links


def _xml(path: Path, options: SourceOptions) -> Network:
    with open_bytes(path) as stream:
        content = re.sub(_GEXF_NAMESPACE, b'xmlns="http://www.gexf.net/1.2draft"', stream.read(), count=1)
        # NetworkX merges nodes of one id and invents those that only a link names, so both would go unseen.
        root = ElementTree.fromstring(content)
        declared = [node.get("id") for node in root.iterfind(".//{*}node")]
        edges = root.iterfind(".//{*}edge") if options.keep_columns else ()
        order = [(edge.get("source"), edge.get("target")) for edge in edges]
        del root, edges
        limits.check(len(declared), limits.MAX_NODES, "nodes", path.name)
        graph = (nx.read_graphml if suffix(path) == ".graphml" else nx.read_gexf)(BytesIO(content))
        drawn = all(data.keys() >= _GEPHI_DRAWING for _, data in graph.nodes(data=True) if data)
        defaults = graph.graph.get("node_default", {})
        nodes = ((node, defaults | graph.nodes[node]) for node in declared if node in graph)
        if suffix(path) == ".gexf" and any("weight" in data for *_, data in graph.edges(data=True)):
            graph.graph.setdefault("edge_default", {})["weight"] = 1  # Gephi does not write that weight.
        return _network(
            path, nodes, _links(graph, order), graph.is_directed(), *(_GEPHI_DRAWING if drawn else ())
        )


def _gml(path: Path, options: SourceOptions) -> Network:
    with open_text(path, options.encoding) as stream:
        # NetworkX refuses a repeated link unless the file says that it has some.
        text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", stream.read(), count=1)
        graph = nx.parse_gml(text, None)
        links = _links(graph, re.findall(_GML_ENDS, text) if options.keep_columns else ())
        return _network(path, graph.nodes(data=True), links, graph.is_directed())._replace(numbered=True)


def _pajek(path: Path, options: SourceOptions) -> Network:
    with open_text(path, options.encoding) as stream:
        lines = [line.strip() for line in stream if line.strip() and line[0] != "%"]
        at = next((at for at, line in enumerate(lines) if line.lower().startswith("*vertices")), None)
        if at is None or any(re.match(r"(?i)\*\w+list", line) for line in lines):
            raise InvalidDataError(f"{path.name} must list its *Vertices, then *Edges or *Arcs, one a line.")
        limits.check(count := int(lines[at].split()[1]), limits.MAX_NODES, "nodes", path.name)
        if "".join(lines[at + 1 : at + 2])[:1] in "*":  # Pajek lets vertices without a label go unlisted.
            lines[at + 1 : at + 1] = (f"{number} {number}" for number in range(1, count + 1))
        # NetworkX would take all links to be of the first section's kind.
        end = next((at for at, line in enumerate(lines) if re.match(r"(?i)\*(edges|arcs)", line)), len(lines))
        graph = nx.parse_pajek(lines[:end])
        keys = dict(graph.nodes(data="id"))
        if sum(map(bool, keys.values())) < count:
            raise InvalidDataError(f"{path.name} gives several vertices one label. Give each its own.")
        nodes = ((key, graph.nodes[label] | {"label": label}) for label, key in keys.items() if key)
        links, directed = _pajek_links(lines[end:], {**keys, **{key: key for key in keys.values()}})
        # Any links that NetworkX has read are those of a *Matrix.
        links += [
            link | {end: keys[link[end]] for end in ("source", "target")} for link in map(dict, _links(graph))
        ]
        directed = directed or graph.number_of_edges() > 0
        return _network(path, nodes, links, directed, "id", "x", "y", "shape")._replace(numbered=True)


def _pajek_links(lines: list[str], keys: Mapping[str, str]) -> tuple[list[Record], bool]:
    """Read the *Edges and *Arcs, and say whether there are arcs. Beside arcs, an edge is listed both ways."""
    rows, is_arc = [], False
    for line in lines:
        if line[0] == "*":
            is_arc = line.lower().startswith("*arcs")
        elif len(cells := shlex.split(line) if '"' in line else line.split()) > 1:
            weight = cells[2] if len(cells) > 2 and re.match(NUMERIC, cells[2]) else None
            rows.append((keys.get(cells[0], cells[0]), keys.get(cells[1], cells[1]), weight, is_arc))
    if directed := any(row[3] for row in rows):
        rows += [(v, u, weight, True) for u, v, weight, is_arc in rows if not is_arc and u != v]
    usual = "1" if any(row[2] for row in rows) else None
    return [{"source": u, "target": v, "weight": weight or usual} for u, v, weight, _ in rows], directed


def _json(path: Path, options: SourceOptions) -> Network | None:
    """Read node-link or Cytoscape JSON. NetworkX would merge nodes of one id, and reads only its own."""
    with open_text(path, options.encoding) as stream:
        text = stream.read()
        if not re.match(r'(?s)\s*{.*"(nodes|elements)"\s*:\s*[\[{]', text) or re.search(r"}\s*\n\s*{", text):
            return None
        graph = json.loads(text)
        if (elements := graph.get("elements")) and ("nodes" in elements or "data" in elements[0]):
            listed = elements if isinstance(elements, list) else elements["nodes"] + elements.get("edges", [])
            found = [element["data"] for element in listed]
            links = [each for each in found if "source" in each and "target" in each]
            nodes = [each for each in found if "source" not in each or "target" not in each]
            copied = all(str(node.get("value")) == node["id"] for node in nodes)
            unused = ["id", "selected", *["value"] * copied]
            return _network(
                path, ((node["id"], node) for node in nodes), links, graph.get("directed"), *unused
            )
        if "nodes" not in graph:
            return None
        nodes, links = graph["nodes"], graph.get("links", graph.get("edges", []))
        links = [{"source": link.get("from"), "target": link.get("to")} | link for link in links]
        ends = [link[end] for link in links for end in ("source", "target")]
        # D3 and NetworkX 1 name the ends by their positions.
        by_position = all(isinstance(end, int) for end in ends) and {
            str(n.get("id")) for n in nodes
        }.isdisjoint(map(str, ends))
        keys = [node.pop("id", node.get("name", position)) for position, node in enumerate(nodes)]
        if by_position:
            named = dict(enumerate(keys))
            links = [link | {end: named.get(link[end]) for end in ("source", "target")} for link in links]
        return _network(path, zip(keys, nodes, strict=True), links, graph.get("directed"))


READERS: dict[str, Callable[[Path, SourceOptions], Network | None]] = {
    **{".graphml": _xml, ".gexf": _xml, ".gml": _gml},
    **{".net": _pajek, ".paj": _pajek, ".cyjs": _json, ".json": _json},
}


def read_network(path: Path, options: SourceOptions) -> Network | None:
    """Read a graph file. Return None if the file holds something else, as most JSON does."""
    network = READERS[suffix(path)](path, options) if suffix(path) in READERS else None
    if network and not len(network.nodes):
        raise InvalidDataError(f"{path.name} has no nodes. Export it again.")
    return network


def from_apoc(table: Table) -> Network | None:
    """Split APOC's table, which has nodes and links under one header. Return None for any other."""
    if not {"_id", "_start", "_end"} <= table.columns.keys():
        return None
    is_link = matches(table.text("_start"), ".")
    nodes, links = table.take(np.flatnonzero(~is_link)), table.take(np.flatnonzero(is_link))
    columns = {name: cells for name, cells in nodes.columns.items() if matches(nodes.text(name), ".").any()}
    columns[KEY] = columns.pop("_id", nodes.text("_id"))
    if (kinds := columns.pop("_labels", None)) is not None and len(kinds.unique()) > 1:
        columns["_labels"] = pc.replace_substring(pc.utf8_ltrim(kinds, ":"), ":", ";")
    ends = {"source": links.columns["_start"], "target": links.columns["_end"]}
    others = (name for name in links.names if name[0] != "_" and names.key(name) not in _NOT_LINK_VALUES)
    ends |= {name: links.columns[name] for name in others if matches(links.text(name), ".").any()}
    return Network(replace(nodes, columns=columns), replace(links, columns=ends, warnings=()))


def as_parts(network: Network, options: SourceOptions) -> Parts:
    """Choose a network's ids: its keys, unless the user names an attribute. Links still go by the keys."""
    nodes, columns = network.nodes, dict(network.nodes.columns)
    keys = read_ids(replace(nodes, columns={"id": columns.pop(KEY)}), "id")
    wanted = options.id or ""
    if network.numbered and not wanted and "label" in columns and nodes.is_distinct("label"):
        wanted = "label"
    if not (chosen := names.usual([{names.key(wanted)}], list(columns), "--id", nodes.name)):
        for name in [name for name in columns if names.key(name) == "id"]:
            if not nodes.text(name).equals(keys):
                dropped = f"The attribute {quote(name)} is dropped. --id {name} takes it for the nodes' ids."
                nodes = replace(nodes, warnings=(*nodes.warnings, dropped))
            del columns[name]
        columns["id"] = keys
    return Parts(replace(nodes, columns=columns), network.links, keys=lambda *_: keys, id=chosen)
