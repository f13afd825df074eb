"""`counterflow adopt`."""

import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from counterflow.errors import OwnModelError
from counterflow.render.terminal import console, progress_bars
from counterflow.support.options import DEFAULT_STORE, DeviceOption, StoreOption
from training.commands.printing import print_quality, print_warnings
from training.commands.source_options import SourceArgument, split_names, with_source_options
from training.commands.versions import DiscardOption

if TYPE_CHECKING:
    from training.sources import SourceOptions


@with_source_options
def adopt(
    source: SourceArgument,
    options: "SourceOptions",
    name: Annotated[str, typer.Option(help="The model's name. Each adoption publishes its next version.")],
    factory: Annotated[
        str, typer.Option(metavar="MODULE:CALLABLE", help="Builds the module. It is imported and run.")
    ],
    weights: Annotated[Path, typer.Option(metavar="FILE", help="The module's state dict, as safetensors.")],
    arguments: Annotated[str, typer.Option(metavar="JSON", help="The factory's, by name.")] = "{}",
    twins: Annotated[
        list[Path] | None,
        typer.Option(
            "--twin", metavar="FILE", help="A retraining's weights, for survival. Give two or more."
        ),
    ] = None,
    directed: Annotated[
        bool | None,
        typer.Option(
            "--directed/--undirected", help="Whether the module gets links as listed, or each both ways."
        ),
    ] = None,
    edge_weight: Annotated[str | None, typer.Option(metavar="COLUMN", help="The links' edge_weight.")] = None,
    edge_attributes: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN,…", help="The links' edge_attr.")
    ] = None,
    call: Annotated[
        str | None,
        typer.Option(metavar="MODULE:CALLABLE", help="Takes the module and the data. Default: by name."),
    ] = None,
    transform: Annotated[
        str | None, typer.Option(metavar="MODULE:CALLABLE", help="From the data to what the module reads.")
    ] = None,
    task: Annotated[
        Literal["classes", "labels", "value"] | None,
        typer.Option(help="What the outputs are. Default: classes."),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The probability from which --desired is given.")
    ] = None,
    desired: Annotated[str | None, typer.Option(metavar="CLASS", help="The default target.")] = None,
    classes: Annotated[
        list[str] | None, typer.Option(metavar="A,B,…", help="Each output's class. Default: sorted by name.")
    ] = None,
    hops: Annotated[
        int | None, typer.Option(min=0, help="How far the module looks. Default: found by trying.")
    ] = None,
    output: Annotated[
        Literal["logits", "log_probabilities", "probabilities"] | None,
        typer.Option(help="What the module returns. Default: told from the values."),
    ] = None,
    confirm: Annotated[
        bool | None, typer.Option(help="Check each answer on the whole graph. Default: on small graphs.")
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Wording, limits, costs and rules.")
    ] = None,
    epochs: Annotated[int, typer.Option(min=1, help="Of the flow that is fitted to its predictions.")] = 100,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Of that flow, and of any split.")] = 0,
    discard: DiscardOption = False,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
) -> None:
    """Publish a model of your own, with its graph in files, to be served and explained."""
    from counterflow.models.own.factories import TRUSTED_VARIABLE, untrusted
    from counterflow.profile import NO_PROFILE, Profile
    from counterflow.store import Store
    from training.adopt import adopt
    from training.sources import load_source
    from training.successors import check_replaceable

    given, wording = _parsed(arguments), None if profile is None else Profile.read(profile)
    Store(store).prepare(name)
    options = replace(
        options,
        keep_columns=True,
        edge_weight=edge_weight,
        edge_attributes=split_names(edge_attributes),
        read_classes=task in (None, "classes"),
    )
    loaded = load_source(source, options)
    print_warnings(loaded.warnings)
    declared = (wording or NO_PROFILE).deciding(desired, threshold)
    if not discard:
        check_replaceable(Store(store), name, loaded.graph.ids, declared)
    with progress_bars() as progress, warnings.catch_warnings(record=True) as caught:
        contents = adopt(
            loaded.graph,
            factory,
            weights,
            arguments=given,
            directed=directed,
            call=call,
            transform=transform,
            task=task,
            threshold=threshold,
            desired=desired,
            classes=split_names(classes) or None,
            hops=hops,
            output=output,
            confirm=confirm,
            twins=twins or (),
            profile=wording,
            epochs=epochs,
            seed=seed,
            device=device,
            progress=progress,
        )
    print_warnings(str(each.message) for each in caught)
    if not discard:  # A submission may have come in meanwhile.
        check_replaceable(Store(store), name, loaded.graph.ids, declared)
    traits, say = contents.recipe, console().print
    say(f"Published {Store(store).publish(name, contents)}{' (synthetic data)' * contents.synthetic}.")
    reach = (
        "needs the whole graph"
        if traits["cut"] == "whole"
        else f"looks {traits['hops']} hop{'s' * (traits['hops'] != 1)} far"
    )
    returned = "values" if traits["task"] == "value" else traits["output"].replace("_", "-")
    say(f"The model returns {returned} and {reach}.")
    print_quality(contents.metrics)
    if contents.metrics and loaded.graph.split is None:
        say("The source has no split, so these nodes were drawn here. The model may have seen them.")
    if names := untrusted(contents.recipe):
        say(f"To open it, set {TRUSTED_VARIABLE}={','.join(names)}", soft_wrap=True)


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments)
    except ValueError as error:
        raise OwnModelError(f'--arguments is not JSON ({error}). Write it as {{"num_layers": 2}}.') from error
