"""MkDocs hooks that write the reference for the commands, the HTTP API and the Python API from the code.

A page asks for a part with a line such as `<!-- generated: commands -->`.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import typer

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
Schema = dict[str, Any]


def on_page_markdown(markdown: str, **_: object) -> str:
    parts = {"commands": commands, "routes": routes, "objects": objects, "python": python}
    return re.sub(r"<!-- generated: (\w+) -->", lambda match: "\n\n".join(parts[match[1]]()), markdown)


def commands(command: Any = None, name: str = "counterflow") -> Iterator[str]:
    """Describe each command, with a table of its arguments and flags."""
    command = command or typer.main.get_command(counterflow_cli.app)
    if subcommands := vars(command).get("commands"):
        for word, each in sorted(subcommands.items()):
            yield from commands(each, f"{name} {word}")
        return
    yield f"## {name}\n\n{command.help}"
    yield _table(("Argument", "Default", "Meaning"), map(_flag, command.params))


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
    """Ask mkdocstrings for every module that has public names."""
    for package in ("counterflow", "training", "service"):
        files = [path for path in (ROOT / package).rglob("*.py") if "\n__all__ = " in path.read_text("utf-8")]
        names = {".".join(path.relative_to(ROOT).with_suffix("").parts) for path in files}
        for name in sorted({name.removesuffix(".__init__") for name in names} - {package}):
            yield f"::: {name}"


@cache
def _openapi() -> Schema:
    return create_app(Settings(device="cpu")).openapi()


def _flag(given: Any) -> tuple[str, str, str]:
    flags = " / ".join(each for each in given.opts + given.secondary_opts if each.startswith("--"))
    value = given.metavar or "|".join(vars(given.type).get("choices", ()))
    name = f"{flags} {value}".strip() or given.name.upper()
    default = "" if given.default in (None, "") else f"`{given.default}`"
    return f"`{name}`", "required" if given.required else default, given.help or ""


def _fields(schema: Schema, title: str = "Field") -> str:
    rows = []
    for name, field in schema["properties"].items():
        default = "" if field.get("default") is None else f"`{json.dumps(field['default'])}`"
        needed = "required" if name in schema.get("required", ()) else default
        rows.append((f"`{name}`", _type(field), needed, field.get("description", "")))
    return _table((title, "Type", "Default", "Meaning"), rows)


def _type(schema: Schema, outermost: bool = True) -> str:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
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
