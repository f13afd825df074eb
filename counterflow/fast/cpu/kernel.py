"""The CPU's compiled kernel: one model's weights as arrays, and the calls into the compiled code."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from time import monotonic
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import pad

from counterflow.fast.base import Batch, Results
from counterflow.fast.cpu.arrays import (
    COLUMN,
    DETAIL,
    ECINN,
    ECINN_QUICK,
    INVOLVED,
    NO_MASKS,
    NO_ROWS,
    NODES_LIKE,
    PROGRAM,
    SCHEMA_LIKE,
    SPARSE,
    UNITS,
    Nodes,
    Schema,
    Weights,
)
from counterflow.fast.cpu.compiler import COMPILER
from counterflow.graphs.columns import Columns
from counterflow.graphs.matrices import Matrix
from counterflow.methods.base import Explainer
from counterflow.methods.ecinn import Ecinn
from counterflow.methods.nearest import Nearest
from counterflow.methods.search.budget import Budget
from counterflow.methods.sparse import Sparse
from counterflow.models.conditional_flow import (
    CONTEXT_LEVELS,
    ConditionalFlow,
    ConditionalTwins,
    ConditionalViewer,
)
from counterflow.models.parts import BundleParts
from counterflow.models.statistics import ClassStatistics
from counterflow.models.twins import TwinViewer

if TYPE_CHECKING:
    from counterflow.fast.cpu.compiled import Entries

_BATCH_COLUMNS = 1 << 18
"""Nodes times columns in one call, which sets aside room for every column of every node to change."""
_INSTANT_COLUMNS, _INSTANT_SEARCH_COLUMNS, _INSTANT_CLASSES = 4_096, 64, 32


class CompiledKernel:
    """Runs ECINN and `sparse` on a conditional flow. It accepts nothing until `COMPILER` has the code.

    Attributes:
        instant: A quick pass takes up to about a millisecond.
        instant_search: So does a usual search, and the longest takes a few.
    """

    def __init__(self, parts: BundleParts, viewer: ConditionalViewer, columns: Columns) -> None:
        self._weights = _weights(viewer, float(parts.flow.temperature))
        self._schema = _schema(columns, parts.statistics)
        if (readout := parts.task.readout()) and readout.threshold:
            self._schema = self._schema._replace(gated=readout.threshold[0], least_odds=readout.threshold[1])
        self._nodes = _nodes(parts.graph.x, viewer.cache["context"])
        self._methods: dict[type, int] = {Ecinn: ECINN, Sparse: SPARSE}
        if columns.effort_is_count(columns.costs):
            self._methods[Nearest] = SPARSE
        self._width = len(columns.owner)
        self._capacity = max(1, _BATCH_COLUMNS // self._width)
        self.instant = self._width <= _INSTANT_COLUMNS and len(parts.graph.classes) <= _INSTANT_CLASSES
        self.instant_search = self.instant and self._width <= _INSTANT_SEARCH_COLUMNS

    def accepts(self, classifier: str, explainer: Explainer | None) -> bool:
        known = explainer is None or type(explainer) in self._methods
        return known and classifier == ConditionalFlow.name and COMPILER.entries is not None

    def capacity(self, batch: Batch) -> int:
        priced = type(batch.explainer) is Nearest and batch.bounds is not None and batch.bounds.has_costs
        return self._capacity if self.accepts(batch.classifier, batch.explainer) and not priced else 0

    def classify(self, batch: Batch) -> np.ndarray:
        entries = cast("Entries", COMPILER.entries)
        rows = NO_ROWS if batch.rows is None else batch.rows
        return entries.classify((self._weights, self._nodes_of(batch), batch.aims, rows, self._width))

    def explain(self, batch: Batch, budget: Budget) -> Results:
        entries = cast("Entries", COMPILER.entries)
        _, explainer, aims, rows, bounds, _, quick_only, head_starts, _, held = batch
        if quick_only:
            head_starts = np.empty((len(aims), 2 * self._width + 1))
        arguments = (
            self._weights,
            self._schema,
            self._nodes_of(batch),
            ECINN_QUICK if quick_only else self._methods[type(explainer)],
            aims,
            NO_ROWS if rows is None else rows,
            NO_MASKS if held is None else held,
            *(bounds or (NO_ROWS, self._width + 1, 1.0)),
            NO_ROWS if head_starts is None else head_starts,
            budget.passes,
            budget.deadline - monotonic(),
        )
        table, features, values, ran_out = entries.explain(arguments)
        budget.ran_out |= ran_out
        return Results(table, features, values, head_starts if quick_only else None)

    def for_twins(self, viewers: Mapping[str, TwinViewer]) -> "CompiledTwins | None":
        twins = viewers.get(ConditionalFlow.name)
        return (
            CompiledTwins(twins, self._schema, self._nodes) if isinstance(twins, ConditionalTwins) else None
        )

    def _nodes_of(self, batch: Batch) -> Nodes:
        if batch.viewers is None:
            return self._nodes
        contexts = batch.viewers(batch.classifier).cache["context"]
        return self._nodes._replace(contexts=_array(contexts, torch.float32))


class CompiledTwins:
    """Computes answers' margins under a conditional flow's twins, once `COMPILER` has the code."""

    def __init__(self, twins: ConditionalTwins, schema: Schema, nodes: Nodes) -> None:
        each = [_weights(viewer, 1.0) for viewer in twins.viewers()]
        unread = each[0].shifts[:0]
        tables = zip(*(weights._replace(shifts=unread, blocks=unread)[:-2] for weights in each), strict=True)
        stacked = [torch.stack(list(map(torch.from_numpy, table))).numpy() for table in tables]
        self._model = (
            Weights._make([*stacked, 0.0, 1.0]),
            twins.cache["context"].numpy(),
            float(CONTEXT_LEVELS),
            nodes,
            schema.first,
            schema.columns["categorical"][schema.first[:-1]],
            schema.gated,
            schema.least_odds,
        )

    def accepts(self, classifier: str) -> bool:
        return classifier == ConditionalFlow.name and COMPILER.entries is not None

    def margins(self, aims: np.ndarray, changes: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        entries = cast("Entries", COMPILER.entries)
        return entries.twin_margins((*self._model, aims, changes, NO_ROWS if rows is None else rows))


def _array(tensor: Tensor, dtype: torch.dtype) -> np.ndarray:
    """Convert a tensor in PyTorch, whose memory starts on a cache line. NumPy's would split many loads."""
    return tensor.to(dtype).contiguous().numpy()


def _weights(viewer: ConditionalViewer, temperature: float) -> Weights:
    # In float64, so that neither the caller's precision settings nor a sum of thousands costs digits.
    first, second = ([part.double() for part in layer] for layer in viewer.layers)
    reads = torch.cat([second[0], first[0]])
    scales, shifts = (
        torch.cat(halves) for halves in zip(first[1].T.chunk(2), second[1].T.chunk(2), strict=True)
    )
    biases = torch.cat([first[2].view(2, -1), second[2].view(2, -1)], 1)
    head, half = viewer.head.double(), viewer.halves[0]
    to_first, to_second, prior = (
        torch.cat([viewer.context_weight, viewer.context_bias[None]])
        .double()
        .split([UNITS, UNITS, head.shape[1]], dim=1)
    )
    context = torch.cat([to_first, to_second])
    onto_second = torch.cat([shifts[:half].T, biases[1:, :half]]) @ reads[:half]
    by_class = [prior[:-1].T, head[:half].T @ shifts[:half], head[half:].T @ shifts[half:]]
    onto_logits = torch.stack(by_class, 1).flatten(0, 1)
    class_biases = torch.stack([prior[-1], biases[1] @ head])
    scaling = np.array([[1.0], [0.0]]).repeat(len(reads), axis=1)
    scaling[:, : len(viewer.scaler.factor)] = viewer.scaler.factor.numpy(), viewer.scaler.offset.numpy()
    room = -(-len(second[2]) // UNITS) * UNITS
    outputs = [pad(torch.cat([last, bias[None]]), (0, room - len(bias))) for _, last, bias in (first, second)]
    blocks = torch.cat([block for layer in outputs for block in layer.split(UNITS, dim=1)])
    tables = reads, scales, shifts, blocks, head.T, context, onto_second, onto_logits, class_biases, biases[0]
    singles = [_array(table, torch.float32) for table in tables]
    return Weights._make([scaling, *singles, float(viewer.log_gain), temperature])


def _schema(columns: Columns, statistics: ClassStatistics) -> Schema:
    width, ranks = len(columns.owner), columns.ranks
    floor, ceiling = torch.tensor([-torch.inf, torch.inf]) if columns.possible is None else columns.possible
    facts = vars(columns.scales) | vars(columns) | {"floor": floor, "ceiling": ceiling}
    facts |= {"feature": columns.owner, "word": columns.words, "cost": columns.costs}
    table, details = np.zeros(width, COLUMN), np.zeros(width, DETAIL)
    for each in (table, details):
        for name in cast(tuple[str, ...], each.dtype.names):
            if (values := facts.get(name)) is not None:
                each[name] = values.numpy()
    details["knots"][ranks.columns.numpy()] = np.arange(len(ranks.columns))
    table["bound"] = (
        details["no_fall"] | details["no_rise"] | np.isfinite([details["floor"], details["ceiling"]]).any(0)
    )
    schema = SCHEMA_LIKE._replace(
        columns=table,
        first=np.cumsum([0, *(feature.width for feature in columns.features)], dtype=np.int64),
        latent_means=_array(statistics.latent_means, torch.float32),
        feature_means=_array(statistics.feature_means, torch.float64),
        variances=_array(statistics.variances, torch.float64),
        squared_errors=_array(statistics.squared_errors, torch.float64),
        details=details,
        knots=_array(torch.stack([ranks.values, ranks.ranks]), torch.float64),
        mostly_words=columns.mostly_words,
        any_gradual=columns.gradual is not None,
    )
    if rules := columns.rules:
        follows = csr_array(rules.follows.numpy())
        schema = schema._replace(
            flags=rules.columns.numpy(),
            starts=follows.indptr.astype(np.int64),
            statements=follows.indices.astype(np.int64),
            groups=rules.groups.numpy(),
        )
    if formulas := columns.formulas:
        programs = (*formulas.formulas, *formulas.conditions)
        spans = pairwise(accumulate((len(each.steps) for each in programs), initial=0))
        involved = zip(
            *(part.tolist() for part in (formulas.columns, formulas.movers, formulas.followers)), strict=True
        )
        schema = schema._replace(
            involved=np.array(list(involved), INVOLVED),
            programs=np.array(
                [
                    (*span, each.output, *(each.grid or (0, 1)))
                    for span, each in zip(spans, programs, strict=True)
                ],
                PROGRAM,
            ),
            steps=np.array([step for each in programs for step in each.steps], np.float64),
            tied=formulas.tied.astype(np.float64, order="C"),
            trials=formulas.trials,
        )
    if topics := columns.topics:
        vectors, weights = (_array(part.clone(), torch.float32) for part in topics)
        mixtures = topics.of_classes(statistics.feature_means, columns.scales.typical)
        schema = schema._replace(
            topics=vectors, class_topics=_array(mixtures, torch.float32), word_weights=weights
        )
    return schema


def _nodes(x: Matrix, contexts: Tensor) -> Nodes:
    nodes = NODES_LIKE._replace(contexts=_array(contexts, torch.float32))
    if isinstance(x, np.ndarray):
        values = x.ravel()
    else:
        values = x.data
        nodes = nodes._replace(starts=np.asarray(x.indptr, np.int64), places=np.asarray(x.indices, np.int32))
    if values.dtype == np.float32:
        return nodes._replace(singles=values)
    return nodes._replace(doubles=np.asarray(values, np.float64))
