"""Rechecking saved answers on another version of their model."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ValidationError

from counterflow.answers import Explanation, LinkEdit, what_if_of
from counterflow.audits import Recheck
from counterflow.engine.engine import Engine
from counterflow.engine.verdict import Goal, decision, meets, probability_of
from counterflow.errors import CounterflowError, InvalidDataError, UnknownNodeError, field_and_reason, quote
from counterflow.queries import ClassifyQuery
from counterflow.render.terminal import Progress

_AT_A_TIME = 1_024
_LONGEST_LINE = 1 << 24


class _Line(BaseModel):
    """What every line of a report has, even for a node that the API would refuse."""

    node_id: str | None
    valid: bool


def recheck(engine: Engine, path: Path, progress: Progress) -> Recheck:
    """Test whether each saved answer's node, with the answer's changes made, still gets its target."""
    result = Recheck(model=engine.name, checked=0, holding=0, lapsed=[], gone=[], reasons={}, skipped=0)
    saved, known = _read(path, progress), {feature.name for feature in engine.parts.graph.features}
    while part := list(islice(saved, _AT_A_TIME)):
        answers = [answer for answer in part if answer is not None]
        result.checked += len(answers)
        result.skipped += len(part) - len(answers)
        scores = engine.in_batches([_query(engine, answer, known) for answer in answers], engine.logits)
        for answer, logits in zip(answers, scores, strict=True):
            if reason := _why_lapsed(engine, answer, logits):
                result.lapsed.append(node_id := str(answer.node_id))
                result.reasons[node_id] = reason
                result.gone += [node_id] * isinstance(logits, UnknownNodeError)
    result.holding = result.checked - len(result.lapsed)
    return result


def _query(engine: Engine, answer: Explanation, known: set[str]) -> ClassifyQuery:
    """Put an answer's changes as what-ifs. A feature that this version lacks makes no difference to it."""
    return what_if_of(
        answer,
        classifier=answer.classifier if answer.classifier in engine.parts.served else None,
        features={change.feature: change.after for change in answer.changes if change.feature in known},
        link_changes=[edit for edit in answer.link_changes if not _is_made(engine, edit)],
    )


def _is_made(engine: Engine, edit: LinkEdit) -> bool:
    """Test whether this version's graph has that edit in it already. A link goes with either of its ends."""
    source, target = (engine.parser.vocabulary.rows.get(end or "") for end in (edit.source, edit.target))
    linked = source is not None and target is not None and bool(engine.parts.graph.adjacency[source, target])
    return linked == (edit.action == "add")


def _why_lapsed(engine: Engine, answer: Explanation, logits: list[float] | CounterflowError) -> str | None:
    classes, name = engine.parts.graph.classes, answer.target_class
    if isinstance(logits, UnknownNodeError):
        return "The node has gone."
    if isinstance(logits, CounterflowError):
        needed = (
            end for edit in answer.link_changes if edit.action == "add" for end in (edit.source, edit.target)
        )
        gone = next((end for end in needed if end not in engine.parser.vocabulary.rows), None)
        return str(logits) if gone is None else f"It needs a link to {quote(gone)}, which has gone."
    if name not in classes:
        return f"This version has no class {quote(name)}."
    if meets(Goal(), logits, target := classes.index(name)):
        return None
    now, chance = classes[decision(logits)], probability_of(logits, target)
    return f"With its changes it is now {quote(now)}, and {quote(name)} gets {chance:.1%}."


def _read(path: Path, progress: Progress) -> Iterator[Explanation | None]:
    """Read each line's answer, or None for one that cannot be checked."""
    remedy = "Give the API's replies, one a line, as 'counterflow report --out FILE.jsonl' writes them."
    try:
        with path.open(encoding="utf-8-sig") as file:
            size, read = path.stat().st_size, 0
            for place, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                read += len(line)
                if line.strip():
                    heading = _Line.model_validate_json(line)
                    usable = heading.valid and heading.node_id is not None
                    yield Explanation.model_validate_json(line) if usable else None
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
