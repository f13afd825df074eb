"""The warning about numbers that seem to be codes for "not known"."""

from collections.abc import Iterator

import tomli_w

from counterflow.errors import quote
from counterflow.graphs.codes import suspicions
from counterflow.graphs.graph import Graph
from counterflow.profile import Profile
from counterflow.support.display import span


def code_warnings(graph: Graph, profile: Profile) -> Iterator[str]:
    """Describe each feature's undeclared codes, with the lines of a profile that would declare them."""
    for name, codes, rows, low, high in suspicions(graph, profile):
        share = f"{rows / graph.num_nodes:.0%}" if 100 * rows >= graph.num_nodes else "under 1%"
        declared = [code for code in profile.of(name).missing if not isinstance(code, str)]
        # The name may need quotes in TOML.
        section = tomli_w.dumps({"features": {name: {}}}).strip()
        yield (
            f"{quote(name)} is {span(low, high)}, but {_joined(codes, ' or ')} in {share} of the rows "
            f'({rows:,}), which looks like a code for "not known" or "not applicable". If it is, write '
            f"`missing = [{_joined(sorted([*declared, *codes]), ', ')}]` under `{section}` in the profile. "
            "If it is a real value, give `bounds` that include it."
        )


def _joined(codes: list[float], mark: str) -> str:
    return mark.join(f"{code:.15g}" for code in codes)
