"""The model that is reported on, rechecked or audited, and what those three share."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.parse import ParsedQuery, Parser
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import InvalidRequestError, field_and_reason
from counterflow.models.parts import BundleParts
from counterflow.render.terminal import progress_bars

if TYPE_CHECKING:
    from counterflow.node_model import NodeModel

Stages = Callable[[str, int, int], None]
"""Is told a stage's name, its steps done, and their total."""


class Subject(NamedTuple):
    model: "NodeModel"
    parts: BundleParts
    vocabulary: Vocabulary
    parser: Parser
    dispatcher: Dispatcher

    def query(self, to_class: str | int, options: Mapping[str, Any]) -> ParsedQuery:
        """The options that hold for every node, checked before any work."""
        if "target_class" in options:
            raise InvalidRequestError("'target_class' is set by 'to_class'. Leave it out of the request.")
        try:
            return self.parser.parse_shared({**options, "target_class": to_class})
        except ValidationError as error:
            raise InvalidRequestError(f"In the request, {field_and_reason(error.errors()[0])}.") from error

    def predicted(self, classifier: str) -> np.ndarray:
        return self.parts.logits[classifier].numpy().argmax(1)

    def ids(self, nodes: np.ndarray) -> list[str]:
        return list(map(self.parts.graph.ids.__getitem__, nodes.tolist()))


def read_request(request: str | Mapping[str, Any] | None) -> dict[str, Any]:
    """A query's options, from a mapping or from JSON."""
    try:
        options = json.loads(request) if isinstance(request, str) else request or {}
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The request is not JSON: {error}.") from error
    if not isinstance(options, Mapping):
        raise InvalidRequestError('The request must be an object, such as {"method": "nearest"}.')
    return dict(options)


@contextmanager
def stages(progress: bool | Stages) -> Iterator[Stages]:
    """Bars for `True`, nothing for `False`, or else the caller's own function."""
    if progress is True:
        with progress_bars() as bars:
            yield bars
    else:
        yield progress or (lambda stage, done, total: None)
