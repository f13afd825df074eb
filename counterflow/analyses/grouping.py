"""`Grouping`: an audit's `by`, `bands` and `groups`, checked against one model."""

from collections.abc import Collection, Sequence

import numpy as np

from counterflow.analyses.group_tables import GroupSource, read_groups
from counterflow.analyses.groups import Groups
from counterflow.audits import read_bands
from counterflow.engine.engine import Engine
from counterflow.errors import InvalidRequestError, UnknownFeatureError, nearest, quote
from counterflow.graphs.matrices import Matrix, dense

_MOST_GROUPS = 1_000
_MOST_NAMED = 8


class Grouping:
    """What an audit's groups are made from. A table's column outranks a feature of the same name.

    Attributes:
        columns: The names in `by`.
        cells: For those that are the table's, each node's value, by its number.
        unknown_ids: How many of those columns' ids are no node that the model scores.
    """

    def __init__(
        self,
        engine: Engine,
        by: str | Sequence[str],
        bands: Sequence[float] | None,
        groups: GroupSource | None,
    ) -> None:
        self._engine, self._graph = engine, engine.parts.graph
        self._places = {feature.name: place for place, feature in enumerate(self._graph.features)}
        table = {} if groups is None else read_groups(groups)
        known = dict.fromkeys([*table, *self._places])
        self.columns = list(dict.fromkeys(_split(by, known) if isinstance(by, str) else by))
        self.bands = read_bands(bands)
        for name in self.columns or [""]:
            if name not in known:
                raise self._unknown(name, known, table)
        chosen = {name: table[name] for name in self.columns if name in table}
        if groups is not None and not chosen:
            raise InvalidRequestError(f"'by' names no column of 'groups'. {nearest(self.columns[0], table)}")
        numbers = self._numbers({node_id: None for column in chosen.values() for node_id in column})
        self.unknown_ids = sum(node is None for node in numbers.values())
        self.cells = {
            name: {node: value for node_id, value in column.items() if (node := numbers[node_id]) is not None}
            for name, column in chosen.items()
        }

    @property
    def features(self) -> list[str]:
        """Those of the `columns` that the model has too."""
        return [name for name in self.columns if name in self._places]

    def groups(self, nodes: np.ndarray, x: Matrix) -> tuple[Groups, dict[str, Groups]]:
        """Group the `nodes`, whose features are `x`: by all the columns together, and by each alone."""
        parts = {name: self._part(name, nodes, x) for name in self.columns}
        if self.bands and (count := sum(part.numeric for part in parts.values())) != 1:
            raise InvalidRequestError(
                f"'bands' cuts one number, and 'by' names {count or 'none'}: {', '.join(map(quote, parts))}. "
                "A table's column is a number only if every cell can be read as one, and in only one way."
            )
        together = Groups.crossing(list(parts.values()))
        if len(together.names) > _MOST_GROUPS:
            raise InvalidRequestError(
                f"'by' makes {len(together.names):,} groups, and an audit compares at most {_MOST_GROUPS:,}. "
                "Name fewer columns, or ones with fewer values."
            )
        return together, parts

    def display_names(self, groups: Groups) -> list[str]:
        """Name the groups for people: those of one flag Yes and No, and those of one number with its unit."""
        if len(self.columns) > 1 or self.cells:
            return list(groups.names)
        (column,), terms = self.columns, self._engine.terms
        unit = self._engine.parts.guidance.of(column).unit
        flag = self._graph.features[self._places[column]].kind == "binary"
        return [
            name if low is None else terms.value(column, low) if flag else f"{name} {unit or ''}".strip()
            for name, (low, _) in zip(groups.names, groups.spans, strict=True)
        ]

    def _part(self, name: str, nodes: np.ndarray, x: Matrix) -> Groups:
        if name in self.cells:
            return Groups.of_cells([self.cells[name].get(node, "") for node in nodes.tolist()], self.bands)
        (feature, columns), missing = self._engine.parser.vocabulary.feature(name), self._graph.missing
        known = None if missing is None else ~dense(missing[:, [self._places[name]]])[nodes, 0]
        return Groups.of(feature, x[:, columns], known, self.bands)

    def _numbers(self, ids: Collection[str]) -> dict[str, int | None]:
        """Look up each id's node. None means that the model scores no such node."""
        graph = self._graph
        numbers = {
            each: None if (node := graph.find(each)) is None or node >= graph.num_nodes else node
            for each in ids
        }
        if ids and set(numbers.values()) == {None}:
            raise InvalidRequestError(
                f"No id in 'groups' is a node's: it has {quote(next(iter(ids)))}, where the model has such "
                f"as {quote(graph.ids[0])}. A file's ids are in its column 'node_id' or 'id', or else in its "
                "first."
            )
        return numbers

    def _unknown(self, name: str, known: Collection[str], table: Collection[str]) -> InvalidRequestError:
        if not known:
            return InvalidRequestError(
                "An audit groups nodes by a feature, and this model has none. Use `report`, or give the "
                "groups in a table, with --groups or 'groups'."
            )
        protected = list(self._engine.parts.guidance.protected)[:_MOST_NAMED]
        return UnknownFeatureError(
            f"The model has no feature {quote(name)}{', nor has the table of groups' * bool(table)}. "
            f"{nearest(name, known)}"
            + f" Its protected features: {', '.join(map(quote, protected))}."
            * bool(protected)
        )


def _split(by: str, known: Collection[str]) -> list[str]:
    """Split a list of names at its commas, but not at those within a `known` name."""
    pieces, names = by.split(","), []
    while pieces:
        starts = (",".join(pieces[:count]) for count in range(len(pieces), 0, -1))
        found = (form for start in starts for form in (start, start.strip()) if form in known)
        names.append(next(found, pieces[0].strip()))
        pieces = pieces[names[-1].count(",") + 1 :]
    return names
