"""`counterflow models`: list, show, promote, retire, prune and verify the bundles of a store."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from counterflow.errors import StoreError, UnknownModelError
from counterflow.render.terminal import console, print_result, printable
from counterflow.support.options import DEFAULT_STORE, JsonOption, StoreOption
from training.commands.printing import print_quality, say

if TYPE_CHECKING:
    from counterflow.store import Ref, Store

app = typer.Typer(help="Manage the store of bundles.", no_args_is_help=True)

RefArgument = Annotated[str, typer.Argument(metavar="REF", help="NAME or NAME@VERSION.")]
RefsArgument = Annotated[
    str | None, typer.Argument(metavar="[REF]", help="NAME or NAME@VERSION. Default: all.")
]


@app.command("list")
def list_models(reference: RefsArgument = None, store: StoreOption = DEFAULT_STORE) -> None:
    """List every version, and mark the one that its bare name means."""
    bundles = _open_store(store)
    table = Table(box=None)
    for heading in ("Model", "In use", "Kind", "Source", "Published (UTC)"):
        table.add_column(heading, overflow="fold")
    refs, uses, faults = _survey(bundles, reference)
    for ref in refs:
        try:
            manifest = bundles.manifest(ref)
            source = printable(manifest.source) + (" (synthetic)" if manifest.synthetic else "")
            facts = [manifest.subject, source, f"{manifest.created:%Y-%m-%d %H:%M}"]
        except (StoreError, UnknownModelError) as error:
            facts = [error.code.replace("_", " ")]
        table.add_row(str(ref), uses.get(ref, ""), *facts)
    console().print(
        table if refs or faults else f"{store} holds no models. Publish one with 'counterflow train'."
    )
    say(*faults, style="yellow")


@app.command()
def show(reference: RefArgument, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """Show how a bundle was made, and how well it does."""
    bundles = _open_store(store)
    ref = bundles.resolve(reference)
    manifest = bundles.manifest(ref)
    if as_json:
        print_result(manifest, as_json)
        return
    facts = {
        "Model": f"{ref} ({manifest.subject}, format {manifest.format_version})",
        "Source": manifest.source + (" (synthetic)" if manifest.synthetic else ""),
        "Published": f"{manifest.created:%Y-%m-%d %H:%M} UTC",
        "Recipe": _pairs(manifest.recipe),
        "Libraries": _pairs(manifest.libraries),
    }
    facts |= {f"Extension {place}": str(step) for place, step in enumerate(manifest.lineage, 1)}
    if manifest.kind != "node":
        facts["Metrics"] = _pairs(manifest.metrics)
    table = Table(box=None, show_header=False)
    for heading, fact in facts.items():
        table.add_row(heading, printable(fact))
    console().print(table)
    if manifest.kind == "node":
        print_quality(manifest.metrics)


@app.command()
def promote(reference: RefArgument, store: StoreOption = DEFAULT_STORE) -> None:
    """Make the bare name mean this version, until another is promoted."""
    ref = _open_store(store).promote(reference)
    console().print(f"{ref.name} now means {ref}.")


@app.command()
def retire(
    reference: Annotated[str, typer.Argument(metavar="REF", help="NAME@VERSION.")],
    store: StoreOption = DEFAULT_STORE,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even if data would be lost.")] = False,
) -> None:
    """Delete one version, unless it is promoted. Servers follow, and its number is never used again."""
    bundles = _open_store(store)
    ref = bundles.resolve(reference)
    versions, question = bundles.versions(ref.name), None
    if versions == [ref.version]:
        question = f"{ref} is the last version of {ref.name}."
    elif versions[-1] == ref.version:
        with suppress(StoreError):
            question = (
                f"No other version has the latest submissions to {ref.name}."
                * bundles.manifest(ref).submitted
            )
    if question and not yes and str(ref) == reference and bundles.promoted(ref.name) != ref.version:
        typer.confirm(f"{question} Delete {ref}? (--yes does not ask.)", abort=True)
    console().print(f"Retired {bundles.retire(reference)}.")


@app.command()
def prune(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model, without a version.")],
    keep: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the newest versions stay.")],
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Retire a name's older versions, but never the promoted one."""
    console().print(f"Retired {', '.join(map(str, _open_store(store).prune(name, keep))) or 'nothing'}.")


@app.command()
def verify(reference: RefsArgument = None, store: StoreOption = DEFAULT_STORE) -> None:
    """Check every file against its checksum, and every promotion."""
    bundles = _open_store(store)
    (refs, _, faults), failed = _survey(bundles, reference), 0
    for ref in refs:
        try:
            console().print(f"{bundles.verify(ref)} is intact.")
        except (StoreError, UnknownModelError) as error:
            say(str(error))
            failed += 1
    if failed:
        faults.append(f"{failed} of {len(refs)} bundles failed.")
    if faults or not refs:
        raise StoreError(" ".join(faults) or f"{store} holds no models.")


def _open_store(root: Path) -> "Store":
    from counterflow.store import Store

    return Store(root)


def _survey(store: "Store", reference: str | None) -> tuple[list["Ref"], dict["Ref", str], list[str]]:
    """List the versions that `reference` covers, which of them bare names mean and why, and any faults."""
    from counterflow.store import Ref
    from counterflow.store.refs import parse_reference

    names, named = store.names(), None
    if reference:
        name, named = parse_reference(reference)
        if named or name not in names:
            store.resolve(reference)
        names = [name]
    refs, uses, faults = [], {}, []
    for name in names:
        try:
            refs += [Ref(name, version) for version in store.versions(name) if named in (None, version)]
            uses[store.resolve(name)] = "promoted" if store.promoted(name) else "newest"
        except (StoreError, UnknownModelError) as error:
            if not named:
                faults.append(str(error))
    return refs, uses, faults


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in values.items() if value != [])
