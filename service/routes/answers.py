"""The routes that answer queries: classifications and counterfactuals, singly or in batches, and letters."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, TypeVar, cast

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field, SkipValidation
from pydantic_core import to_json

from counterflow.answers import Classification, Explanation
from counterflow.dynamic.answers import DynamicClassification, DynamicExplanation
from counterflow.dynamic.queries import DynamicClassifyQuery, DynamicCounterfactualQuery
from counterflow.errors import CounterflowError
from counterflow.queries import MAX_BATCH_LENGTH, ClassifyQuery, CounterfactualQuery, Strict
from counterflow.replies import Problem
from counterflow.store.bundle import BundleKind
from service.access.authors import confined, error_for, own_reference
from service.caller import Caller
from service.models import Answer, Query, Served, require_subject
from service.problems import DeadlineExpiredError, problem
from service.routes.bodies import parse
from service.runtime import Runtime
from service.scheduling.turns import giving_way

if TYPE_CHECKING:
    from counterflow.node_model import NodeModel

Q = TypeVar("Q", bound=Query)


# Items are described here, but validated one by one, so that a bad one fails alone.
class ClassifyBatch(Strict):
    requests: list[SkipValidation[ClassifyQuery]] = Field(max_length=MAX_BATCH_LENGTH)


class CounterfactualBatch(Strict):
    requests: list[SkipValidation[CounterfactualQuery]] = Field(max_length=MAX_BATCH_LENGTH)


class Failed(BaseModel):
    error: Problem


class Classified(BaseModel):
    result: Classification


class Explained(BaseModel):
    result: Explanation


class Classifications(BaseModel):
    results: list[Classified | Failed] = Field(description="In the order of `requests`.")


class Explanations(BaseModel):
    results: list[Explained | Failed] = Field(description="In the order of `requests`.")


async def counterfactual(body: CounterfactualQuery, request: Request) -> bytes:
    """What would have to change for a node, a pair or a graph to get another class, value or rank."""
    return await _answer(body, "node", request)


async def classify(body: ClassifyQuery, request: Request) -> bytes:
    """The class that the model gives a node, a draft of one, a pair or a whole graph."""
    return await _answer(body, "node", request)


async def letter(body: CounterfactualQuery, request: Request) -> bytes:
    """A decision, its reasons and advice as a printable page, for the person whom they concern."""
    runtime: Runtime = request.app.state.runtime
    caller: Caller = request.scope["caller"]
    served, body = await _admitted(body, "node", runtime, caller)
    require_subject(served, "node")
    model = cast("NodeModel", served.model)
    search = model.letter_search(body)
    first = await runtime.scheduler.answer(caller, served, cast(CounterfactualQuery, search.pending))
    search.take(cast(Explanation, first))
    with suppress(DeadlineExpiredError):  # The answer so far stands.
        while search.pending:
            search.take(cast(Explanation, await runtime.scheduler.answer(caller, served, search.pending)))
    _note(search.answer, caller)
    # Not in a lane, which would refuse the letter of a search that has used up its deadline.
    page = await asyncio.to_thread(model.letter_of, body, search.answer, runtime.settings.letter_template)
    _recorded(search.answer, body, runtime, caller)
    return page.encode(errors="xmlcharrefreplace")


async def counterfactual_batch(body: CounterfactualBatch, request: Request) -> bytes:
    """Many counterfactuals at once. One bad item does not fail the rest."""
    return await _answer_all(body.requests, CounterfactualQuery, request)


async def classify_batch(body: ClassifyBatch, request: Request) -> bytes:
    """Many classifications at once. One bad item does not fail the rest."""
    return await _answer_all(body.requests, ClassifyQuery, request)


async def dynamic_counterfactual(body: DynamicCounterfactualQuery, request: Request) -> bytes:
    """Which edges would have to change for a whole graph to get the other class."""
    return await _answer(body, "dynamic", request)


async def dynamic_classify(body: DynamicClassifyQuery, request: Request) -> bytes:
    """The class that a dynamic model gives a whole graph."""
    return await _answer(body, "dynamic", request)


def add_routes(app: FastAPI) -> None:
    for path, endpoint, reply, tag in (
        ("/counterfactual", counterfactual, Explanation, "Nodes"),
        ("/classify", classify, Classification, "Nodes"),
        ("/counterfactual/batch", counterfactual_batch, Explanations, "Nodes"),
        ("/classify/batch", classify_batch, Classifications, "Nodes"),
        ("/dynamic/counterfactual", dynamic_counterfactual, DynamicExplanation, "Whole graphs"),
        ("/dynamic/classify", dynamic_classify, DynamicClassification, "Whole graphs"),
    ):
        app.post(path, response_model=reply, tags=[tag])(endpoint)
    app.post("/letter", response_class=HTMLResponse, response_model=None, tags=["Nodes"])(letter)


async def _answer(query: Query, kind: BundleKind, request: Request) -> bytes:
    runtime: Runtime = request.app.state.runtime
    caller: Caller = request.scope["caller"]
    served, query = await _admitted(query, kind, runtime, caller)
    answer = await runtime.scheduler.answer(caller, served, query)
    _note(answer, caller)
    return _recorded(answer, query, runtime, caller)


async def _admitted(query: Q, kind: BundleKind, runtime: Runtime, caller: Caller) -> tuple[Served, Q]:
    """Find a query's model, and confine an author's query to their own nodes."""
    reference = own_reference(caller.identity, query.model)
    served = runtime.registry.resident(reference, kind) or await runtime.registry.get(
        reference, kind, caller.arrival + runtime.scheduler.limit(query)
    )
    return served, confined(caller.identity, served, query)


def _recorded(answer: Answer, query: Query, runtime: Runtime, caller: Caller) -> bytes:
    """Write an answer as JSON, and add a counterfactual to any answer log."""
    reply = answer.__pydantic_serializer__.to_json(answer)
    if runtime.answer_log and isinstance(answer, Explanation | DynamicExplanation):
        supposed = isinstance(query, ClassifyQuery) and bool(
            query.text is not None or query.features or query.other_features or query.link_changes
        )
        runtime.answer_log.add(caller, reply, supposed=supposed)
    return reply


def _note(answer: Answer, caller: Caller) -> None:
    """Finish a request's only answer, and put its model and times in the log."""
    _finish(answer, caller)
    caller.logged.update(
        model=answer.model, queue_ms=answer.timing.queue_ms, compute_ms=answer.timing.compute_ms
    )


async def _answer_all(items: Sequence[object], schema: type[ClassifyQuery], request: Request) -> bytes:
    runtime: Runtime = request.app.state.runtime
    caller: Caller = request.scope["caller"]
    caller.logged["items"] = len(items)
    await runtime.scheduler.admit_batch(caller, len(items))
    outcomes: dict[int, Answer | CounterflowError] = {}
    asked: dict[int, tuple[Served, ClassifyQuery]] = {}
    models: dict[str | None, Served] = {}  # A name means one version throughout a batch.
    async for index, item in giving_way(enumerate(items)):
        try:
            query = parse(schema, to_json(item))
            if query.model not in models:
                deadline = caller.arrival + runtime.scheduler.limit(query)
                reference = own_reference(caller.identity, query.model)
                models[query.model] = await runtime.registry.get(reference, "node", deadline)
            asked[index] = models[query.model], confined(caller.identity, models[query.model], query)
        except CounterflowError as error:
            outcomes[index] = error.with_traceback(None)
    outcomes.update(zip(asked, await runtime.scheduler.answer_all(caller, [*asked.values()]), strict=True))
    entries = []
    async for index in giving_way(range(len(items))):
        if isinstance(outcome := outcomes[index], CounterflowError):
            entries.append(
                to_json({"error": problem(error_for(caller.identity, outcome), caller.request_id)})
            )
        else:
            _finish(outcome, caller)
            entries.append(b'{"result":%b}' % _recorded(outcome, asked[index][1], runtime, caller))
    return b'{"results":[%b]}' % b",".join(entries)


def _finish(answer: Answer, caller: Caller) -> None:
    """Set an answer's total time, and note it for the metrics."""
    answer.timing.total_ms = round(1000 * (monotonic() - caller.arrival), 3)
    if isinstance(answer, Explanation):
        caller.answers.append((answer.method, answer.status))
    elif isinstance(answer, DynamicExplanation):
        caller.answers.append(("gracie", answer.status))
