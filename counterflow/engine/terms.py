"""`Terms`: what people call a model's subjects, classes, features and values."""

import re

from counterflow.features import WORD_PREFIX, has_vocabulary
from counterflow.models.parts import BundleParts
from counterflow.profile import NO_PROFILE

_MEANINGLESS = re.compile(r"[-+]?[\d.]+|true|false|yes|no", re.IGNORECASE)
_WEAK = (
    "This is a weak model. In tests it did little better than guessing, or worse than a simpler model. "
    "Treat all that it says with caution."
)
_LEAKY = (
    "One of the details that this model reads nearly gives the outcome away, so its tests may mean nothing. "
    "Treat all that it says with caution."
)


class Terms:
    """The profile's names and units, with a default for each that it leaves out.

    Attributes:
        noun, plural: What one of the model's nodes or graphs is called, and several.
        label_column: The source's column that held the classes.
        classes: Each class's display name. One such as "-1" means nothing alone, and gets its column's.
        caveat: What a `weak_model` warning comes to, without its figures.
    """

    def __init__(self, parts: BundleParts) -> None:
        graph, profile = parts.graph, parts.guidance.profile or NO_PROFILE
        self._profile, self._features = profile, {feature.name: feature for feature in graph.features}
        usual = "paper" if has_vocabulary(graph.features) else "node"
        typed = graph.data and graph.data.form.node_type
        self.noun = profile.noun or ("graph" if parts.subject == "graph" else typed or usual)
        self.plural = profile.plural or f"{self.noun}s"
        self.caveat = _LEAKY if (graph.reading or {}).get("leaks") else _WEAK
        roles = (graph.reading or {}).get("columns", {})
        self.label_column = column = next((name for name, role in roles.items() if role == "label"), None)
        prefix = "class " if column is None else f"{column} = "
        self.classes = {
            name: profile.classes.get(name) or prefix * bool(_MEANINGLESS.fullmatch(name)) + name
            for name in (() if parts.task.kind == "value" else graph.classes)
        }

    def feature(self, name: str) -> str:
        plain = name.removeprefix(WORD_PREFIX) if self._features[name].word else name
        return self._profile.of(name).label or plain

    def value(self, name: str, value: float | str) -> str:
        """Write a feature's value: a flag as Yes or No, and a number rounded, with its unit."""
        if isinstance(value, str):
            return value
        if self._features[name].kind == "binary":
            return "Yes" if value else "No"
        # A number of four digits may be a year, which takes no comma.
        digits = f"{value:z,.0f}" if abs(value) >= 1e4 else f"{value:z.6g}"
        return f"{digits} {unit}" if (unit := self._profile.of(name).unit) else digits
