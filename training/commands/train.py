"""`counterflow train`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from counterflow.errors import quote
from counterflow.render.terminal import console, progress_bars
from counterflow.support.options import DEFAULT_STORE, DeviceOption, StoreOption
from training.commands.printing import print_quality, print_warnings, say
from training.commands.source_options import SourceArgument, split_names, with_source_options
from training.commands.versions import DiscardOption

if TYPE_CHECKING:
    from counterflow.graphs.graph import Graph
    from training.pipeline import Recipe
    from training.sources import SourceOptions


@with_source_options
def train(
    source: SourceArgument,
    options: "SourceOptions",
    name: Annotated[str, typer.Option(help="The model's name. Each training publishes its next version.")],
    store: StoreOption = DEFAULT_STORE,
    flow: Annotated[
        Literal["conditional", "graph"],
        typer.Option(help="'conditional' answers in constant time. 'graph' is that of Ohly's thesis."),
    ] = "conditional",
    epochs: Annotated[int, typer.Option(min=1, help="An epoch is the same work on any size of graph.")] = 100,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds the weights and the split.")] = 0,
    split_seed: Annotated[
        int | None, typer.Option(min=0, max=2**32 - 1, help="Seeds the split alone. Default: --seed.")
    ] = None,
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Decide as if all classes were equally common.")
    ] = False,
    twins: Annotated[
        bool, typer.Option(help="Also train eight copies, to estimate if answers survive a retraining.")
    ] = True,
    immutable: Annotated[
        list[str] | None, typer.Option(metavar="FEATURE,…", help="Features that no answer may change.")
    ] = None,
    profile: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The decision, wording, limits and rules. `inspect` drafts one."),
    ] = None,
    desired: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class that people want: the default target.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="The probability from which --desired is given.")
    ] = None,
    discard: DiscardOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Train a GCN and a flow on a graph, and publish them as a bundle."""
    from counterflow.profile import NO_PROFILE, Profile
    from training.pipeline import Recipe

    declared = None if profile is None else Profile.read(profile)
    if threshold is not None and not 0 < threshold < 1:
        raise typer.BadParameter("Give a probability between 0 and 1.", param_hint="--threshold")
    if (desired, threshold) != (None, None):
        declared = (declared or NO_PROFILE).deciding(desired, threshold)
    recipe = Recipe(
        flow=flow,
        epochs=epochs,
        seed=seed,
        split_seed=split_seed,
        balanced=balanced,
        twins=twins,
        immutable=split_names(immutable),
        profile=declared,
    )
    train_and_publish(source, options, name, store, recipe, device, discard=discard)


def train_and_publish(
    source: str,
    options: "SourceOptions",
    name: str,
    root: Path,
    recipe: "Recipe",
    device: str,
    *,
    discard: bool = False,
) -> None:
    from counterflow.graphs.guidance import check_profile
    from counterflow.store import Store
    from counterflow.store.ledger import removed_among
    from counterflow.support.devices import resolve_device
    from training.guidance.remarks import protection, remarks
    from training.pipeline import train
    from training.sources import load_source
    from training.successors import check_replaceable

    store, resolved = Store(root), resolve_device(device)
    store.prepare(name)
    loaded = load_source(source, options)
    graph = loaded.graph
    print_warnings(loaded.warnings)
    if held := removed_among(graph.ids, store.ledger(name).removed_from(sys.maxsize)):
        graph = _without_removed(graph, held, name)
    if not discard:
        check_replaceable(store, name, graph.ids, recipe.profile, recipe.immutable)
    if recipe.profile is not None:
        check_profile(recipe.profile, graph.features, graph.classes)
    print_warnings(remarks(graph, recipe.profile))
    if protected := protection(graph, recipe.profile):
        say(protected)
    console().print(
        f"Training on {'synthetic data: ' if graph.synthetic else ''}{graph.num_nodes:,} nodes, "
        f"{graph.edges.shape[1]:,} edges, {len(graph.features):,} features, "
        f"{len(graph.classes)} classes ({resolved})."
    )
    with progress_bars() as progress:
        contents = train(graph, recipe, device=resolved, progress=progress)
    if not discard:  # A submission may have come in during the training.
        check_replaceable(store, name, graph.ids, recipe.profile, recipe.immutable)
    console().print(f"Published {store.publish(name, contents)}.")
    print_quality(contents.metrics)


def _without_removed(graph: "Graph", nodes: list[int], name: str) -> "Graph":
    """Leave out the nodes that were removed from `name`, so that an old export brings none of them back."""
    from counterflow.graphs.changes import without_nodes

    print_warnings(
        [
            f"Left out {len(nodes):,} of the nodes, such as {quote(graph.ids[nodes[0]])}: their ids were "
            f"removed from {quote(name)}. If they are other nodes, train under another name."
        ]
    )
    return without_nodes(graph, nodes)[0]
