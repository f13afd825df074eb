"""Turning a request's or an answer's `link_changes` into link edits on one graph."""

from collections.abc import Mapping, Sequence

import numpy as np

from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.graphs.edit import ACTIONS, LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import ONE_WAY, LinkType, link_keys
from counterflow.graphs.matrices import among
from counterflow.queries import LinkChange

_Option = tuple[int, int, LinkType]


def link_edits(field: str, changes: Sequence[LinkChange], subject: Subject, graph: Graph) -> LinkEdits:
    """Make the link edits that `changes`, made in order, come to. Errors name their `field`."""
    ends = [_ends(f"{field}.{place}", change, subject, graph) for place, change in enumerate(changes)]
    present = np.sort(graph.edited(subject.given).links_into(np.unique(np.array(ends, np.int64))).keys)
    edited, edits = dict[int, bool](), []

    def is_linked(option: _Option) -> bool:
        link = LinkEdits.of(option[0], option[1], 0, option[2])
        return edited.get(int(link.keys[0]), bool(among(link_keys(*link.one_way()[0]), present).any()))

    for place, (change, pair) in enumerate(zip(changes, ends, strict=True)):
        item, adds = f"{field}.{place}", change.action == "add"
        options = _options(item, change, pair, graph)
        linked = [] if adds and len(options) > 1 else list(filter(is_linked, options))
        if bool(linked) == adds:
            raise InvalidRequestError(
                f"'{item}': Cannot {change.action} it, as {_state(change, options, adds)}."
            ).plainly(
                f"A link that the question would {change.action} is {'already' if adds else 'not'} there."
            )
        if len(options := linked or options) > 1:
            names = " or ".join(quote(kind.name) for _, _, kind in options[:8])
            raise InvalidRequestError(f"'{item}': Several types of link fit. Give its 'type': {names}.")
        ((source, target, kind),) = options
        edits.append(
            LinkEdits.of(source, target, ACTIONS[change.action], kind, _values(item, change, kind, graph))
        )
        edited[int(edits[-1].keys[0])] = change.action != "remove"
    return LinkEdits.joined(edits).net()


def node_number(item: str, node_id: str, graph: Graph) -> int:
    if (node := graph.find(node_id)) is None:
        raise InvalidRequestError(f"'{item}': {no_node(node_id, graph)}")
    return node


def no_node(node_id: str, graph: Graph) -> str:
    """Say that an id is unknown, without naming any other, which the caller may not see."""
    typed = " One of another type is TYPE/ID." * bool(graph.other_ids)
    return f"The graph has no node {quote(node_id)}. Ids are text, so 007 is not 7.{typed}"


def types_named(item: str, name: str, graph: Graph) -> list[LinkType]:
    """Look up the link types of that name. Types between different nodes may share a short one."""
    if named := [kind for kind in graph.link_types if name in kind.aliases]:
        return named
    known = [kind.name for kind in graph.link_types if kind.name is not None]
    raise InvalidRequestError(
        f"'{item}': The graph has no type of link {quote(name)}. {nearest(name, known)}"
    )


def attribute_values(item: str, given: Mapping[str, float], graph: Graph) -> np.ndarray:
    """Put named attributes in the graph's order, (A,), with NaN for those not given."""
    names, values = graph.attribute_names, np.full(len(graph.attribute_names), np.nan)
    numbers = {
        name: n
        for each in (graph.data.default_names if graph.data else (), names)
        for n, name in enumerate(each)
    }
    for name, value in given.items():
        if name not in numbers:
            raise InvalidRequestError(
                f"'{item}': The links have no attribute {quote(name)}. {nearest(name, names)}"
            )
        values[numbers[name]] = value
    return values


def _ends(item: str, change: LinkChange, subject: Subject, graph: Graph) -> tuple[int, int]:
    ends = change.source, change.target
    if None in ends and not subject.draft:
        raise InvalidRequestError(
            f"'{item}': Give both 'source' and 'target'. Only a draft's own end may be left out."
        )
    source, target = (subject.node if end is None else node_number(item, end, graph) for end in ends)
    if source == target:
        raise InvalidRequestError(
            f"'{item}': It would link {_name(change.source)} to itself. Name two nodes."
        )
    return source, target


def _options(item: str, change: LinkChange, pair: tuple[int, int], graph: Graph) -> list[_Option]:
    """List the links that a change may mean. One of a mirror type is put in terms of the type it follows."""
    types, options = graph.link_types, dict[tuple[int, int, int], _Option]()
    ends = tuple(graph.types_of(np.array(pair)).tolist())
    for kind in types if change.type is None else types_named(item, change.type, graph):
        for step in (1, -1):
            # Between two types of node, a mirrored link means the same from either end.
            if (kind.source, kind.target) == ends[::step] and (
                step > 0 or (ends[0] != ends[1] and kind.mirror != ONE_WAY)
            ):
                leader = types[kind.mirror] if kind.follows else kind
                source, target = pair[:: -step if kind.follows else step]
                options[source, target, leader.number] = source, target, leader
    if not options:
        raise InvalidRequestError(
            f"'{item}': No link{f' of the type {quote(change.type)}' * bool(change.type)} leads from a node "
            f"like {_name(change.source)} to one like {_name(change.target)}. Check the ends and their order."
        )
    as_printed = [option for option in options.values() if option[:2] == pair]
    return as_printed or list(options.values())


def _values(item: str, change: LinkChange, kind: LinkType, graph: Graph) -> np.ndarray | None:
    """Return the attributes that a change writes. A removed link's are ignored."""
    if change.action == "set" and not change.attributes:
        known = ", ".join(map(quote, graph.attribute_names[:8])) or "none"
        raise InvalidRequestError(f"'{item}': 'set' needs 'attributes'. The links have: {known}.")
    if change.action == "remove" or not change.attributes:
        return None
    values = attribute_values(item, change.attributes, graph)
    for number in np.flatnonzero(np.isnan(kind.typical) & ~np.isnan(values)).tolist():
        name = graph.attribute_names[number]
        raise InvalidRequestError(f"'{item}': Links of the type {quote(kind.name)} have no {quote(name)}.")
    return np.where(np.isnan(values), kind.typical, values) if change.action == "add" else values


def _state(change: LinkChange, options: list[_Option], linked: bool) -> str:
    source, target = _name(change.source), _name(change.target)
    by = "" if change.type is None else f" by {quote(change.type)}"
    if any(not kind.undirected and kind.source == kind.target for _, _, kind in options):
        return f"{source} {'links' if linked else 'does not link'} to {target}{by}{' already' * linked}"
    return f"{source} and {target} are {'linked' if linked else 'not linked'}{by}{' already' * linked}"


def _name(end: str | None) -> str:
    return "the draft" if end is None else quote(end)
