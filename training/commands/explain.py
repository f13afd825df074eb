"""`counterflow explain`: one answer from a bundle, with no server."""

from typing import Annotated

import typer

from counterflow.errors import InvalidRequestError
from counterflow.queries import DEFAULT_CLASSIFIER, Constraints, CounterfactualQuery
from counterflow.support.terminal import DEFAULT_STORE, DeviceOption, JsonOption, StoreOption, printable
from training.commands.models import RefArgument
from training.commands.source_options import split_names


def explain(
    reference: RefArgument,
    node: Annotated[str, typer.Option(metavar="ID", help="The node to explain.")],
    target: Annotated[str | None, typer.Option(metavar="CLASS", help="Default: the runner-up.")] = None,
    classifier: Annotated[
        str, typer.Option(metavar="NAME", help="One that the model has, such as gcn.")
    ] = DEFAULT_CLASSIFIER,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Such as sparse or wachter. Default: ecinn, or sparse for the GCN."
        ),
    ] = None,
    w: Annotated[
        float | None, typer.Option(help="1 stops just past the boundary, 2 goes as far again.")
    ] = None,
    min_probability: Annotated[float | None, typer.Option(help="The least the target may get.")] = None,
    immutable: Annotated[list[str] | None, typer.Option(metavar="FEATURE,…", help="Never changed.")] = None,
    max_changes: Annotated[int | None, typer.Option(help="The most features that may change.")] = None,
    alternatives: Annotated[int, typer.Option(help="How many other answers to look for.")] = 0,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Print what would have to change about a node for it to get another class."""
    from pydantic import ValidationError

    from counterflow.node_model import NodeModel
    from counterflow.store import Store

    try:
        constraints = Constraints(immutable=list(split_names(immutable)), max_changes=max_changes)
        query = CounterfactualQuery(
            node_id=node,
            target_class=target,
            classifier=classifier,
            method=method,
            w=w,
            min_probability=min_probability,
            constraints=None if constraints == Constraints() else constraints,
            alternatives=alternatives,
        )
    except ValidationError as error:
        first = error.errors()[0]
        flag = "".join(f"--{str(field).replace('_', '-')}: " for field in first["loc"][:1])
        raise InvalidRequestError(f"{flag}{first['msg'].removeprefix('Value error, ')}.") from error
    bundle = Store(store).open(reference)
    answer = NodeModel(bundle, device).explain(query)
    if bundle.manifest.synthetic:
        typer.echo(f"{bundle.ref} was trained on synthetic data.", err=True)
    if caveat := bundle.manifest.metrics["caveat"]:
        typer.echo(printable(caveat), err=True)
    typer.echo(answer.model_dump_json(indent=2) if as_json else answer)
