"""Saved answers put to a model again."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from counterflow.analyses.subject import Stages, Subject
from counterflow.answers import Classification, Explanation, LinkEdit
from counterflow.audits import Recheck
from counterflow.errors import InvalidDataError, UnknownNodeError, field_and_reason, quote
from counterflow.queries import ClassifyQuery

_AT_A_TIME = 1_024
_LONGEST_LINE = 1 << 24


class _Verdict(BaseModel):
    """What every line of a report has, even for a node that the API would refuse."""

    node_id: str | None
    valid: bool


def recheck(subject: Subject, path: Path, progress: Stages) -> Recheck:
    """An answer holds if the node, with the answer's values in place of its own, gets the target."""
    result = Recheck(
        model=str(subject.model.ref), checked=0, holding=0, lapsed=[], gone=[], reasons={}, skipped=0
    )
    saved, known = _read(path, progress), {feature.name for feature in subject.parts.graph.features}
    while part := list(islice(saved, _AT_A_TIME)):
        answers = [answer for answer in part if answer is not None]
        result.checked, result.skipped = (
            result.checked + len(answers),
            result.skipped + len(part) - len(answers),
        )
        replies = subject.model.answer([_query(subject, answer, known) for answer in answers])
        for answer, reply in zip(answers, replies, strict=True):
            if isinstance(reply, Classification) and reply.predicted_class == answer.target_class:
                result.holding += 1
                continue
            node_id = str(answer.node_id)
            result.lapsed.append(node_id)
            result.reasons[node_id] = _reason(subject, answer, reply)
            if isinstance(reply, UnknownNodeError):
                result.gone.append(node_id)
    return result


def _query(subject: Subject, answer: Explanation, known: set[str]) -> ClassifyQuery:
    """A change to a feature that this version lacks can be made, and makes no difference to it."""
    fields: dict[str, Any] = {
        "node_id": answer.node_id,
        "features": {change.feature: change.after for change in answer.changes if change.feature in known},
    }
    if answer.link_changes:
        fields["link_changes"] = [edit for edit in answer.link_changes if not _is_made(subject, edit)]
    if answer.classifier in subject.parts.served:
        fields["classifier"] = answer.classifier
    return ClassifyQuery.model_construct(**fields)


def _is_made(subject: Subject, edit: LinkEdit) -> bool:
    """Whether this version's graph has that edit in it already. A link goes with either of its ends."""
    try:
        source, target = subject.vocabulary.nodes([edit.source or "", edit.target or ""])
    except UnknownNodeError:
        return edit.action == "remove"
    return bool(subject.parts.graph.adjacency[source, target]) == (edit.action == "add")


def _reason(subject: Subject, answer: Explanation, reply: Any) -> str:
    if isinstance(reply, UnknownNodeError):
        return "The node has gone."
    if not isinstance(reply, Classification):
        for end in (
            end for edit in answer.link_changes if edit.action == "add" for end in (edit.source, edit.target)
        ):
            try:
                subject.vocabulary.node(end or "")
            except UnknownNodeError:
                return f"It needs a link to {quote(end)}, which has gone."
        return str(reply)
    if (chance := reply.probabilities.get(answer.target_class)) is None:
        return f"This version has no class {quote(answer.target_class)}."
    return (
        f"With its changes it is now {quote(reply.predicted_class)}, "
        f"and {quote(answer.target_class)} gets {chance:.1%}."
    )


def _read(path: Path, progress: Stages) -> Iterator[Explanation | None]:
    """Each line's answer, or `None` for one that cannot be checked."""
    remedy = "Give the API's replies, one a line, as 'counterflow report --out FILE.jsonl' writes them."
    try:
        with path.open(encoding="utf-8-sig") as file:
            size, read = path.stat().st_size, 0
            for place, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                read += len(line)
                if line.strip():
                    verdict = _Verdict.model_validate_json(line)
                    usable = verdict.valid and verdict.node_id is not None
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
