"""Reports: one answer for each chosen node, pair or graph, written to a file a part at a time."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import cast

import numpy as np

from counterflow.analyses.letters import check_for_letter
from counterflow.analyses.report_replies import letters_part, replies_part, write_letters, write_replies
from counterflow.analyses.report_tables import sheet_part, table_part, write_sheet, write_table
from counterflow.analyses.resuming import Part, SavedParts, saved_parts
from counterflow.analyses.runner import Runner, split
from counterflow.engine.engine import Engine
from counterflow.errors import InvalidRequestError
from counterflow.queries import CounterfactualQuery, as_id
from counterflow.render.files import extension_of, replacing
from counterflow.render.letters import template_of
from counterflow.render.terminal import Progress

_IN_A_PART, _IN_A_SLOW_PART = 256, 16
"""How many replies or letters a part holds. It is slow if no batch can answer its subjects together."""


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
        self._engine, task = engine, engine.parts.task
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
        self.statuses: Counter[str] = Counter()
        if engine.parts.subject == "pair":
            if label is not None:
                raise InvalidRequestError("Pairs have no labels to be chosen by. Leave 'label' out.")
            self._subjects = engine.parser.subjects.entries(pairs)
            return
        labels = (engine.parts.graphs or engine.parts.graph).labels
        chosen = np.ones(len(labels), bool)
        if predicted is not None:
            decided = engine.predicted(self._request.classifier, self._request.goal.readout)
            chosen &= decided == class_index(predicted)
        if label is not None:
            chosen &= labels == class_index(label)
        self._subjects = np.flatnonzero(chosen)

    def write(
        self, path: Path, template: str | Path | None, runner: Runner, model: str, progress: Progress
    ) -> None:
        """Write the file, going on from the parts of any earlier run of the same report.

        Args:
            model: A text that is the same only for a model that gives the same answers.
        """
        engine, request = self._engine, self._request
        writers: dict[str, Callable[[Path, Iterable[bytes]], None]] = {
            ".csv": partial(write_sheet, engine, request),
            ".parquet": partial(write_table, engine, request),
            ".jsonl": write_replies,
            ".html": partial(write_letters, engine.name, template_of(template)),
        }
        if (kind := extension_of(path, writers)) == ".html":
            check_for_letter(engine, self._query)
        elif template is not None:
            raise InvalidRequestError("A template is for letters. Write an .html file, or leave it out.")
        asked = json.dumps([model, self._query.model_dump()], sort_keys=True)
        key = sha256(asked.encode() + self._subjects.tobytes()).hexdigest()
        with saved_parts(path, key) as saved, replacing(path, saved.folder / "report") as staged:
            writers[kind](staged, self._bodies(kind, saved, runner, progress))

    def _bodies(self, kind: str, saved: SavedParts, runner: Runner, progress: Progress) -> Iterator[bytes]:
        """Yield the saved parts, and then the others. Each of those is saved once it has been written."""
        for part in saved.read():
            self.statuses.update(part.statuses)
            yield part.body
        done, total = self.statuses.total(), len(self._subjects)
        progress("Explaining", done, total)
        self._engine.dispatcher.prepare_for(total)
        for part in self._parts(kind, self._subjects[done:], runner):
            yield part.body
            saved.add(part)
            self.statuses.update(part.statuses)
            progress("Explaining", self.statuses.total(), total)

    def _parts(self, kind: str, subjects: np.ndarray, runner: Runner) -> Iterator[Part]:
        request = self._request
        if kind in (".csv", ".parquet"):
            return runner.answers(request, subjects, sheet_part if kind == ".csv" else table_part)
        batched = not request.runs_alone and self._engine.dispatcher.host.has_constant_cost(
            request.classifier
        )
        work = partial(letters_part if kind == ".html" else replies_part, request)
        return runner.map(work, split(subjects, _IN_A_PART if batched else _IN_A_SLOW_PART))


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
