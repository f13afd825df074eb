"""MkDocs hooks that write the reference for the commands, the HTTP API and the Python API from the code.

A page asks for a part with a line such as `<!-- generated: commands -->`.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel
from typer.cli import get_docs_for_click

import counterflow_cli
from service.app import create_app
from service.settings import Settings

ROOT = Path(__file__).parents[1]
_LIMITS = {
    "minimum": "at least {:,.10g}",
    "exclusiveMinimum": "above {:,.10g}",
    "maximum": "at most {:,.10g}",
    "exclusiveMaximum": "below {:,.10g}",
    "maxItems": "up to {:,} items",
    "maxProperties": "up to {:,} items",
    "maxLength": "up to {:,} characters",
}
_MEMBERS = {
    "Contents": [],
    "Feature": ["width"],
    "FeatureProfile": [],
    "Graph": ["blanks"],
    "Profile": ["read"],
    "Rule": [],
    "SourceOptions": [],
}
"""The only public methods and properties of these classes. mkdocs.yml hides others by name."""
Schema = dict[str, Any]


def on_page_markdown(markdown: str, **_: object) -> str:
    parts = {"commands": commands, "routes": routes, "objects": objects, "python": python}
    return re.sub(r"<!-- generated: (\w+) -->", lambda match: "\n\n".join(parts[match[1]]()), markdown)


def commands() -> Iterator[str]:
    """Have Typer describe each command, without the title and the list of commands that it puts first."""
    command = typer.main.get_command(counterflow_cli.app)
    text = get_docs_for_click(obj=command, ctx=typer.Context(command), name="counterflow")
    yield text[text.index("\n## ") :]


def routes() -> Iterator[str]:
    """Describe each route, with its body, its reply and its query parameters."""
    for path, methods in _openapi()["paths"].items():
        for method, route in methods.items():
            yield f"### {method.upper()} {path}\n\n{route['description']}"
            for title, part in (("Body", route.get("requestBody", {})), ("Reply", route["responses"]["200"])):
                schema = part.get("content", {}).get("application/json", {}).get("schema", {})
                if "properties" in schema:
                    yield _fields(schema)
                elif schema:
                    yield f"{title}: {_type(schema)}."
            if given := route.get("parameters"):
                fields = {each["name"]: each["schema"] for each in given}
                required = [each["name"] for each in given if each["required"]]
                yield _fields({"properties": fields, "required": required}, "Parameter")


def objects() -> Iterator[str]:
    """Describe the fields of each object that a body or a reply may hold."""
    for name, schema in _openapi()["components"]["schemas"].items():
        if not name.endswith("ValidationError"):  # FastAPI's own, which the server never sends.
            yield f"### {name}\n\n{schema.get('description', '')}"
            yield _fields(schema) if "properties" in schema else _type(schema)


def python() -> Iterator[str]:
    """Ask mkdocstrings for each public name, once. It cannot read Pydantic's fields, so those are added."""
    seen = set()
    for module in sorted(_public_modules(), key=lambda name: (name == "counterflow.client", name)):
        public = {name: getattr(import_module(module), name) for name in import_module(module).__all__}
        if names := [name for name, value in public.items() if id(value) not in seen]:
            yield f"## {module}"
        for name in names:
            seen.add(id(value := public[name]))
            members = f"\n    options: {{members: {_MEMBERS[name]}}}" if name in _MEMBERS else ""
            yield f"::: {module}.{name}{members}"
            if isinstance(value, type) and issubclass(value, BaseModel) and value is not Settings:
                yield _fields(value.model_json_schema())


def _public_modules() -> Iterator[str]:
    for package in ("counterflow", "training", "service"):
        for path in (ROOT / package).rglob("*.py"):
            if "\n__all__ = " in path.read_text("utf-8"):
                yield ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@cache
def _openapi() -> Schema:
    return create_app(Settings(device="cpu")).openapi()


def _fields(schema: Schema, title: str = "Field") -> str:
    rows = []
    for name, field in schema["properties"].items():
        default = "" if field.get("default") is None else f"`{json.dumps(field['default'])}`"
        needed = "required" if name in schema.get("required", ()) else default
        rows.append((f"`{name}`", _type(field), needed, field.get("description", "")))
    return _table((title, "Type", "Default", "Meaning"), rows)


def _type(schema: Schema, outermost: bool = True) -> str:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](http.md#{name.lower()})" if name in _openapi()["components"]["schemas"] else name
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(dict.fromkeys(_type(each, outermost) for each in choices))
    if "enum" in schema:
        return " or ".join(f"`{json.dumps(each)}`" for each in schema["enum"])
    held = schema.get("items") or schema.get("additionalProperties")
    kind = schema.get("type", "any") + (f" of {_type(held, False)}" if isinstance(held, dict) else "")
    limits = ", ".join(text.format(schema[key]) for key, text in _LIMITS.items() if key in schema)
    return f"{kind} ({limits})" if limits and outermost else kind


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))
