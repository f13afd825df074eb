"""`counterflow models`: list, show, promote and verify the bundles of a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from counterflow.errors import StoreError
from counterflow.support.terminal import DEFAULT_STORE, JsonOption, StoreOption, console, printable
from training.commands.quality import print_quality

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
    for ref in _refs(bundles, reference):
        use = "promoted" if bundles.promoted(ref.name) else "newest"
        try:
            manifest = bundles.manifest(ref)
            source = printable(manifest.source) + (" (synthetic)" if manifest.synthetic else "")
            facts = [manifest.kind, source, f"{manifest.created:%Y-%m-%d %H:%M}"]
        except StoreError as error:
            facts = [error.code.replace("_", " ")]
        table.add_row(str(ref), use if bundles.resolve(ref.name) == ref else "", *facts)
    console().print(
        table if table.rows else f"{store} holds no models. Publish one with 'counterflow train'."
    )


@app.command()
def show(reference: RefArgument, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False) -> None:
    """Show how a bundle was made, and how well it does."""
    bundles = _open_store(store)
    ref = bundles.resolve(reference)
    manifest = bundles.manifest(ref)
    if as_json:
        typer.echo(manifest.model_dump_json(indent=2))
        return
    facts = {
        "Model": f"{ref} ({manifest.kind}, format {manifest.format_version})",
        "Source": manifest.source + (" (synthetic)" if manifest.synthetic else ""),
        "Published": f"{manifest.created:%Y-%m-%d %H:%M} UTC",
        "Recipe": _pairs(manifest.recipe),
        "Libraries": _pairs(manifest.libraries),
    }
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
def verify(reference: RefsArgument = None, store: StoreOption = DEFAULT_STORE) -> None:
    """Check every file against its checksum."""
    bundles = _open_store(store)
    refs, failed = _refs(bundles, reference), 0
    for ref in refs:
        try:
            console().print(f"{bundles.open(ref).ref} is intact.")
        except StoreError as error:
            console().print(str(error), soft_wrap=True)
            failed += 1
    if failed or not refs:
        raise StoreError(f"{failed} of {len(refs)} bundles failed." if refs else f"{store} holds no models.")


def _open_store(root: Path) -> "Store":
    from counterflow.store import Store

    return Store(root)


def _refs(store: "Store", reference: str | None) -> list["Ref"]:
    """The one version named, every version of a bare name, or the whole store."""
    from counterflow.store import Ref

    if reference and "@" in reference:
        return [store.resolve(reference)]
    names = [store.resolve(reference).name] if reference else store.names()
    return [Ref(name, version) for name in names for version in store.versions(name)]


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in values.items() if value != [])
