"""The argument and options that say what to read, shared by `train` and `inspect`."""

import functools
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

SourceArgument = Annotated[
    str,
    typer.Argument(
        help="A folder, a node table, a graph file, or one of "
        "papers, synthetic, loans, cora, citeseer, pubmed and cora-ml."
    ),
]


def _flag(name: str, kind: object, metavar: str, help: str, default: str | None = None) -> Parameter:
    option = typer.Option(help=help, metavar=metavar, rich_help_panel="Reading the source")
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])


_FLAGS = (
    _flag("edges", Path, "FILE", "The links: a table, a matrix or a graph file."),
    _flag("features", Path, "FILE", "Features as .mtx, .npy, .npz, .json or a table."),
    _flag("labels", Path, "FILE", "The classes, if the node table lacks them."),
    _flag("id", str, "COLUMN", "The column of node ids."),
    _flag("label", str, "COLUMN", "The column of classes."),
    _flag("unlabelled", list[str], "VALUE,…", "Labels that mean none, such as NA."),
    _flag("text", list[str], "COLUMN,…", "Free text, made into words."),
    _flag("categorical", list[str], "COLUMN,…", "Read as categories."),
    _flag("numeric", list[str], "COLUMN,…", "Read as numbers, though they look like dates or ids."),
    _flag("zero_if_empty", list[str], "COLUMN,…", "An empty cell means 0, no or none, and is not missing."),
    _flag("ignore", list[str], "COLUMN,…", "Not to be used as features."),
    _flag("vector", list[str], "COLUMN,…", "Cells that list a vector."),
    _flag("indices", list[str], "COLUMN,…", "Cells that list features by number."),
    _flag("links", list[str], "COLUMN,…", "Cells that list linked nodes' ids."),
    _flag("edge_source", str, "COLUMN", "The edge table's column of first ends."),
    _flag("edge_target", str, "COLUMN", "Its column of second ends, or rest for all others."),
    _flag("encoding", str, "NAME", "Of the text files, such as cp1252 or utf-16.", "utf-8"),
    _flag("delimiter", str, "MARK", "Between cells: a character, tab or space."),
    _flag("decimal", str, ".|,", "The decimal mark, where 1,234 is ambiguous."),
    _flag("stop_words", Path, "FILE", "In place of the English stop words."),
)


def _read_words(path: Path, encoding: str) -> tuple[str, ...]:
    """Read words that are separated by blanks, line ends or commas. An empty file names none."""
    from counterflow.support.tables.files import open_text

    if path.is_file() and not path.stat().st_size:
        return ()
    with open_text(path, encoding) as stream:
        return tuple(stream.read().replace(",", " ").split())


def split_names(lists: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for names in lists or () for name in names.split(",") if name.strip())


def with_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's `options: SourceOptions` parameter to Typer as one flag for each field."""
    own = [parameter for name, parameter in signature(command).parameters.items() if name != "options"]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        from training.sources import SourceOptions

        given = {flag.name: value for flag in _FLAGS if (value := values.pop(flag.name)) is not None}
        given |= {name: split_names(value) for name, value in given.items() if isinstance(value, list)}
        if "stop_words" in given:
            given["stop_words"] = _read_words(given["stop_words"], given["encoding"])
        command(**values, options=SourceOptions(**given))

    parameters = [*own, *_FLAGS]
    vars(run)["__signature__"] = Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
