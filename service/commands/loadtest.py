"""`counterflow loadtest`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

import typer

from counterflow.errors import quote
from counterflow.render.terminal import print_result, printable
from counterflow.support.options import JsonOption

MAX_SECONDS = 600
MAX_CONNECTIONS = 10_000
MAX_RATE = 50_000


def loadtest(
    url: Annotated[str, typer.Argument(help="A server of yours, such as http://127.0.0.1:8000.")],
    model: Annotated[str | None, typer.Option(help="Default: the server's default model.")] = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="One of the model's methods, or classify. Default: the model's."),
    ] = None,
    concurrency: Annotated[
        str | None,
        typer.Option(metavar="N,…", help="Closed loops. Default: 1,4,16,64, unless --rate is given."),
    ] = None,
    rate: Annotated[str | None, typer.Option(metavar="R,…", help="Open loops, in requests a second.")] = None,
    duration: Annotated[float, typer.Option(help=f"Seconds for each loop, up to {MAX_SECONDS}.")] = 5,
    fields: Annotated[
        str, typer.Option(metavar="JSON", help="Added to every request, such as '{\"w\": 1}'.")
    ] = "{}",
    drafts: Annotated[
        bool, typer.Option("--drafts", help="Send stored nodes' contents as new nodes.")
    ] = False,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for a loop's last replies.")] = 35,
    max_connections: Annotated[
        int, typer.Option(min=1, max=MAX_CONNECTIONS, help="The most that an open loop uses.")
    ] = 1_000,
    seed: Annotated[int, typer.Option(help="Chooses the nodes and their targets.")] = 0,
    out: Annotated[Path, typer.Option(help="The folder for report.json and latency.png.")] = Path("loadtest"),
    json: JsonOption = False,
) -> None:
    """Measure a running server's latency and throughput. A key is read from COUNTERFLOW_API_KEY."""
    from service.loadtest.run import Plan, run

    plan = Plan(
        url,
        concurrency=_numbers(
            "--concurrency", concurrency or ("" if rate else "1,4,16,64"), int, MAX_CONNECTIONS
        ),
        rates=_numbers("--rate", rate or "", float, MAX_RATE),
        model=model,
        method=method,
        fields=_object("--fields", fields),
        seconds=_numbers("--duration", str(duration), float, MAX_SECONDS)[0],
        timeout=_numbers("--timeout", str(timeout), float, MAX_SECONDS)[0],
        max_connections=max_connections,
        seed=seed,
        drafts=drafts,
    )
    with _writing(out):  # Found out now, and not after the test.
        TemporaryFile(dir=next(path for path in (out, *out.absolute().parents) if path.exists())).close()
    report = run(plan, lambda stage: typer.echo(stage, err=True))
    print_result(report, json)

    from service.loadtest.plot import plot

    with _writing(out):
        out.mkdir(parents=True, exist_ok=True)
        (out / "report.json").write_text(report.model_dump_json(indent=2), encoding="utf-8")
        plot(report, out / "latency.png")
    typer.echo(printable(f"Wrote {out / 'report.json'} and {out / 'latency.png'}"), err=True)
    if not any(stage.answers for stage in report.stages):
        raise typer.Exit(1)


def _numbers(option: str, text: str, kind: type, most: int) -> list[Any]:
    try:
        numbers = [kind(part) for part in text.split(",")] if text else []
        if all(0 < number <= most for number in numbers):
            return numbers
    except ValueError:
        pass
    wanted = "whole numbers" if kind is int else "numbers"
    raise typer.BadParameter(
        f"it takes {wanted} above 0 and up to {most}, not {quote(text)}.", param_hint=option
    )


def _object(option: str, text: str) -> dict[str, Any]:
    from pydantic import TypeAdapter

    try:
        return TypeAdapter(dict[str, Any]).validate_json(text)
    except ValueError:
        raise typer.BadParameter(
            f"it takes a JSON object, such as '{{\"w\": 1}}', not {quote(text)}.", param_hint=option
        ) from None


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise typer.BadParameter(
            f"cannot write to {quote(str(out))}: {error.strerror}. Choose another folder.", param_hint="--out"
        ) from error
