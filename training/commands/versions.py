"""`counterflow retrain` and `counterflow models revise`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from counterflow.render.terminal import console, progress_bars
from counterflow.support.options import DEFAULT_STORE, DeviceOption, StoreOption
from training.commands.models import RefArgument
from training.commands.printing import print_quality

if TYPE_CHECKING:
    from counterflow.profile import Profile
    from counterflow.store import Ref, Store

ProfileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Replaces the whole stored profile, with its decision.")
]
DiscardOption = Annotated[
    bool,
    typer.Option("--discard", help="Publish even if this drops something that the current version holds."),
]


def revise(
    reference: RefArgument,
    profile: ProfileOption = None,
    discard: DiscardOption = False,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
) -> None:
    """Publish the next version: the same weights, with a fresh survival estimate and any new profile."""
    from counterflow.store import Store
    from training.versions import revise

    bundles, declared = Store(store), _read(profile)
    parent = bundles.resolve(reference)
    with progress_bars() as progress:
        ref = revise(bundles, reference, profile=declared, discard=discard, device=device, progress=progress)
    _announce(bundles, parent, ref, f"with the weights of {parent}")


def retrain(
    reference: RefArgument,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32 - 1, help="Default: the stored one.")] = None,
    profile: ProfileOption = None,
    discard: DiscardOption = False,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
) -> None:
    """Publish the next version: trained again by its recipe, on its own graph with all extensions."""
    from counterflow.store import Store
    from training.versions import retrain

    bundles, declared = Store(store), _read(profile)
    parent = bundles.resolve(reference)
    with progress_bars() as progress:
        ref = retrain(
            bundles, reference, seed=seed, profile=declared, discard=discard, device=device, progress=progress
        )
    _announce(bundles, parent, ref, f"trained on the graph of {parent}")
    print_quality(bundles.manifest(ref).metrics)


def _read(profile: Path | None) -> "Profile | None":
    from counterflow.profile import Profile

    return None if profile is None else Profile.read(profile)


def _announce(store: "Store", parent: "Ref", ref: "Ref", how: str) -> None:
    console().print(f"Published {ref}, {how}{' (synthetic data)' * store.manifest(ref).synthetic}.")
    if (promoted := store.promoted(ref.name)) is not None:
        console().print(f"{ref.name} still means the promoted {ref.name}@{promoted}.")
