"""A letter's values, and the Jinja template that lays them out. A user may replace the template."""

import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from counterflow.errors import InvalidDataError, nearest, quote, summarise
from counterflow.render.files import page

_BUILT_IN = Path(__file__).parent / "templates/letter.html"
_LARGEST_FILE = 16 << 20
_SANDBOX = ImmutableSandboxedEnvironment(
    autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_CODE_NAME = "<template>"
"""The file that a traceback gives for the lines of a template that was compiled from text."""


@dataclass(frozen=True)
class ReasonRow:
    """One of the person's details that counts against them, beside the value that is typical of success."""

    what: str
    value: str
    typical: str


@dataclass(frozen=True)
class ChangeRow:
    """One step for the person to take."""

    what: str
    now: str
    after: str


@dataclass(frozen=True, kw_only=True)
class Letter:
    """All that a template gets: worded text about one person, which is empty where it does not apply.

    docs/how-to/letters.md describes each value.
    """

    name: str = ""
    reference: str = ""
    model: str
    synthetic: bool = False
    supposed: list[str] = field(default_factory=list)
    subject: str
    decision: str
    wanted: str
    favourable: bool = False
    probability: str = ""
    basis: str = ""
    reasons_intro: str = ""
    reasons: list[ReasonRow] = field(default_factory=list)
    advice: str = ""
    changes: list[ChangeRow] = field(default_factory=list)
    connections: list[str] = field(default_factory=list)
    consequences: list[str] = field(default_factory=list)
    chance: str = ""
    outlook: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    disclaimer: str = (
        "This letter describes a model, and not the world. It is no promise of a decision, and does not say "
        "that any change would cause a better outcome."
    )


_EMPTY = Letter(model="m@1", subject="decision", decision="Yes", wanted="Yes", favourable=True)
_FULL = Letter(
    **{
        **{name: "text" for name, value in vars(_EMPTY).items() if isinstance(value, str)},
        **{name: ["text"] for name, value in vars(_EMPTY).items() if isinstance(value, list)},
        "synthetic": True,
        "reasons": [ReasonRow("Income", "1", "2")],
        "changes": [ChangeRow("Income", "1", "2")],
    }  # type: ignore[arg-type]
)


class LetterTemplate:
    """The template of one letter's body. Reading it tries it on a full letter and on an empty one.

    Every fault is an `InvalidDataError` that gives the line.
    """

    def __init__(self, path: str | Path) -> None:
        self._name = quote(Path(path).name)
        try:
            tree = _SANDBOX.parse(_read(Path(path)))
            self._check(tree)
            self._template = _SANDBOX.from_string(tree)
        except TemplateSyntaxError as error:
            raise self._fault(error.lineno, f"{str(error.message).rstrip('.')}.") from error
        for sample in (_FULL, _EMPTY):
            self._body(sample)

    def page(self, model: str, letters: Iterable[Letter]) -> Iterator[str]:
        """Yield a page that prints as one letter a sheet, a part at a time."""
        return page("letters.html", title=f"From the model {model}", bodies=map(self._body, letters))

    def _check(self, tree: nodes.Template) -> None:
        """Refuse other files and unknown names, even in a branch that the trials would not reach."""
        for node in tree.find_all((nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)):
            raise self._fault(node.lineno, "A template cannot use other files. Put all of it in this one.")
        unknown = meta.find_undeclared_variables(tree) - vars(_EMPTY).keys()
        # Jinja also lists a name that is set in only some branches.
        unknown -= {each.name for each in tree.find_all(nodes.Name) if each.ctx == "store"}
        for each in tree.find_all(nodes.Name):
            if each.name in unknown:
                remedy = nearest(each.name, vars(_EMPTY))
                raise self._fault(each.lineno, f"There is no value {quote(each.name)}. {remedy}")

    def _body(self, letter: Letter) -> Markup:
        try:
            return Markup(self._template.render(vars(letter)))
        except Exception as error:  # A template's expressions may raise anything.
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == _CODE_NAME]
            raise self._fault(lines[-1] if lines else None, f"{summarise(error)}.") from error

    def _fault(self, line: int | None, reason: str) -> InvalidDataError:
        return InvalidDataError(f"In the template {self._name}{f', line {line}' if line else ''}: {reason}")


def template_of(given: LetterTemplate | str | Path | None) -> LetterTemplate:
    """Return a template that was read already, or read one from its path. None means the built-in one."""
    if given is None:
        return _built_in()
    return given if isinstance(given, LetterTemplate) else LetterTemplate(given)


@cache
def _built_in() -> LetterTemplate:
    return LetterTemplate(_BUILT_IN)


def _read(path: Path) -> str:
    name = f"The template {quote(str(path), 300)}"
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InvalidDataError(f"{name} is over {_LARGEST_FILE >> 20} MiB.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidDataError(f"{name} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InvalidDataError(f"{name} is not UTF-8. Save it as that.") from error
    if not text.strip():
        raise InvalidDataError(f"{name} is empty.")
    return text
