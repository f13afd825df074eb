"""Reports as tables: the parts of a Parquet file or a CSV, and joining those."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from counterflow.analyses.resuming import Part
from counterflow.answers import LinkEdit
from counterflow.engine.engine import Engine
from counterflow.engine.request import Request
from counterflow.engine.tables import Tabulator
from counterflow.graphs.graph import UNLABELLED
from counterflow.support.display import number

_ROW_GROUP = 32_768
_SHEET_COLUMNS = (
    *("node_id", "graph_id", "source", "source_title", "target", "target_title", "title", "label"),
    *("predicted_class", "target_class", "status", "valid"),
    *("probability_before", "probability_after", "value_before", "value_after", "rank_before", "rank_after"),
    *("changed", "effort", "survival", "plausibility"),
    *("changes", "warnings", "model", "classifier", "method", "synthetic"),
)
"""A sheet has those of these that the model's table has."""
_ATTEMPT_COLUMNS = (
    "probability_after",
    "value_after",
    "rank_after",
    "changed",
    "effort",
    "survival",
    "plausibility",
)
_LINK_WORDS = {"add": "not linked → linked", "remove": "linked → not linked"}
# What a spreadsheet would run. A number such as the class -1 is no formula.
_FORMULA = re.compile(r"[\t\r\n]|\s*(?!-\d+(\.\d+)?\Z)[=+\-@＝＋－＠]")
_ABOUT = ("model", "classifier", "method")


def table_part(engine: Engine, request: Request, subjects: np.ndarray, batch: pa.RecordBatch) -> Part:
    """Make a part of a Parquet file, as a compressed Arrow stream."""
    batch, sink = _widened(engine, request, subjects, batch), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_batch(batch)
    return Part(Counter(_values(batch["status"])), sink.getvalue().to_pybytes())


def write_table(engine: Engine, request: Request, path: Path, bodies: Iterable[bytes]) -> None:
    """Join parts in row groups of one size, so that the file is the same wherever the parts ended."""
    schema, held, rows = _schema(engine, Tabulator(engine, request).schema), list[pa.RecordBatch](), 0
    with pq.ParquetWriter(path, schema) as writer:
        for body in bodies:
            held.append(pa.ipc.open_stream(body).read_next_batch())
            rows += len(held[-1])
            while rows >= _ROW_GROUP:
                table, rows = pa.Table.from_batches(held), rows - _ROW_GROUP
                writer.write_table(table.slice(0, _ROW_GROUP).combine_chunks())
                held = table.slice(_ROW_GROUP).to_batches()
        if rows:
            writer.write_table(pa.Table.from_batches(held).combine_chunks())


def sheet_part(engine: Engine, request: Request, subjects: np.ndarray, batch: pa.RecordBatch) -> Part:
    """Make a part of a CSV: its rows, in UTF-8."""
    batch = _widened(engine, request, subjects, batch)
    columns = _columns(batch, names := _sheet_names(batch.schema))
    rows = zip(*(map(_cell, columns[name]) for name in names), strict=True)
    return Part(Counter(columns["status"]), _as_csv(rows).encode())


def write_sheet(engine: Engine, request: Request, path: Path, bodies: Iterable[bytes]) -> None:
    names = _sheet_names(_schema(engine, Tabulator(engine, request).schema))
    with path.open("wb") as file:
        # Excel takes a file for UTF-8 only if it begins with the mark.
        file.write(_as_csv([names]).encode("utf-8-sig"))
        file.writelines(bodies)


def _schema(engine: Engine, answers: pa.Schema) -> pa.Schema:
    """Extend the bulk call's schema by the columns that let each row stand alone."""
    texts = *["title"] * (engine.parts.subject == "node"), "label", *_ABOUT
    added = dict.fromkeys(texts, pa.string()) | {"synthetic": pa.bool_()}
    return pa.schema([*answers, *pa.schema(added)], answers.metadata)


def _widened(engine: Engine, request: Request, subjects: np.ndarray, batch: pa.RecordBatch) -> pa.RecordBatch:
    parts, graph, count = engine.parts, engine.parts.graph, len(batch)
    if parts.task.kind == "classes" and parts.subject != "pair":
        known = (parts.graphs or graph).labels[subjects]
        labels = pa.array(graph.classes, pa.string()).take(pa.array(known, mask=known == UNLABELLED))
    else:
        labels = pa.repeat(pa.scalar(parts.task.label(request.goal.readout), pa.string()), count)
    titles = [list(map(graph.title_of, subjects.tolist()))] if parts.subject == "node" else []
    about = *(batch.schema.metadata[name.encode()].decode() for name in _ABOUT), graph.synthetic
    columns = *(pa.array(each, pa.string()) for each in titles), labels, *(pa.repeat(v, count) for v in about)
    return pa.record_batch([*batch.columns, *columns], _schema(engine, batch.schema))


def _sheet_names(schema: pa.Schema) -> list[str]:
    return [name for name in _SHEET_COLUMNS if name in schema.names]


def _as_csv(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := StringIO(newline="")).writerows(rows)
    return text.getvalue()


def _columns(batch: pa.RecordBatch, names: list[str]) -> dict[str, list[Any]]:
    """Convert a batch to a spreadsheet's columns. An attempt that is not valid is left out."""
    valid, changes = batch["valid"].to_numpy(zero_copy_only=False), batch["changes"].flatten()
    columns = {name: _values(batch[name]) for name in names if name not in ("changes", "warnings")}
    before, after = (
        [
            name if name is not None else "not given" if value is None else number(value)
            for value, name in zip(
                _values(changes.field(when)), _values(changes.field(f"category_{when}")), strict=True
            )
        ]
        for when in ("before", "after")
    )
    features = (
        feature if node is None else f"{feature} of node {node}"
        for feature, node in zip(
            _values(changes.field("feature")), _values(changes.field("node_id")), strict=True
        )
    )
    worded = _split(batch["changes"], list(map("{}: {} → {}".format, features, before, after)))
    for row, edits in enumerate(
        batch["link_changes"].to_pylist() if "link_changes" in batch.schema.names else ()
    ):
        worded[row] += (_worded_link(edit, titled="source" in names) for edit in edits)
        columns["changed"][row] += len(edits)
    columns["changes"] = list(map("; ".join, worded))
    columns["warnings"] = list(
        map(" ".join, _split(batch["warnings"], _values(batch["warnings"].flatten().field("detail"))))
    )
    for row in np.flatnonzero(~valid).tolist():
        columns["changes"][row] = ""
        for name in columns.keys() & _ATTEMPT_COLUMNS:
            columns[name][row] = None
    return columns


def _worded_link(fields: dict[str, Any], titled: bool) -> str:
    """Write a table's link edit, as in "A → B (rates): not linked → linked, rating 3"."""
    attributes = {key: dict(fields[key] or ()) for key in ("attributes", "attributes_before")}
    edit = LinkEdit.model_construct(None, **fields | attributes)
    return f"{edit._name(titled)}: {', '.join(filter(None, (_LINK_WORDS.get(edit.action), edit._details())))}"


def _values(column: pa.Array) -> list[Any]:
    return (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).to_pylist()


def _split(lists: pa.ListArray, items: list[Any]) -> list[list[Any]]:
    offsets = lists.offsets.to_numpy()
    return [items[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return round(value, 6) if isinstance(value, float) else value
