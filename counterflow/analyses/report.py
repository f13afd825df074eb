"""Reports: one answer for each chosen node, pair or graph, written to a file a part at a time."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from counterflow.analyses.letter_wording import LetterWording
from counterflow.analyses.letters import LetterSearch, check_for_letter, standing
from counterflow.answers import Explanation, LinkEdit
from counterflow.engine.bulk import BulkExplainer
from counterflow.engine.engine import Engine
from counterflow.errors import ContradictoryConstraintsError, CounterflowError, InvalidRequestError
from counterflow.graphs.graph import UNLABELLED
from counterflow.queries import CounterfactualQuery, as_id
from counterflow.render.files import extension_of, replacing, write_page
from counterflow.render.letters import Letter, LetterTemplate, template_of
from counterflow.render.terminal import Progress
from counterflow.support.display import number

_AT_A_TIME, _MOVES_AT_A_TIME = 1_024, 16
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
_LINE_ENDS = re.compile("[\x85\u2028\u2029]")
# What a spreadsheet would run. A number such as the class -1 is no formula.
_FORMULA = re.compile(r"[\t\r\n]|\s*(?!-\d+(\.\d+)?\Z)[=+\-@＝＋－＠]")
_Outcome = Explanation | ContradictoryConstraintsError
"""A node's full reply, or the error of one whose constraints allow no answer."""


class Report:
    """The answers for any `pairs`, or for the nodes or graphs that are `predicted` and labelled so.

    `options` are a query's. For a model of labels or values, `label` names the output instead, and so
    does the column of that name.

    Attributes:
        statuses: How many of the answers written so far have each status.
    """

    def __init__(
        self,
        engine: Engine,
        options: Mapping[str, object],
        predicted: str | int | None,
        label: str | int | None,
        pairs: Iterable[object] | None = None,
    ) -> None:
        self._engine, self._subjects = engine, engine.parser.subjects
        self._graph, task = engine.parts.graph, engine.parts.task
        class_index = engine.parser.vocabulary.class_index
        options = {**options, "target_class": _target(engine, options)}
        if task.kind != "classes" and label is not None:
            if as_id(options.setdefault("label", label)) != as_id(label):
                raise InvalidRequestError("'label' and the request's 'label' name two outputs. Give one.")
            label = None
        if task.kind == "value" and predicted is not None:
            raise InvalidRequestError(
                "'predicted' names a class, and this model gives values. Leave it out: a node whose value is "
                "in the range gets the status 'already_target'."
            )
        self._request = engine.parser.parse_shared(options)
        self._query = cast(CounterfactualQuery, self._request.shared)
        if self._query.deadline_ms:
            raise InvalidRequestError("'deadline_ms' is not an option for a report.")
        self.statuses: Counter[str] = Counter()
        if engine.parts.subject == "pair":
            if label is not None:
                raise InvalidRequestError("Pairs have no labels to be chosen by. Leave 'label' out.")
            self._nodes = self._subjects.entries(pairs)
            self._labels = None
            return
        self._labels = labels = (engine.parts.graphs or self._graph).labels
        chosen = np.ones(len(labels), bool)
        if predicted is not None:
            decided = engine.predicted(self._request.classifier, self._request.goal.readout)
            chosen &= decided == class_index(predicted)
        if label is not None:
            chosen &= labels == class_index(label)
        self._nodes = np.flatnonzero(chosen)

    def write(self, path: Path, progress: Progress, template: str | Path | None) -> None:
        writers: dict[str, Callable[[Path, Callable[[int, int], None]], None]] = {
            ".csv": self._sheet,
            ".parquet": self._table,
            ".jsonl": self._replies,
            ".html": partial(self._letters, template_of(template)),
        }
        if (kind := extension_of(path, writers)) != ".html" and template is not None:
            raise InvalidRequestError("A template is for letters. Write an .html file, or leave it out.")
        with replacing(path) as staged:
            writers[kind](staged, partial(progress, "Explaining"))

    def _batches(self, done: Callable[[int, int], None]) -> pa.RecordBatchReader:
        """Read the bulk call's batches, with further columns that let each row stand alone."""
        graph, answers = self._graph, BulkExplainer(self._engine, self._request, self._nodes)
        same = {
            name: answers.schema.metadata[name.encode()].decode()
            for name in ("model", "classifier", "method")
        }
        of_nodes = self._engine.parts.subject == "node"
        added = dict.fromkeys((*["title"] * of_nodes, "label", *same), pa.string()) | {
            "synthetic": pa.bool_()
        }
        schema = pa.schema([*answers.schema, *pa.schema(added)], answers.schema.metadata)

        task = self._engine.parts.task
        output = pa.scalar(task.label(self._request.goal.readout), pa.string())

        def widened() -> Iterator[pa.RecordBatch]:
            first, classes = 0, pa.array(graph.classes, pa.string())
            for batch in answers.batches(done):
                nodes, first = self._nodes[first : first + len(batch)], first + len(batch)
                self.statuses.update(_values(batch["status"]))
                labels = np.full(len(nodes), UNLABELLED) if self._labels is None else self._labels[nodes]
                columns = [
                    *([pa.array(list(map(graph.title_of, nodes.tolist())), pa.string())] if of_nodes else []),
                    classes.take(pa.array(labels, mask=labels == UNLABELLED))
                    if task.kind == "classes"
                    else pa.repeat(output, len(batch)),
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
            writer, batches = csv.writer(file), self._batches(done)
            writer.writerow(names := [name for name in _SHEET_COLUMNS if name in batches.schema.names])
            for batch in batches:
                columns = _columns(batch, names)
                writer.writerows(zip(*(map(_cell, columns[name]) for name in names), strict=True))

    def _queries(self, done: Callable[[int, int], None]) -> Iterator[list[CounterfactualQuery]]:
        """Yield the chosen nodes' queries, a part at a time."""
        self._engine.dispatcher.prepare_for(total := len(self._nodes))
        for first in range(0, total, step := _MOVES_AT_A_TIME if self._request.movable else _AT_A_TIME):
            ids = self._subjects.names(self._nodes[first : first + step])
            yield [self._query.model_copy(update={self._subjects.field: name}) for name in ids]
            done(first + len(ids), total)

    def _answers(self, queries: list[CounterfactualQuery], diagnose: bool) -> Iterator[_Outcome]:
        for answer in self._engine.answer(queries, diagnose=diagnose):
            if not isinstance(answer, _Outcome):
                raise cast(CounterflowError, answer)
            yield answer

    def _letters(self, template: LetterTemplate, path: Path, done: Callable[[int, int], None]) -> None:
        check_for_letter(self._engine, self._query)
        wording = LetterWording(self._engine.parts)
        letters = (each for queries in self._queries(done) for each in self._worded(queries, wording))
        write_page(path, template.page(self._engine.name, letters))

    def _worded(self, queries: list[CounterfactualQuery], wording: LetterWording) -> Iterator[Letter]:
        """Run the letters' searches in step, so that each round is one batch, and word their answers."""
        searches, barred = [LetterSearch(self._engine, query) for query in queries], set[LetterSearch]()
        while asked := {search: search.pending for search in searches if search.pending}:
            for (search, query), answer in zip(
                asked.items(), self._answers([*asked.values()], False), strict=True
            ):
                if isinstance(answer, Explanation):
                    search.take(answer)
                elif search in barred:
                    raise answer
                else:  # The person still has a decision, and reasons.
                    barred.add(search)
                    search.pending = standing(self._engine, query)
        for query, search in zip(queries, searches, strict=True):
            letter = wording.letter(query, search.answer)
            status = "already_target" if letter.favourable else search.answer.status
            self.statuses[ContradictoryConstraintsError.code if search in barred else status] += 1
            yield letter

    def _replies(self, path: Path, done: Callable[[int, int], None]) -> None:
        pairs = (
            pair for part in self._queries(done) for pair in zip(part, self._answers(part, True), strict=True)
        )
        with path.open("w", encoding="utf-8") as file:
            for query, answer in pairs:
                self.statuses[answer.status if isinstance(answer, Explanation) else answer.code] += 1
                if isinstance(answer, CounterflowError):
                    fields = {"model": self._engine.name, "node_id": query.node_id, "valid": False}
                    line = json.dumps(fields | {"status": answer.code, "detail": str(answer)})
                else:
                    # Python's `splitlines`, and other readers, end a line at these too.
                    line = _LINE_ENDS.sub(lambda end: json.dumps(end[0])[1:-1], answer.model_dump_json())
                file.write(line + "\n")


def _target(engine: Engine, options: Mapping[str, object]) -> object:
    """Return a report's target class. Of several classes, each node's runner-up would make no report."""
    profile = engine.parts.guidance.profile
    if (given := options["target_class"]) is None and (options.get("min_rank") or options.get("max_rank")):
        return None
    target = (profile and profile.desired) if given is None else given
    if target is None and engine.parts.task.kind == "classes":
        raise InvalidRequestError(
            "The model has no desired class. Name the target with --to-class or 'to_class', or declare "
            "one with --desired."
        )
    return target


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
