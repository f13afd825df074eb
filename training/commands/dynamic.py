"""`counterflow dynamic …`: GRACIE, for classifiers of whole graphs that change over time."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.table import Table

from counterflow.render.terminal import console, printable
from counterflow.support.options import DEFAULT_STORE, DeviceOption, JsonOption, StoreOption
from training.commands.printing import say
from training.commands.source_options import split_names

if TYPE_CHECKING:
    from training.dynamic import Update

app = typer.Typer(help="Explain classifiers of whole graphs that change over time.", no_args_is_help=True)

Source = Annotated[
    str, typer.Argument(help="Graphs as .jsonl, a table of timestamped edges, or tree-cycles (synthetic).")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
_LAPSED_SHOWN = 10


def _edges(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Edge lists", **settings)


def _generator(help: str, **settings: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="tree-cycles", **settings)


_ENCODING = typer.Option(help="Of the file, such as cp1252 or utf-16.", metavar="NAME")
Columns = Annotated[str, _edges("By name or position.", metavar="SOURCE,TARGET,WEIGHT,TIME")]
Decimal = Annotated[str | None, _edges("The decimal mark, if 1,234 is ambiguous.", metavar=".|,")]
_report = partial(say, stderr=True)


@app.command()
def train(
    name: Annotated[str, typer.Option(help="The model's name in the store.")],
    source: Source = "tree-cycles",
    oracle: Annotated[
        str | None,
        typer.Option(
            help="cycle, mean-weight, total-weight, negative-majority, negative-log, or gcn to learn the "
            "first snapshot's labels. Default: cycle for tree-cycles, else gcn.",
            metavar="RULE",
        ),
    ] = None,
    since: Annotated[str | None, typer.Option(help="The first snapshot to use.", metavar="SNAPSHOT")] = None,
    until: Annotated[str | None, typer.Option(help="The last snapshot to use.", metavar="SNAPSHOT")] = None,
    mode: Annotated[
        Literal["improved", "faithful"], typer.Option(help="faithful is as published.")
    ] = "improved",
    steps: Annotated[int, typer.Option(min=1, help="Training steps on the first snapshot.")] = 300,
    seed: Seed = 0,
    encoding: Annotated[str, _ENCODING] = "utf-8",
    columns: Columns = "",
    period: Annotated[Literal["year", "month", "week"], _edges("The length of a snapshot.")] = "year",
    egos: Annotated[float, _edges("The share of nodes that get an ego graph, earliest first.")] = 1.0,
    merge: Annotated[Literal["last", "sum"], _edges("The weight of a pair that recurs.")] = "last",
    decimal: Decimal = None,
    snapshots: Annotated[int, _generator("How many snapshots.", min=1, max=100)] = 4,
    graphs: Annotated[int, _generator("Graphs in each.", min=10, max=10_000)] = 500,
    drift: Annotated[float, _generator("Growth of size and weights per snapshot, such as 0.15.")] = 0.0,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
) -> None:
    """Learn the first snapshot from the oracle and the later ones without it, and publish the model."""
    from counterflow.store import Store
    from training import dynamic

    reading = dynamic.Reading(
        encoding=encoding,
        decimal=decimal,
        columns=split_names([columns]),
        period=period,
        egos=egos,
        merge=merge,
        snapshots=snapshots,
        graphs=graphs,
        drift=drift,
    )
    ref = dynamic.train(
        source,
        name,
        Store(store),
        oracle=oracle,
        since=since,
        until=until,
        reading=reading,
        recipe=dynamic.Recipe(mode=mode, steps=steps, seed=seed),
        device=device,
        say=_report,
    )
    manifest = Store(store).manifest(ref)
    say(f"Published {ref}{' (synthetic data)' if manifest.synthetic else ''}.")
    _print_quality(manifest.metrics, "The model agrees with the oracle")
    if "oracle" in manifest.metrics:
        _print_quality(manifest.metrics["oracle"], "The GCN oracle agrees with the data's labels")
    if caveat := manifest.metrics["caveat"]:
        _report(f"Warning: {caveat}")


@app.command()
def update(
    name: Annotated[str, typer.Option(help="NAME for its newest version, or NAME@VERSION.")],
    source: Source = "tree-cycles",
    encoding: Annotated[str | None, _ENCODING] = None,
    columns: Columns = "",
    decimal: Decimal = None,
    store: StoreOption = DEFAULT_STORE,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Learn the source's next snapshot without the oracle, and publish the next version.

    The file is read with the options that the model was trained with, but for those given here.
    """
    from counterflow.store import Store
    from training import dynamic

    result = dynamic.update(
        source,
        name,
        Store(store),
        encoding=encoding,
        decimal=decimal,
        columns=split_names([columns]),
        device=device,
        say=_report,
    )
    if as_json:
        print(json.dumps(asdict(result), indent=2))
    else:
        _print_update(result, store)


@app.command()
def reproduce(
    data: Annotated[
        Path | None, typer.Option(help="The folder of the five data sets. Default: generated tree-cycles.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the tables and plots.")] = Path("reproduction"),
    quick: Annotated[
        bool, typer.Option("--quick", help="A few seconds' run, to check that it works.")
    ] = False,
    seed: Seed = 0,
    seeds: Annotated[int, typer.Option(min=1, help="How many to run, from --seed on, for intervals.")] = 1,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Set each mode beside simple baselines and the published validity, on held-out graphs."""
    from counterflow.support.devices import resolve_device
    from training.dynamic.reproduction import report, studies
    from training.reproduction.runs import open_runs

    resolved = resolve_device(device)
    studies.check_data(data)
    with open_runs(out, f"dynamic-{'quick' if quick else 'full'}", _report) as runs:
        results = studies.run(data, runs, quick, range(seed, seed + seeds), resolved)
        tables, path = report.markdown(results), out / "dynamic-results.md"
        path.write_text(tables, encoding="utf-8")
        plots = report.plot(results, out)
    print(json.dumps(asdict(results), indent=2) if as_json else tables)
    _report(f"Written: {', '.join(map(str, [path, *plots]))}")


def _print_quality(quality: dict[str, Any], claim: str) -> None:
    if quality["held_out"]:
        say(
            f"{claim} on {quality['accuracy']:.0%} of {quality['held_out']:,} held-out graphs of the first "
            f"snapshot (the larger class: {quality['majority_baseline']:.0%})."
        )


def _print_update(result: "Update", store: Path) -> None:
    drift = result.drift
    say(
        f"Published {result.model}: snapshot {drift.snapshot}, updated on {drift.used:,} of "
        f"{drift.graphs:,} graphs.",
        f"Drift: {drift.unfamiliar:.0%} of them were unfamiliar to {result.parent} (about 5% without "
        f"drift), and the update changed the class of {drift.reclassified:.0%}.",
        f"Predicted {result.classes[1]!r}: {drift.second_class:.0%}, after {drift.second_class_before:.0%} "
        "in the snapshot before.",
        f"Of {result.answers_checked:,} answers that {result.parent} gave for that snapshot, "
        f"{len(result.lapsed):,} no longer hold.",
    )
    if result.lapsed:
        table = Table("Graph", "Its counterfactual", "What changed", box=None, pad_edge=False)
        for answer in result.lapsed[:_LAPSED_SHOWN]:
            table.add_row(printable(answer.graph_id), printable(answer.based_on), f"the {answer.cause}")
        console().print(table)
    if len(result.lapsed) > _LAPSED_SHOWN:
        say(f"All are listed in {store.joinpath(*result.model.split('@'), 'lapsed.json')}.")
