"""Reports that need each subject's whole reply: the parts of JSON Lines or of letters, and joining those."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from typing import cast

import numpy as np

from counterflow.analyses.letter_wording import LetterWording
from counterflow.analyses.letters import LetterSearch, standing
from counterflow.analyses.resuming import Part
from counterflow.answers import Explanation
from counterflow.engine.engine import Engine, Unfinished, batchable
from counterflow.engine.request import Request
from counterflow.errors import ContradictoryConstraintsError, CounterflowError
from counterflow.methods.search.budget import Budget
from counterflow.queries import CounterfactualQuery
from counterflow.render.files import write_page
from counterflow.render.letters import ChangeRow, Letter, LetterTemplate, ReasonRow

_LINE_ENDS = re.compile("[\x85\u2028\u2029]")
_Outcome = Explanation | ContradictoryConstraintsError
"""A node's full reply, or the error of one whose constraints allow no answer."""


def replies_part(request: Request, engine: Engine, subjects: np.ndarray) -> Part:
    """Make a part of a JSON Lines file: its lines, in UTF-8."""
    queries, statuses, lines = _queries(engine, request, subjects), Counter[str](), []
    for query, (answer, _) in zip(
        queries, _answers(engine, queries, [0.0] * len(queries), True), strict=True
    ):
        statuses[answer.status if isinstance(answer, Explanation) else answer.code] += 1
        if isinstance(answer, Explanation):
            # Python's `splitlines`, and other readers, end a line at these too.
            lines.append(_LINE_ENDS.sub(lambda end: json.dumps(end[0])[1:-1], answer.model_dump_json()))
        else:
            fields = {"model": engine.name, "node_id": query.node_id, "valid": False}
            lines.append(json.dumps(fields | {"status": answer.code, "detail": str(answer)}))
    return Part(statuses, "".join(f"{line}\n" for line in lines).encode())


def write_replies(path: Path, bodies: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(bodies)


def letters_part(request: Request, engine: Engine, nodes: np.ndarray) -> Part:
    """Make a part of a page of letters: their values as JSON, which any template can lay out.

    The letters' searches run in step, so that each round is one batch.
    """
    queries = _queries(engine, request, nodes)
    searches, barred = [LetterSearch(engine, query) for query in queries], set[LetterSearch]()
    spent = dict.fromkeys(searches, 0.0)
    while asked := {search: search.pending for search in searches if search.pending}:
        answers = _answers(engine, [*asked.values()], [spent[search] for search in asked], False)
        for (search, query), (answer, seconds) in zip(asked.items(), answers, strict=True):
            spent[search] += seconds
            if isinstance(answer, Explanation):
                search.take(answer)
            elif search in barred:
                raise answer
            else:  # The person still has a decision, and reasons.
                barred.add(search)
                search.pending = standing(engine, query)
    wording, statuses, letters = LetterWording(engine.parts), Counter[str](), []
    for query, search in zip(queries, searches, strict=True):
        letters.append(letter := wording.letter(query, search.answer))
        status = "already_target" if letter.favourable else search.answer.status
        statuses[ContradictoryConstraintsError.code if search in barred else status] += 1
    return Part(statuses, json.dumps(list(map(asdict, letters))).encode())


def write_letters(model: str, template: LetterTemplate, path: Path, bodies: Iterable[bytes]) -> None:
    def letters() -> Iterator[Letter]:
        for values in (each for body in bodies for each in json.loads(body)):
            values["reasons"] = [ReasonRow(**row) for row in values["reasons"]]
            values["changes"] = [ChangeRow(**row) for row in values["changes"]]
            yield Letter(**values)

    write_page(path, template.page(model, letters()))


def _queries(engine: Engine, request: Request, subjects: np.ndarray) -> list[CounterfactualQuery]:
    shared, known = cast(CounterfactualQuery, request.shared), engine.parser.subjects
    return [shared.model_copy(update={known.field: name}) for name in known.names(subjects)]


def _answers(
    engine: Engine, queries: Sequence[CounterfactualQuery], spent: Sequence[float], diagnose: bool
) -> Iterator[tuple[_Outcome, float]]:
    """Yield each query's outcome, and the seconds that it took alone.

    A deadline runs from the start of a query's own search, less the seconds that it has `spent` before.
    """
    limit = queries[0].deadline_ms
    started = engine.in_batches(queries, lambda requests: engine.start(requests, batchable(limit)))
    for answer, earlier in zip(started, spent, strict=True):
        begun = monotonic()
        if isinstance(answer, Unfinished):
            try:
                answer = engine.finish(answer, Budget(limit and begun + limit / 1000 - earlier), diagnose)
            except ContradictoryConstraintsError as error:
                answer = error
        if not isinstance(answer, _Outcome):
            raise cast(CounterflowError, answer)
        yield answer, monotonic() - begun
