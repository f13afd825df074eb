"""Rechecking saved answers on another version of their model."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ValidationError

from counterflow.answers import Explanation, LinkEdit, what_if_of
from counterflow.audits import Recheck
from counterflow.engine.engine import Engine
from counterflow.engine.readouts import output_of
from counterflow.engine.request import Request
from counterflow.engine.verdict import Goal, decision, logits_of, meets, probability_of, votes_of
from counterflow.errors import (
    CounterflowError,
    InvalidDataError,
    InvalidRequestError,
    field_and_reason,
    quote,
)
from counterflow.graphs.edit import Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.link_changes import link_edits
from counterflow.graphs.links import LinkType
from counterflow.models.flow import Flow
from counterflow.models.gcn import Gcn
from counterflow.models.own.graphs import OwnGraphs
from counterflow.models.task import RANK, WITHIN, Readout, Task
from counterflow.queries import BOTH, ClassifyQuery, CounterfactualQuery
from counterflow.render.terminal import Progress
from counterflow.support.display import number, span

_AT_A_TIME = 1_024
_LONGEST_LINE = 1 << 24


class _Line(BaseModel):
    """What every line of a report has, even for a node that the API would refuse. A log's has a `caller`."""

    model: str = ""
    caller: str | None = None
    supposed: bool = False
    node_id: str | None = None
    pair: list[str] | None = None
    graph_id: str | None = None
    valid: bool


def recheck(engine: Engine, path: Path, progress: Progress) -> Recheck:
    """Test whether each saved answer's subject, with the answer's changes made, still meets its goal."""
    result = Recheck(model=engine.name, checked=0, holding=0, lapsed=[], gone=[], reasons={}, skipped=0)
    saved, known = (
        _read(path, engine.name.partition("@")[0], progress),
        {feature.name for feature in engine.parts.graph.features},
    )
    while part := list(islice(saved, _AT_A_TIME)):
        answers = [answer for answer in part if answer is not None]
        result.checked += len(answers)
        result.skipped += len(part) - len(answers)
        graphs = [_graph_of(engine, answer) for answer in answers]
        asked = [_queries(engine, *each, known) for each in zip(answers, graphs, strict=True)]
        flat = [query for each in asked for query in each]
        outcomes = iter(engine.in_batches(flat, partial(_scores, engine)))
        for answer, graph, queries in zip(answers, graphs, asked, strict=True):
            scored = list(islice(outcomes, len(queries)))
            if reason := next(
                filter(None, (_why_lapsed(engine, answer, graph, each) for each in scored)), None
            ):
                name = " → ".join(answer.pair) if answer.pair else str(answer.graph_id or answer.node_id)
                result.lapsed.append(name)
                result.reasons[name] = reason
                result.gone += [name] * (graph is None)
    result.holding = result.checked - len(result.lapsed)
    return result


def _scores(engine: Engine, requests: Sequence[Request]) -> Sequence[list[float] | CounterflowError]:
    """Score requests that are alike. A whole graph comes alone, and must still be possible."""
    first = requests[0]
    if isinstance(model := engine.parts.classifiers[first.classifier], OwnGraphs) and first.graph:
        edit = first.subject.given
        if (edit.rows or len(edit.links)) and not model.is_possible(first.graph, edit):
            return [InvalidRequestError("This version's 'possible' rejects the edited graph.")]
    return engine.logits(requests)


def _graph_of(engine: Engine, answer: Explanation) -> Graph | None:
    """Find the graph that an answer's subject lies in or is, unless the subject has gone."""
    if answer.subject != engine.parts.subject:
        raise InvalidRequestError(
            f"The file has an answer about a {answer.subject}. {engine.parser.subjects.takes()}"
        )
    try:
        return engine.parser.subjects.find(what_if_of(answer)).graph or engine.parts.graph
    except CounterflowError:
        return None


def _queries(
    engine: Engine, answer: Explanation, graph: Graph | None, known: set[str]
) -> list[ClassifyQuery]:
    """Put an answer's changes as what-ifs to each of its classifiers. A feature that has gone is left out."""
    names = (Flow.name, Gcn.name) if answer.classifier == BOTH else (answer.classifier,)
    kept = answer.model_copy(update={"changes": [each for each in answer.changes if each.feature in known]})
    links = list(_still_to_make(graph or engine.parts.graph, answer.link_changes))
    queries = [
        what_if_of(kept, classifier=name if name in engine.parts.served else None, link_changes=links)
        for name in names
    ]
    if answer.min_rank or answer.max_rank:  # Only a goal of rank is scored with its rank.
        return [
            CounterfactualQuery.model_construct(
                None, **dict(queries[0]), min_rank=answer.min_rank, max_rank=answer.max_rank
            )
        ]
    return queries


def _still_to_make(graph: Graph, edits: list[LinkEdit]) -> Iterator[LinkEdit]:
    """Leave out the edits that this version's graph has in it. A link that is there gets its attributes."""
    removed = set[tuple[str | None, ...]]()
    for edit in edits:
        link = edit.source, edit.target, edit.type
        linked = link not in removed and _is_linked(graph, edit)
        if edit.action == "add" and linked:
            yield from [edit.model_copy(update={"action": "set"})] if edit.attributes else ()
        elif edit.action != "remove" or linked:
            yield edit
        if edit.action == "remove":
            removed.add(link)


def _is_linked(graph: Graph, edit: LinkEdit) -> bool:
    """Test whether the graph has an edit's link, of its type and direction. A link goes with either end."""
    try:
        link_edits("", [edit.model_copy(update={"action": "remove"})], Subject((0,)), graph)
    except InvalidRequestError:
        return False
    return True


def _why_lapsed(
    engine: Engine, answer: Explanation, graph: Graph | None, scores: list[float] | CounterflowError
) -> str | None:
    task = engine.parts.task
    if graph is None:
        return f"The {answer.subject} has gone."
    for edit in answer.link_changes:
        if not any(_is_of(kind, edit) for kind in graph.link_types):
            return f"This version has no link of the type and direction of {edit._name()}."
        for end in (edit.source, edit.target) if edit.action != "remove" else ():
            if graph.find(end or "") is None:
                return f"It needs a link to {quote(end)}, which has gone."
    if isinstance(scores, CounterflowError):
        return str(scores)
    if answer.min_rank or answer.max_rank:
        ranks = Readout(0, (answer.min_rank or -math.inf, answer.max_rank or math.inf, 1.0), ranked=True)
        return (
            None
            if meets(Goal(readout=ranks), scores, WITHIN)
            else f"With its changes its rank is now {scores[RANK]:,.0f}."
        )
    output, name = output_of(answer.label, task), answer.target_class
    if name is None:
        return _why_out_of_range(task, answer, scores, output)
    if name not in engine.parser.vocabulary.classes:
        return f"This version has no class {quote(name)}."
    readout, target = task.readout(output), graph.classes.index(name)
    if meets(Goal(readout=readout), scores, target):
        return None
    now = graph.classes[decision(votes_of(readout, scores))]
    chance = probability_of(logits_of(readout, scores), target)
    return f"With its changes it is now {quote(now)}, and {quote(name)} gets {chance:.1%}."


def _is_of(kind: LinkType, edit: LinkEdit) -> bool:
    return edit.type in (kind.aliases or (None,)) and edit.directed == kind.directed


def _why_out_of_range(task: Task, answer: Explanation, scores: list[float], output: int) -> str | None:
    if task.kind != "value":
        return "The answer is about a value, and this version gives classes."
    low = -math.inf if answer.min_value is None else answer.min_value
    high = math.inf if answer.max_value is None else answer.max_value
    if meets(Goal(readout=task.readout(output, low, high)), scores, WITHIN):
        return None
    return f"With its changes its value is now {number(scores[output])}, and not {span(low, high)}."


def _read(path: Path, name: str, progress: Progress) -> Iterator[Explanation | None]:
    """Read each line's answer, or None for one that cannot be checked, or is a log's of another `name`."""
    remedy = "Give the API's replies, one a line, as 'counterflow report --out FILE.jsonl' writes them."
    try:
        with path.open(encoding="utf-8-sig") as file:
            size, read = path.stat().st_size, 0
            for place, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                read += len(line)
                if line.strip():
                    heading = _Line.model_validate_json(line)
                    usable = (
                        heading.valid and (heading.node_id, heading.pair, heading.graph_id).count(None) < 3
                    )
                    foreign = heading.caller is not None and heading.model.partition("@")[0] != name
                    yield (
                        Explanation.model_validate_json(line)
                        if usable and not (foreign or heading.supposed)
                        else None
                    )
                if place % _AT_A_TIME == 0:
                    progress("Rechecking", read, size)
            progress("Rechecking", size, size)
    except OSError as error:
        raise InvalidDataError(f"{quote(str(path), 300)} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InvalidDataError(f"{quote(path.name)} is not UTF-8 text. {remedy}") from error
    except ValidationError as error:
        fault = field_and_reason(error.errors()[0])
        raise InvalidDataError(
            f"{quote(path.name)}, line {place}, is not an answer ({fault}). {remedy}"
        ) from error
