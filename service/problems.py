"""The service's own errors, and how every error becomes an RFC 9457 problem."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails
from starlette.responses import Response

from counterflow import errors
from counterflow.errors import CounterflowError, InvalidRequestError, quote, reason_of
from counterflow.replies import Problem

MEDIA_TYPE = "application/problem+json"
_FAULTS_SHOWN = 5


class UnauthorizedError(CounterflowError):
    code = "unauthorized"


class ForbiddenError(CounterflowError):
    code = "forbidden"


class WrongHostError(ForbiddenError):
    code = "wrong_host"


class ConflictError(CounterflowError):
    code = "conflict"


class InvalidHttpError(CounterflowError):
    code = "invalid_http"


class UnknownRouteError(CounterflowError):
    code = "unknown_route"


class WrongMethodError(CounterflowError):
    code = "method_not_allowed"

    def __init__(self, message: str, allowed: str) -> None:
        super().__init__(message)
        self.allowed = allowed


class BodyTooLargeError(CounterflowError):
    code = "body_too_large"


class InvalidJsonError(InvalidRequestError):
    code = "invalid_json"


class WrongKindError(InvalidRequestError):
    code = "wrong_model_kind"


class ClientGoneError(CounterflowError):
    """The client hung up, so this appears only in the log and the metrics."""

    code = "client_gone"


class UnavailableError(CounterflowError):
    """The same request may succeed later, or on another replica."""

    code = "not_ready"


class OverloadedError(UnavailableError):
    code = "overloaded"


class DeadlineExpiredError(UnavailableError):
    code = "deadline_expired"


class WorkerLostError(UnavailableError):
    code = "worker_lost"


class OverranError(DeadlineExpiredError):
    """Work had started, and did not end in time."""

    def __init__(
        self,
        message: str = "The model was still at work at the deadline. Allow more time with 'deadline_ms'.",
    ) -> None:
        super().__init__(message)


class SetAsideError(UnavailableError):
    code = "model_set_aside"


class InProgressError(UnavailableError):
    code = "in_progress"


class ShuttingDownError(UnavailableError):
    code = "shutting_down"


class DeviceFailedError(UnavailableError):
    code = "device_failed"


class InternalError(CounterflowError):
    code = "internal_error"

    def __init__(self, message: str = "The server failed on this request. Its log says where.") -> None:
        super().__init__(message)


_STATUSES: dict[type, int] = {
    InvalidHttpError: 400,
    UnauthorizedError: 401,
    ForbiddenError: 403,
    errors.UnknownGraphError: 404,
    errors.UnknownModelError: 404,
    errors.UnknownNodeError: 404,
    UnknownRouteError: 404,
    WrongMethodError: 405,
    ConflictError: 409,
    BodyTooLargeError: 413,
    InvalidRequestError: 422,
    ClientGoneError: 499,
    errors.StoreError: 503,
    UnavailableError: 503,
    CounterflowError: 500,
}
_TITLES = {status.value: status.phrase for status in HTTPStatus} | {499: "Client Closed Request"}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


def problem(error: CounterflowError, request_id: str) -> Problem:
    status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
    return Problem(
        title=_TITLES[status],
        status=status,
        code=error.code,
        detail=str(error),
        request_id=request_id,
        plain=error.plain,
    )


def problem_response(error: CounterflowError, request_id: str) -> Response:
    body = problem(error, request_id)
    headers = {"allow": error.allowed} if isinstance(error, WrongMethodError) else _HEADERS.get(body.status)
    return Response(body.model_dump_json(), body.status, headers, MEDIA_TYPE)


def invalid_fields(
    faults: Sequence[ErrorDetails], schema: type[BaseModel] | None = None
) -> InvalidRequestError:
    """Join Pydantic's validation errors into one. It repeats no value, since one may be huge or not JSON."""
    if faults[0]["type"] == "json_invalid":
        return InvalidJsonError(f"{faults[0]['msg']}. Send one JSON object, in UTF-8.")
    # A union gives one fault for each of its members, which are told as one.
    by_place: dict[tuple[str | int, ...], list[str]] = {}
    for fault in faults[: 4 * _FAULTS_SHOWN]:
        place, reason = _explain(fault, schema)
        by_place.setdefault(place, []).append(reason)
    sentences = [
        f"{quote('.'.join(map(str, place))) if place else 'The request'}: "
        + " or ".join([reasons[0], *(reason.removeprefix("Input should be ") for reason in reasons[1:])])
        for place, reasons in list(by_place.items())[:_FAULTS_SHOWN]
    ]
    return InvalidRequestError(
        " ".join(text if text.endswith((".", "?")) else f"{text}." for text in sentences)
    )


_UNION_MEMBERS = {"bool", "constrained-str", "float", "int", "str"}


def _explain(fault: ErrorDetails, schema: type[BaseModel] | None) -> tuple[tuple[str | int, ...], str]:
    place = tuple(fault["loc"])
    if fault["type"] == "extra_forbidden":
        known = _fields_at(schema, place[:-1])
        return place, f"No such field. {errors.nearest(str(place[-1]), known) if known else 'See /docs.'}"
    if len(place) > 1 and place[-1] in _UNION_MEMBERS:
        place = place[:-1]
    return place, reason_of(fault)


def _fields_at(schema: object, place: tuple[str | int, ...]) -> list[str]:
    """List the fields of the Pydantic model at the path `place` within `schema`, if there is one."""
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return []
    if not place:
        return list(schema.model_fields)
    field = schema.model_fields.get(str(place[0]))
    inner = field and field.annotation
    return _fields_at((get_args(inner) or [inner])[0], place[1:])  # X, of `X | None`
