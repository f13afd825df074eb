"""`counterflow explain`: one answer from a bundle, with no server."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import TypeAdapter, ValidationError

from counterflow.descriptions import FeatureCard
from counterflow.errors import InvalidRequestError, field_and_reason, quote, reason_of
from counterflow.queries import Constraints, CounterfactualQuery, LinkChange, LinkConstraints, Proposal
from counterflow.render.terminal import print_result
from counterflow.support.options import DEFAULT_STORE, DeviceOption, JsonOption, StoreOption
from training.commands.analyses import open_model
from training.commands.models import RefArgument
from training.commands.source_options import split_names

_ids = partial(typer.Option, metavar="ID,…")
_LINKS_EXAMPLE = """[{"source": "7", "target": "3", "action": "set", "attributes": {"rating": 5}}]"""


def explain(
    reference: RefArgument,
    node: Annotated[str | None, typer.Option(metavar="ID", help="The node to explain.")] = None,
    pair: Annotated[
        tuple[str, str] | None, typer.Option(metavar="SOURCE TARGET", help="The pair to explain.")
    ] = None,
    graph_id: Annotated[str | None, typer.Option(metavar="ID", help="The stored graph to explain.")] = None,
    graph: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="A graph to explain, as the API takes it.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="Default: the model's desired class, else the runner-up."),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which output, of several labels or values.")
    ] = None,
    min_value: Annotated[
        float | None, typer.Option(help="The least that a model of values is to give.")
    ] = None,
    max_value: Annotated[float | None, typer.Option(help="The most that it is to give.")] = None,
    min_rank: Annotated[int | None, typer.Option(help="For a pair: 6 takes it out of the top five.")] = None,
    max_rank: Annotated[int | None, typer.Option(help="For a pair: 5 brings it into the top five.")] = None,
    keep_shape: Annotated[
        bool | None, typer.Option(help="Keep a graph in one piece, and its degrees usual.")
    ] = None,
    nodes: Annotated[
        list[str] | None, _ids(help="The nodes whose features may change. Default: its own.")
    ] = None,
    neighbours: Annotated[
        bool, typer.Option("--neighbours", help="Change its neighbours' features instead.")
    ] = False,
    other_features: Annotated[
        str, typer.Option(metavar="JSON", help="What if other nodes had these? As the API's other_features.")
    ] = "{}",
    classifier: Annotated[
        str | None, typer.Option(metavar="NAME", help="flow, gcn or both. Default: flow, or own if adopted.")
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Such as nearest, links or mixed. Default: ecinn on the flow, else sparse."
        ),
    ] = None,
    w: Annotated[
        float | None, typer.Option(help="1 stops just past the boundary, 2 goes as far again.")
    ] = None,
    min_probability: Annotated[float | None, typer.Option(help="The least the target may get.")] = None,
    min_survival: Annotated[
        float | None, typer.Option(help="The least chance that the answer holds after a retraining.")
    ] = None,
    sturdy_within: Annotated[
        int | None, typer.Option(metavar="N", help="Raise the survival asked for while N changes suffice.")
    ] = None,
    on_topic: Annotated[
        bool | None, typer.Option(help="Prefer words that suit the text. Default: if the model has topics.")
    ] = None,
    costs: Annotated[
        list[str] | None,
        typer.Option("--cost", metavar="FEATURE=WEIGHT", help="In the effort. Repeatable."),
    ] = None,
    allowed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FEATURE=VALUE,…", help="The values that a categorical feature may take. Repeatable."
        ),
    ] = None,
    max_shift: Annotated[
        float | None, typer.Option(help="From 0 to 1: how far a number may move through the training data.")
    ] = None,
    immutable: Annotated[list[str] | None, typer.Option(metavar="FEATURE,…", help="Never changed.")] = None,
    mutable: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FEATURE,…", help="The only ones that may change, even if left alone by default."
        ),
    ] = None,
    text: Annotated[str | None, typer.Option(help="What if the node had this text?")] = None,
    examples: Annotated[int, typer.Option(help="How many similar nodes to list that get the target.")] = 0,
    reasons: Annotated[bool, typer.Option("--reasons", help="Also say what counts most against it.")] = False,
    sentences: Annotated[
        bool, typer.Option("--sentences", help="Also score its text without each sentence.")
    ] = False,
    wording: Annotated[bool, typer.Option("--wording", help="Also word it as the dashboard does.")] = False,
    max_changes: Annotated[
        int | None, typer.Option(help="The most features and links that may change.")
    ] = None,
    scope: Annotated[
        Literal["own", "nearby"] | None, typer.Option(help="Whose links may change. Default: its own.")
    ] = None,
    add_links: Annotated[bool | None, typer.Option(help="Whether links may be added.")] = None,
    remove_links: Annotated[bool | None, typer.Option(help="Whether links may be removed.")] = None,
    set_links: Annotated[bool | None, typer.Option(help="Whether links' attributes may change.")] = None,
    link_types: Annotated[
        list[str] | None, typer.Option(metavar="TYPE,…", help="The only types of link that may change.")
    ] = None,
    direction: Annotated[
        Literal["in", "out", "both"] | None, typer.Option(help="Which of its one-way links may change.")
    ] = None,
    link_attribute: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Of the links that a search adds. Repeatable."),
    ] = None,
    keep: Annotated[list[str] | None, _ids(help="Neighbours that must stay.")] = None,
    candidates: Annotated[list[str] | None, _ids(help="The only nodes that may be linked to.")] = None,
    with_link: Annotated[list[str] | None, _ids(help="What if the node were linked to these?")] = None,
    without_link: Annotated[list[str] | None, _ids(help="What if it were not linked to these?")] = None,
    link_changes: Annotated[
        str, typer.Option(metavar="JSON", help="What if any links changed? As the API's link_changes.")
    ] = "[]",
    alternatives: Annotated[int, typer.Option(help="How many other answers to look for.")] = 0,
    propose: Annotated[
        list[str] | None,
        typer.Option(metavar="FEATURE=VALUE", help="Judge this change, in place of a search. Repeatable."),
    ] = None,
    propose_link: Annotated[list[str] | None, _ids(help="Judge adding links to these.")] = None,
    propose_unlink: Annotated[list[str] | None, _ids(help="Judge removing the links to these.")] = None,
    propose_link_changes: Annotated[
        str, typer.Option(metavar="JSON", help="Judge any changes to links. As --link-changes.")
    ] = "[]",
    propose_other_features: Annotated[
        str, typer.Option(metavar="JSON", help="Judge changes to other nodes. As --other-features.")
    ] = "{}",
    letter: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write the answer as a printable letter.")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Print what would have to change for a node, a pair or a graph to get another class, value or rank."""
    from counterflow.node_model import NodeModel

    if letter:
        from counterflow.render.files import extension_of, replacing, write_page

        extension_of(letter, [".html"])
    if nodes and neighbours:
        raise InvalidRequestError("Give --nodes or --neighbours, and not both.")
    # Loading the compiled kernels would take far longer than one answer without them.
    model, own = open_model(store, reference, device, compiled=False), pair[0] if pair else node
    if (node, pair, graph_id, graph).count(None) != 3:
        raise InvalidRequestError(
            f"Give exactly one of --node, --pair, --graph-id and --graph. {model.takes()}"
        )
    if letter and not isinstance(model, NodeModel):
        raise InvalidRequestError(f"--letter is for a model of nodes. {model.takes()}")
    attributes = {
        name: _number("--link-attribute", name, text)
        for name, text in _pairs("--link-attribute", link_attribute, "NAME")
    }
    limits = {
        "scope": scope,
        "add": add_links,
        "remove": remove_links,
        "set": set_links,
        "direction": direction,
        "attributes": attributes or None,
    }
    lists = {"keep": keep, "candidates": candidates, "types": link_types}
    links: dict[str, object] = {name: value for name, value in limits.items() if value is not None}
    links |= {name: list(split_names(ids)) for name, ids in lists.items() if ids is not None}
    try:
        proposal = Proposal(
            features=dict(_proposed(*pair, model.card().features) for pair in _pairs("--propose", propose)),
            other_features=_json("--propose-other-features", propose_other_features),
            link_changes=_link_changes(own, propose_unlink, propose_link)
            + _listed_links("--propose-link-changes", propose_link_changes),
        )
        constraints = Constraints(
            links=LinkConstraints.model_validate(links) if links else None,
            immutable=list(split_names(immutable)),
            mutable=None if mutable is None else list(split_names(mutable)),
            max_changes=max_changes,
            nodes="neighbours" if neighbours else list(split_names(nodes)) or None,
            max_shift=max_shift,
            allowed={name: list(split_names([values])) for name, values in _pairs("--allowed", allowed)}
            or None,
        )
        query = CounterfactualQuery(
            node_id=node,
            text=text,
            examples=examples,
            pair=pair and list(pair),
            graph_id=graph_id,
            graph=_json("--graph", _read(graph)) if graph else None,
            other_features=_json("--other-features", other_features) or None,
            min_rank=min_rank,
            max_rank=max_rank,
            keep_shape=keep_shape,
            target_class=target,
            label=label,
            min_value=min_value,
            max_value=max_value,
            classifier=classifier,
            link_changes=_link_changes(own, without_link, with_link)
            + _listed_links("--link-changes", link_changes)
            or None,
            method=method,
            w=w,
            min_probability=min_probability,
            min_survival=min_survival,
            on_topic=on_topic,
            costs={name: _number("--cost", name, text) for name, text in _pairs("--cost", costs)} or None,
            constraints=None if constraints == Constraints() else constraints,
            alternatives=alternatives,
            reasons=reasons,
            sentences=sentences,
            wording=wording,
            sturdy_within=sturdy_within,
            proposal=None if proposal == Proposal() else proposal,
        )
    except ValidationError as error:
        first = error.errors()[0]
        flag = "".join(f"--{str(field).replace('_', '-')}: " for field in first["loc"][:1])
        raise InvalidRequestError(f"{flag}{reason_of(first)}.") from error
    answer = model.explain(query)
    if letter and isinstance(model, NodeModel):
        with replacing(letter) as staged:
            write_page(staged, [model.letter_of(query, answer)])
    print_result(answer, as_json, answer.worded(model.profile))


def _pairs(flag: str, texts: list[str] | None, key: str = "FEATURE") -> list[tuple[str, str]]:
    for text in texts or ():
        if "=" not in text:
            raise InvalidRequestError(f"{flag} takes {key}=VALUE, and not {quote(text)}.")
    return [(name, value) for name, _, value in (text.rpartition("=") for text in texts or ())]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidRequestError(f"Cannot read {quote(str(path), 300)}: {error.strerror}.") from error


def _json(flag: str, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{flag} is not JSON: {error}.") from error


def _link_changes(node: str | None, removed: list[str] | None, added: list[str] | None) -> list[LinkChange]:
    cut = [LinkChange(source=node, target=other, action="remove") for other in split_names(removed)]
    return cut + [LinkChange(source=node, target=other, action="add") for other in split_names(added)]


def _listed_links(flag: str, text: str) -> list[LinkChange]:
    try:
        return TypeAdapter(list[LinkChange]).validate_json(text)
    except ValidationError as error:
        raise InvalidRequestError(
            f"{flag}: {field_and_reason(error.errors()[0])}. Give a list such as {_LINKS_EXAMPLE}."
        ) from error


def _proposed(name: str, text: str, features: Sequence[FeatureCard]) -> tuple[str, float | str]:
    """Read a proposed value. A category stays text, even if it looks like a number or holds an '='."""
    pair = f"{name}={text}"
    named = [feature for feature in features if pair.startswith(f"{feature.name}=")]
    if (feature := max(named, key=lambda each: len(each.name), default=None)) is None:
        return name, text  # The model refuses it, with the nearest names.
    text = pair.removeprefix(f"{feature.name}=")
    return feature.name, text if feature.categories else _number("--propose", feature.name, text)


def _number(flag: str, name: str, text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise InvalidRequestError(f"{flag}: {quote(name)} needs a number, and not {quote(text)}.")
