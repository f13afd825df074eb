"""One answer for each chosen node, written to a file a part at a time."""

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

from counterflow.analyses.subject import Stages, Subject
from counterflow.answers import Explanation
from counterflow.errors import ContradictoryConstraintsError, CounterflowError
from counterflow.graphs.graph import UNLABELLED
from counterflow.profile import Profile
from counterflow.queries import CounterfactualQuery
from counterflow.render.changes import ChangeWording
from counterflow.render.files import kind_of, replacing, write_page

_AT_A_TIME = 1_024
_WORTH_COMPILING = 20_000
_ROW_GROUP = 32_768
_SHEET_COLUMNS = (
    *("node_id", "title", "label", "predicted_class", "target_class", "status", "valid"),
    *("probability_before", "probability_after", "changed", "effort", "survival", "plausibility"),
    *("changes", "warnings", "model", "classifier", "method", "synthetic"),
)
_LINE_ENDS = re.compile("[\x85\u2028\u2029]")
# What a spreadsheet would run. A number such as the class -1 is no formula.
_FORMULA = re.compile(r"[\t\r\n]|\s*(?!-\d+(\.\d+)?\Z)[=+\-@＝＋－＠]")


class Report:
    """Attributes:
    statuses: How many of the answers written so far have each status.
    """

    def __init__(
        self,
        subject: Subject,
        to_class: str | int,
        predicted: str | int | None,
        label: str | int | None,
        options: Mapping[str, Any],
    ) -> None:
        self._subject, self._graph = subject, subject.parts.graph
        self._query = subject.query(to_class, options)
        self._options = {**options, "target_class": to_class}
        chosen = np.ones(self._graph.num_nodes, bool)
        if predicted is not None:
            chosen &= subject.predicted(self._query.classifier) == subject.vocabulary.class_index(predicted)
        if label is not None:
            chosen &= self._graph.labels == subject.vocabulary.class_index(label)
        self._nodes = np.flatnonzero(chosen)
        self.statuses: Counter[str] = Counter()

    def write(self, path: Path, progress: Stages) -> None:
        writers = {
            ".csv": self._sheet,
            ".parquet": self._table,
            ".jsonl": self._replies,
            ".html": self._letters,
        }
        write = writers[kind_of(path, writers)]
        with replacing(path) as staged:
            write(staged, partial(progress, "Explaining"))

    def _batches(self, done: Callable[[int, int], None]) -> pa.RecordBatchReader:
        """The bulk call's, with columns that let each row stand alone."""
        graph = self._graph
        answers = self._subject.model.explain_stream(
            self._subject.ids(self._nodes), progress=done, **self._options
        )
        same = {
            name: answers.schema.metadata[name.encode()].decode()
            for name in ("model", "classifier", "method")
        }
        added = dict.fromkeys(("title", "label", *same), pa.string()) | {"synthetic": pa.bool_()}
        schema = pa.schema([*answers.schema, *pa.schema(added)], answers.schema.metadata)

        def widened() -> Iterator[pa.RecordBatch]:
            first, classes = 0, pa.array(graph.classes, pa.string())
            for batch in answers:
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
        wording = ChangeWording(self._graph.features)
        # Excel takes a file for UTF-8 only if it begins with the mark.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(_SHEET_COLUMNS)
            for batch in self._batches(done):
                columns = _columns(batch, wording)
                columns["changes"] = [
                    "; ".join(map("%s: %s → %s".__mod__, each)) for each in columns["changes"]
                ]
                columns["warnings"] = list(map(" ".join, columns["warnings"]))
                writer.writerows(zip(*(map(_cell, columns[name]) for name in _SHEET_COLUMNS), strict=True))

    def _letters(self, path: Path, done: Callable[[int, int], None]) -> None:
        graph, query, model = self._graph, self._query, self._subject.model
        profile = model.profile or Profile()
        classes = {name: profile.classes.get(name, name) for name in graph.classes}
        wording = ChangeWording(graph.features, profile)
        parts = (_columns(batch, wording) for batch in self._batches(done))
        write_page(
            path,
            "letters.html",
            title=f"Letters from {model.ref}",
            rows=(
                dict(zip(part, row, strict=True))
                for part in parts
                for row in zip(*part.values(), strict=True)
            ),
            model=model.ref,
            classifier=self._subject.parts.classifiers[query.classifier].label,
            synthetic=graph.synthetic,
            classes=classes,
            target=classes[graph.classes[query.target]],
            demanding=query.min_probability or query.min_survival,
            percent=_percent,
        )

    def _replies(self, path: Path, done: Callable[[int, int], None]) -> None:
        """Through the API's own batches, since a reply holds more than a row of the bulk call does."""
        model, total = self._subject.model, len(self._nodes)
        if total >= _WORTH_COMPILING:
            self._subject.dispatcher.compile(wait=True)
        shared = CounterfactualQuery(node_id="", **self._options)
        with path.open("w", encoding="utf-8") as file:
            for first in range(0, total, _AT_A_TIME):
                ids = self._subject.ids(self._nodes[first : first + _AT_A_TIME])
                answers = model.answer([shared.model_copy(update={"node_id": node_id}) for node_id in ids])
                file.writelines(map(self._line, ids, answers))
                done(first + len(ids), total)

    def _line(self, node_id: str, answer: Any) -> str:
        if isinstance(answer, Explanation):
            self.statuses[answer.status] += 1
            # Python's `splitlines`, and other readers, end a line at these too.
            return _LINE_ENDS.sub(lambda end: json.dumps(end[0])[1:-1], answer.model_dump_json()) + "\n"
        if not isinstance(answer, ContradictoryConstraintsError):
            raise cast(CounterflowError, answer)
        self.statuses[answer.code] += 1
        fields = {"model": str(self._subject.model.ref), "node_id": node_id, "valid": False}
        return json.dumps(fields | {"status": answer.code, "detail": str(answer)}) + "\n"


def _columns(batch: pa.RecordBatch, wording: ChangeWording) -> dict[str, list[Any]]:
    """As Python's values. An answer that is not valid is no advice, so its attempt is left out."""
    valid = batch["valid"].to_numpy(zero_copy_only=False)
    columns = {name: _values(batch[name]) for name in _SHEET_COLUMNS if name not in ("changes", "warnings")}
    columns["changes"] = _split(batch["changes"], wording.of(batch["changes"].flatten()))
    columns["warnings"] = _split(batch["warnings"], _values(batch["warnings"].flatten().field("detail")))
    if "link_changes" in batch.schema.names:
        for place, edits in enumerate(batch["link_changes"].to_pylist()):
            columns["changes"][place] += map(wording.of_link, edits)
            columns["changed"][place] += len(edits)
    for row in np.flatnonzero(~valid):
        columns["changes"][row] = []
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


def _percent(share: float) -> str:
    """Never as a certainty, and never as an even chance when it is not one."""
    if not 0.01 <= share <= 0.99:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.1%}" if abs(share - 0.5) < 0.01 else f"{share:.0%}"
