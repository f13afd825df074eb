"""The argument and options that say what to read, shared by `train` and `inspect`."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from counterflow.render.terminal import console, printable

if TYPE_CHECKING:
    from training.sources import SourceOptions

SourceArgument = Annotated[
    str,
    typer.Argument(
        help="A folder, a node table, a graph file, or one of "
        "papers, synthetic, loans, cora, citeseer, pubmed and cora-ml."
    ),
]


def _option(help: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Reading the source")


def _from_flags(
    *,
    edges: Annotated[Path | None, _option("The links: a table, a matrix or a graph file.", "FILE")] = None,
    features: Annotated[
        Path | None, _option("Features as .mtx, .npy, .npz, .json or a table.", "FILE")
    ] = None,
    labels: Annotated[Path | None, _option("The classes, if the node table lacks them.", "FILE")] = None,
    id: Annotated[str | None, _option("The column of node ids.")] = None,
    label: Annotated[str | None, _option("The column of classes.")] = None,
    unlabelled: Annotated[list[str] | None, _option("Labels that mean none, such as NA.", "VALUE,…")] = None,
    text: Annotated[list[str] | None, _option("Free text, made into words.", "COLUMN,…")] = None,
    categorical: Annotated[list[str] | None, _option("Read as categories.", "COLUMN,…")] = None,
    ignore: Annotated[list[str] | None, _option("Not to be used as features.", "COLUMN,…")] = None,
    vector: Annotated[list[str] | None, _option("Cells that list a vector.", "COLUMN,…")] = None,
    indices: Annotated[list[str] | None, _option("Cells that list features by number.", "COLUMN,…")] = None,
    links: Annotated[list[str] | None, _option("Cells that list linked nodes' ids.", "COLUMN,…")] = None,
    edge_source: Annotated[str | None, _option("The edge table's column of first ends.")] = None,
    edge_target: Annotated[str | None, _option("Its column of second ends, or rest for all others.")] = None,
    encoding: Annotated[str, _option("Of the text files, such as cp1252 or utf-16.", "NAME")] = "utf-8",
    delimiter: Annotated[str | None, _option("Between cells: a character, tab or space.", "MARK")] = None,
    decimal: Annotated[str | None, _option("The decimal mark, where 1,234 is ambiguous.", ".|,")] = None,
    stop_words: Annotated[Path | None, _option("In place of the English stop words.", "FILE")] = None,
) -> "SourceOptions":
    from training.sources import SourceOptions

    return SourceOptions(
        edges=edges,
        features=features,
        labels=labels,
        id=id,
        label=label,
        unlabelled=split_names(unlabelled),
        text=split_names(text),
        categorical=split_names(categorical),
        ignore=split_names(ignore),
        vector=split_names(vector),
        indices=split_names(indices),
        links=split_names(links),
        edge_source=edge_source,
        edge_target=edge_target,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        stop_words=None if stop_words is None else _read_words(stop_words, encoding),
    )


def _read_words(path: Path, encoding: str) -> tuple[str, ...]:
    """Separated by blanks, line ends or commas. An empty file names none."""
    from training.sources.files import open_text

    if path.is_file() and not path.stat().st_size:
        return ()
    with open_text(path, encoding) as stream:
        return tuple(stream.read().replace(",", " ").split())


def split_names(lists: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for names in lists or () for name in names.split(",") if name.strip())


def with_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's `options: SourceOptions` parameter to Typer as one flag for each field."""
    flags = inspect.signature(_from_flags).parameters
    own = [
        parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        options = _from_flags(**{name: values.pop(name) for name in flags})
        command(**values, options=options)

    parameters = [*own, *flags.values()]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def print_warnings(warnings: Iterable[str]) -> None:
    """On standard error, so that they never mix with JSON."""
    for warning in warnings:
        console(stderr=True).print(f"Warning: {printable(warning)}", style="yellow", soft_wrap=True)
