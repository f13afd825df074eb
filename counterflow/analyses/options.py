"""Reading the options that a report or an audit puts to every node."""

import json
from collections.abc import Mapping

from counterflow.errors import InvalidRequestError

Options = Mapping[str, object] | str | None


def read_options(request: Options, to_class: str | int) -> dict[str, object]:
    """Return a query's fields, from a mapping or from JSON, with `to_class` as the target."""
    try:
        options = json.loads(request) if isinstance(request, str) else request or {}
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The request is not JSON: {error}.") from error
    if not isinstance(options, Mapping):
        raise InvalidRequestError('The request must be an object, such as {"method": "nearest"}.')
    if "target_class" in options:
        raise InvalidRequestError("'target_class' is set by 'to_class'. Leave it out of the request.")
    return {**options, "target_class": to_class}
