"""`counterflow explain`: one answer from a bundle, with no server."""

from typing import Annotated, Any, Literal

import typer

from counterflow.errors import InvalidRequestError, quote, reason_of
from counterflow.queries import Constraints, CounterfactualQuery, LinkChange, LinkConstraints
from counterflow.render.terminal import print_json
from counterflow.support.options import DEFAULT_STORE, DeviceOption, JsonOption, StoreOption
from training.commands.models import RefArgument
from training.commands.source_options import split_names


def explain(
    reference: RefArgument,
    node: Annotated[str, typer.Option(metavar="ID", help="The node to explain.")],
    target: Annotated[str | None, typer.Option(metavar="CLASS", help="Default: the runner-up.")] = None,
    classifier: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as gcn. Default: flow, or own if adopted.")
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
    max_changes: Annotated[
        int | None, typer.Option(help="The most features and links that may change.")
    ] = None,
    scope: Annotated[
        Literal["own", "nearby"] | None, typer.Option(help="Whose links may change. Default: its own.")
    ] = None,
    add_links: Annotated[bool | None, typer.Option(help="Whether links may be added.")] = None,
    remove_links: Annotated[bool | None, typer.Option(help="Whether links may be removed.")] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="ID,…", help="Neighbours that must stay.")] = None,
    candidates: Annotated[
        list[str] | None, typer.Option(metavar="ID,…", help="The only nodes that may be linked to.")
    ] = None,
    with_link: Annotated[
        list[str] | None, typer.Option(metavar="ID,…", help="What if the node were linked to these?")
    ] = None,
    without_link: Annotated[
        list[str] | None, typer.Option(metavar="ID,…", help="What if it were not linked to these?")
    ] = None,
    alternatives: Annotated[int, typer.Option(help="How many other answers to look for.")] = 0,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Print what would have to change about a node for it to get another class."""
    from pydantic import ValidationError

    from counterflow.node_model import NodeModel
    from counterflow.store import Store

    links = _given(
        scope=scope,
        add=add_links,
        remove=remove_links,
        keep=keep and list(split_names(keep)),
        candidates=candidates and list(split_names(candidates)),
    )
    try:
        link_changes = [
            *(LinkChange(source=node, target=other, action="remove") for other in split_names(without_link)),
            *(LinkChange(source=node, target=other, action="add") for other in split_names(with_link)),
        ]
        constraints = Constraints(
            links=LinkConstraints(**links) if links else None,
            immutable=list(split_names(immutable)),
            max_changes=max_changes,
            max_shift=max_shift,
            allowed={name: list(split_names([values])) for name, values in _pairs("--allowed", allowed)}
            or None,
        )
        query = CounterfactualQuery(
            node_id=node,
            target_class=target,
            link_changes=link_changes or None,
            method=method,
            w=w,
            min_probability=min_probability,
            min_survival=min_survival,
            on_topic=on_topic,
            costs={name: _weight(name, text) for name, text in _pairs("--cost", costs)} or None,
            constraints=None if constraints == Constraints() else constraints,
            alternatives=alternatives,
            **_given(classifier=classifier),
        )
    except ValidationError as error:
        first = error.errors()[0]
        flag = "".join(f"--{str(field).replace('_', '-')}: " for field in first["loc"][:1])
        raise InvalidRequestError(f"{flag}{reason_of(first)}.") from error
    bundle = Store(store).open(reference)
    model = NodeModel(bundle, device)
    answer = model.explain(query)
    if bundle.manifest.synthetic:
        typer.echo(f"{bundle.ref} was trained on synthetic data.", err=True)
    if as_json:
        print_json(answer.model_dump_json(indent=2))
    else:
        typer.echo(answer.worded(model.profile))


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _pairs(flag: str, texts: list[str] | None) -> list[tuple[str, str]]:
    for text in texts or ():
        if "=" not in text:
            raise InvalidRequestError(f"{flag} takes FEATURE=VALUE, and not {quote(text)}.")
    return [(name, value) for name, _, value in (text.rpartition("=") for text in texts or ())]


def _weight(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InvalidRequestError(f"--cost: {quote(name)} needs a number, and not {quote(text)}.") from None
