"""Reports: one answer for each chosen node, written to a file a part at a time."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from counterflow.answers import Classification, Explanation
from counterflow.engine.bulk import BulkExplainer
from counterflow.engine.engine import Answer, Engine
from counterflow.errors import ContradictoryConstraintsError, CounterflowError
from counterflow.graphs.graph import UNLABELLED
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.render.files import extension_of, replacing, write_page
from counterflow.render.letters import Letters
from counterflow.render.terminal import Progress
from counterflow.support.display import number

_AT_A_TIME = 1_024
_ROW_GROUP = 32_768
_SHEET_COLUMNS = (
    *("node_id", "title", "label", "predicted_class", "target_class", "status", "valid"),
    *("probability_before", "probability_after", "changed", "effort", "survival", "plausibility"),
    *("changes", "warnings", "model", "classifier", "method", "synthetic"),
)
_LINK_WORDS = {"add": "not linked → linked", "remove": "linked → not linked"}
_LINE_ENDS = re.compile("[\x85\u2028\u2029]")
# What a spreadsheet would run. A number such as the class -1 is no formula.
_FORMULA = re.compile(r"[\t\r\n]|\s*(?!-\d+(\.\d+)?\Z)[=+\-@＝＋－＠]")


class Report:
    """The answers for the nodes that are `predicted` and labelled so. `options` are a query's.

    Attributes:
        statuses: How many of the answers written so far have each status.
    """

    def __init__(
        self,
        engine: Engine,
        options: Mapping[str, object],
        predicted: str | int | None,
        label: str | int | None,
    ) -> None:
        self._engine = engine
        self._graph = engine.parts.graph
        class_index = engine.parser.vocabulary.class_index
        self._request = engine.parser.parse_shared(options)
        self._query = CounterfactualQuery._of(None, {"node_id": "", **options})
        chosen = np.ones(self._graph.num_nodes, bool)
        if predicted is not None:
            chosen &= engine.predicted(self._request.classifier) == class_index(predicted)
        if label is not None:
            chosen &= self._graph.labels == class_index(label)
        self._nodes = np.flatnonzero(chosen)
        self.statuses: Counter[str] = Counter()

    def write(self, path: Path, progress: Progress) -> None:
        writers = {
            ".csv": self._sheet,
            ".parquet": self._table,
            ".jsonl": self._replies,
            ".html": self._letters,
        }
        write = writers[extension_of(path, writers)]
        with replacing(path) as staged:
            write(staged, partial(progress, "Explaining"))

    def _batches(self, done: Callable[[int, int], None]) -> pa.RecordBatchReader:
        """Read the bulk call's batches, with further columns that let each row stand alone."""
        graph, answers = self._graph, BulkExplainer(self._engine, self._request, self._nodes)
        same = {
            name: answers.schema.metadata[name.encode()].decode()
            for name in ("model", "classifier", "method")
        }
        added = dict.fromkeys(("title", "label", *same), pa.string()) | {"synthetic": pa.bool_()}
        schema = pa.schema([*answers.schema, *pa.schema(added)], answers.schema.metadata)

        def widened() -> Iterator[pa.RecordBatch]:
            first, classes = 0, pa.array(graph.classes, pa.string())
            for batch in answers.batches(done):
                nodes, first = self._nodes[first : first + len(batch)], first + len(batch)
                self.statuses.update(_values(batch["status"]))
                labels = graph.labels[nodes]
                columns = [
                    pa.array([graph.titles and graph.titles[node] for node in nodes.tolist()], pa.string()),
                    classes.take(pa.array(labels, mask=labels == UNLABELLED)),
                    *(pa.repeat(value, len(batch)) for value in (*same.values(), graph.synthetic)),
                ]
                yield pa.record_batch([*batch.columns, *columns], schema)

        return pa.RecordBatchReader.from_batches(schema, widened())

    def _table(self, path: Path, done: Callable[[int, int], None]) -> None:
        batches, held = self._batches(done), list[pa.RecordBatch]()
        with pq.ParquetWriter(path, batches.schema) as writer:
            for batch in batches:
                held.append(batch)
                if len(held) * len(batch) >= _ROW_GROUP:
                    writer.write_table(pa.Table.from_batches(held))
                    held.clear()
            if held:
                writer.write_table(pa.Table.from_batches(held))

    def _sheet(self, path: Path, done: Callable[[int, int], None]) -> None:
        # Excel takes a file for UTF-8 only if it begins with the mark.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(_SHEET_COLUMNS)
            for batch in self._batches(done):
                columns = _columns(batch)
                writer.writerows(zip(*(map(_cell, columns[name]) for name in _SHEET_COLUMNS), strict=True))

    def _answers(self, done: Callable[[int, int], None], diagnose: bool) -> Iterator[tuple[str, Answer]]:
        """Yield each node's id and full reply, or the error of a node whose constraints allow no answer."""
        self._engine.dispatcher.prepare_for(total := len(self._nodes))
        for first in range(0, total, _AT_A_TIME):
            ids = [self._graph.ids[node] for node in self._nodes[first : first + _AT_A_TIME].tolist()]
            queries = [self._query.model_copy(update={"node_id": node_id}) for node_id in ids]
            for node_id, answer in zip(ids, self._engine.answer(queries, diagnose=diagnose), strict=True):
                if not isinstance(answer, Explanation | ContradictoryConstraintsError):
                    raise cast(CounterflowError, answer)
                self.statuses[answer.status if isinstance(answer, Explanation) else answer.code] += 1
                yield node_id, answer
            done(first + len(ids), total)

    def _letters(self, path: Path, done: Callable[[int, int], None]) -> None:
        engine, request = self._engine, self._request

        def classified(node_id: str) -> Classification:
            query = ClassifyQuery(node_id=node_id, classifier=request.classifier)
            return engine.classify([engine.parser.parse(query)])[0]

        answers = (
            each if isinstance(each, Explanation) else classified(node_id)
            for node_id, each in self._answers(done, False)
        )
        letters = Letters(
            engine.name, self._graph, engine.parser.vocabulary.rows, engine.parts.guidance.profile
        )
        label = engine.parts.classifiers[request.classifier].label
        write_page(path, letters.page(self._query, label, self._graph.classes[request.goal.target], answers))

    def _replies(self, path: Path, done: Callable[[int, int], None]) -> None:
        with path.open("w", encoding="utf-8") as file:
            for node_id, answer in self._answers(done, True):
                if isinstance(answer, CounterflowError):
                    fields = {"model": self._engine.name, "node_id": node_id, "valid": False}
                    line = json.dumps(fields | {"status": answer.code, "detail": str(answer)})
                else:
                    # Python's `splitlines`, and other readers, end a line at these too.
                    line = _LINE_ENDS.sub(lambda end: json.dumps(end[0])[1:-1], answer.model_dump_json())
                file.write(line + "\n")


def _columns(batch: pa.RecordBatch) -> dict[str, list[Any]]:
    """Convert a batch to a spreadsheet's columns. An attempt that is not valid is left out."""
    valid, changes = batch["valid"].to_numpy(zero_copy_only=False), batch["changes"].flatten()
    columns = {name: _values(batch[name]) for name in _SHEET_COLUMNS if name not in ("changes", "warnings")}
    before, after = (
        [
            number(value) if name is None else name
            for value, name in zip(
                _values(changes.field(when)), _values(changes.field(f"category_{when}")), strict=True
            )
        ]
        for when in ("before", "after")
    )
    worded = _split(
        batch["changes"], list(map("{}: {} → {}".format, _values(changes.field("feature")), before, after))
    )
    for row, edits in enumerate(
        batch["link_changes"].to_pylist() if "link_changes" in batch.schema.names else ()
    ):
        worded[row] += [
            f"{edit['source']} – {edit['target']}: {_LINK_WORDS[edit['action']]}" for edit in edits
        ]
        columns["changed"][row] += len(edits)
    columns["changes"] = list(map("; ".join, worded))
    columns["warnings"] = list(
        map(" ".join, _split(batch["warnings"], _values(batch["warnings"].flatten().field("detail"))))
    )
    for row in np.flatnonzero(~valid).tolist():
        columns["changes"][row] = ""
        for name in ("probability_after", "changed", "effort", "survival", "plausibility"):
            columns[name][row] = None
    return columns


def _values(column: pa.Array) -> list[Any]:
    return (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).to_pylist()


def _split(lists: pa.ListArray, items: list[Any]) -> list[list[Any]]:
    offsets = lists.offsets.to_numpy()
    return [items[start:end] for start, end in pairwise((offsets - offsets[0]).tolist())]


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return round(value, 6) if isinstance(value, float) else value
