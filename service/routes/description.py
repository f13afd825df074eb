"""The OpenAPI description, with the errors really sent and examples that the default models can answer."""

import copy
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from pydantic_core import to_json
from starlette.staticfiles import StaticFiles

from counterflow.queries import BOTH, ClassifyQuery, CounterfactualQuery
from counterflow.replies import Problem
from service.access.guard import needs_key
from service.models import Examples
from service.problems import MEDIA_TYPE
from service.routes.answers import ClassifyBatch, CounterfactualBatch
from service.routes.bodies import json_response
from service.runtime import Runtime

_ERRORS = {
    "401": "The API key or token is missing or wrong.",
    "403": "That key or token does not allow this.",
    "404": "No such model, node or graph.",
    "405": "This server takes no changes.",
    "409": "An older version is promoted.",
    "413": "The body is too large.",
    "422": "A bad field, class, feature or constraint.",
    "503": "Overloaded, out of time while queued, or not ready. See `Retry-After`.",
}


def openapi(request: Request) -> Response:
    runtime: Runtime = request.app.state.runtime
    keyed = runtime.settings.keyed
    document = copy.deepcopy(request.app.openapi())
    examples: Examples = {}
    for kind in ("node", "dynamic"):
        if served := runtime.registry.default(kind):
            examples |= served.examples
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _add_errors(operation, path, keyed and needs_key(path))
            if method in ("get", "post"):  # Trying an example must not change a node.
                _add_examples(operation, examples.get(f"{method.upper()} {path}") or examples.get(path, {}))
    components = document["components"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    _add_choices(components["schemas"])
    components["schemas"].setdefault("Problem", Problem.model_json_schema())
    if keyed:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return json_response(to_json(document))


async def docs() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Counterflow API",
        swagger_js_url="static/docs/swagger-ui-bundle.js",
        swagger_css_url="static/docs/swagger-ui.css",
        swagger_favicon_url="static/icon.svg",
        swagger_ui_parameters={"tryItOutEnabled": True, "displayRequestDuration": True, "validatorUrl": None},
    )


def add_routes(app: FastAPI) -> None:
    app.get("/openapi.json", include_in_schema=False)(openapi)
    app.get("/docs", include_in_schema=False)(docs)
    app.mount("/static/docs", StaticFiles(packages=[("fastapi_offline", "static")]))


def _add_choices(schemas: dict[str, Any]) -> None:
    """List the registered classifiers and methods in the schemas, where a query's type allows any name."""
    from counterflow.methods.registry import EXPLAINERS
    from counterflow.models.registry import classifiers_by_name

    queries = [schemas[query.__name__] for query in (ClassifyQuery, CounterfactualQuery)]
    queries += [
        schemas[b.__name__]["properties"]["requests"]["items"] for b in (ClassifyBatch, CounterfactualBatch)
    ]
    # Older Pydantic refers to a batch's items, where newer writes them out.
    for fields in (query.get("properties", {}) for query in queries):
        classifiers = [*classifiers_by_name(), *[BOTH] * ("method" in fields)]
        for name, choices in (("classifier", classifiers), ("method", EXPLAINERS)):
            if name in fields:
                text = fields[name].get("anyOf", [fields[name]])[0]
                del text["maxLength"]
                text["enum"] = list(choices)


def _add_errors(operation: dict[str, Any], path: str, keyed: bool) -> None:
    takes_input = "422" in operation["responses"]
    possible = {
        "401": keyed,
        "403": keyed,
        "404": takes_input,
        "405": "202" in operation["responses"],
        "409": "202" in operation["responses"] and "requestBody" in operation,
        "413": "requestBody" in operation,
        "422": takes_input,
        "503": takes_input or path in ("/healthz", "/readyz"),
    }
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for status, meaning in _ERRORS.items():
        if possible[status]:
            operation["responses"][status] = {"description": meaning, "content": content}
    if keyed:
        operation["security"] = [{"key": []}]


def _add_examples(operation: dict[str, Any], examples: Mapping[str, object]) -> None:
    """Add named requests to a route with a body, and example values to the parameters of one without."""
    if "requestBody" in operation and examples:
        named = {name: {"value": value} for name, value in examples.items()}
        operation["requestBody"]["content"]["application/json"]["examples"] = named
    examples = {**examples, "brief": True}  # /docs takes most of a minute to show thousands of features.
    for parameter in operation.get("parameters", ()):
        if parameter["name"] in examples:
            parameter["example"] = examples[parameter["name"]]
