"""Counterfactuals as an algorithm for `torch_geometric.explain.Explainer`."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.explain import Explanation, HeteroExplanation
from torch_geometric.explain.algorithm import ExplainerAlgorithm
from torch_geometric.explain.config import (
    ExplanationType,
    MaskType,
    ModelMode,
    ModelReturnType,
    ModelTaskLevel,
)
from torch_geometric.visualization import visualize_graph

from counterflow.answers import Explanation as Answer
from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.features import first_columns
from counterflow.graphs.edit import LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.link_changes import link_edits
from counterflow.models.own.outputs import Output
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery

__all__ = ["CounterfactualExplainer"]

_MODEL_OPTIONS = (
    *(
        "transform",
        "directed",
        "task",
        "threshold",
        "desired",
        "node_type",
        "classes",
        "feature_names",
        "attribute_names",
    ),
    *("kinds", "profile", "hops", "confirm"),
)
_QUERY_OPTIONS = CounterfactualQuery.model_fields.keys() - {*ClassifyQuery.model_fields, "proposal"} | {
    "label"
}
_OUTPUTS: dict[ModelReturnType, Output] = {
    ModelReturnType.raw: "logits",
    ModelReturnType.log_probs: "log_probabilities",
    ModelReturnType.probs: "probabilities",
}


class CounterfactualExplainer(ExplainerAlgorithm):
    """Marks what would have to change about each node of `index` for the model to decide otherwise.

    The goal is `target_class`, or `min_value` and `max_value`. Else it is a phenomenon's `target`, or else
    the desired class or the runner-up. The method follows the masks that are asked for: `sparse` for nodes,
    `links` for edges, and `mixed` for both. `node_mask` is 1 at the changed features, and `edge_mask` at the
    links that are removed or altered. No mask can show a new link, so the result also has `added_edge_index`,
    and for each node of `index` whether an answer was `found`, and its entry in `answers`.

    Args:
        options: Fields of `CounterfactualQuery`, and arguments of `NodeModel.from_pyg` but for `call`, `ids`
            and `output`.
    """

    def __init__(self, method: str | None = None, **options: Any) -> None:
        super().__init__()
        for name in options.keys() - {*_MODEL_OPTIONS, *_QUERY_OPTIONS}:
            known = (*_MODEL_OPTIONS, *sorted(_QUERY_OPTIONS))
            raise InvalidRequestError(f"{quote(name)} is not an option. {nearest(name, known)}")
        self._model_options = {name: options.pop(name) for name in _MODEL_OPTIONS if name in options}
        self._method, self._query_options = method, options
        CounterfactualQuery(node_id="", method=method, **options)
        self._last: tuple[list[object], NodeModel] | None = None

    def supports(self) -> bool:
        return self.model_config.task_level == ModelTaskLevel.node

    def forward(
        self,
        model: nn.Module,
        x: Tensor | dict[str, Tensor],
        edge_index: Tensor | dict[tuple[str, str, str], Tensor],
        *,
        target: Tensor,
        index: int | Tensor | None = None,
        **kwargs: Any,
    ) -> Explanation | HeteroExplanation:
        if index is None:
            raise InvalidRequestError("A counterfactual is about one node. Give 'index'.")
        explained = self._node_model(model, x, edge_index, kwargs, target)
        try:
            nodes = torch.arange(explained.card().nodes)[torch.as_tensor(index).cpu()].view(-1).tolist()
        except IndexError as error:
            raise InvalidRequestError(f"'index' does not fit the model's nodes: {error}.") from error
        answers = [self._answer(explained, node, target[node]) for node in nodes]
        found = {node: answer for node, answer in zip(nodes, answers, strict=True) if answer.valid}
        explanation = HeteroExplanation() if isinstance(x, dict) else _Explanation()
        explanation.answers = answers
        explanation.found = torch.tensor([answer.valid for answer in answers], device=target.device)
        self._mark(explanation, x, explained._engine.parts.graph, found)
        for node, answer in found.items():
            if not answer.changes and {edit.action for edit in answer.link_changes} == {"add"}:
                warnings.warn(
                    f"The answer for node {node} only adds links, which no mask can show. See "
                    "added_edge_index.",
                    stacklevel=2,
                )
        return explanation

    def _mark(self, explanation: Any, x: Any, graph: Graph, found: Mapping[int, Answer]) -> None:
        """Write the masks and the new links of the answers that were `found`."""
        config = self.explainer_config
        scored, columns, device = (
            graph.as_pyg.form.node_type,
            first_columns(graph.features),
            explanation.found.device,
        )
        for node_type, rows in (x.items() if scored else [(None, x)]) if config.node_mask_type else ():
            changed = torch.zeros(len(rows), rows[0].numel(), device=device)
            for node, answer in found.items() if node_type == scored else ():
                for change in answer.changes:
                    changed[
                        node if change.node_id is None else graph.rows[change.node_id],
                        columns[change.feature],
                    ] = 1
            masks = {
                MaskType.attributes: changed,
                MaskType.object: changed.amax(1, keepdim=True),
                MaskType.common_attributes: changed.amax(0, keepdim=True),
            }
            (explanation[node_type] if scored else explanation).node_mask = masks[config.node_mask_type]
        edits = (
            link_edits("link_changes", each.link_changes, Subject((node,)), graph)
            for node, each in found.items()
        )
        added = {}
        for edge_type, (reached, new) in graph.as_pyg.by_edge_type(LinkEdits.joined(edits)).items():
            added[edge_type] = torch.from_numpy(new).to(device)
            if config.edge_mask_type:
                store = explanation[edge_type] if scored else explanation
                store.edge_mask = torch.from_numpy(reached).to(device, torch.float32)
        # In a type's own store, PyG would take it for an attribute of that type's links.
        explanation.added_edge_index = added if scored else added[None]

    def _answer(self, model: NodeModel, node: int, target: Tensor) -> Answer:
        config, options, card = self.explainer_config, dict(self._query_options), model.card()
        by_masks = "sparse" if not config.edge_mask_type else "mixed" if config.node_mask_type else "links"
        has_goal = options.keys() & {"target_class", "min_value", "max_value"}
        if config.explanation_type == ExplanationType.phenomenon and not has_goal:
            now = model.classify(node_id=node, label=options.get("label"))
            wanted = target.view(-1)[card.labels.index(now.label) if now.label else 0]
            if now.value is not None:
                options["min_value" if wanted > now.value else "max_value"] = float(wanted)
            elif not 0 <= wanted < len(card.classes):
                raise InvalidRequestError(
                    f"The target of node {node} is {wanted}, which is no class. Give one."
                )
            elif card.classes[int(wanted)] != now.predicted_class:
                options["target_class"] = card.classes[int(wanted)]
        return model.explain(node_id=node, method=self._method or by_masks, **options)

    def _node_model(
        self, model: nn.Module, x: Any, edge_index: Any, kwargs: dict[str, Any], target: Tensor
    ) -> NodeModel:
        """Return the last call's model, unless the module, its weights or its arguments have changed."""
        state = [*model.modules(), *_leaves([model.state_dict(), x, edge_index, kwargs])]
        if self._last and len(state) == len(self._last[0]) and all(map(_same, state, self._last[0])):
            return self._last[1]
        config, options = self.model_config, dict(self._model_options)
        has_labels = config.mode == ModelMode.binary_classification and target.numel() > (
            len(target) if isinstance(x, dict) or x is None else len(x)
        )
        options.setdefault(
            "task", "value" if config.mode == ModelMode.regression else "labels" if has_labels else "classes"
        )
        if isinstance(x, dict) and len(fitting := [name for name in x if len(x[name]) == len(target)]) == 1:
            options.setdefault("node_type", fitting[0])
        is_matrix = any(
            each.layout != torch.strided for each in _leaves(edge_index) if isinstance(each, Tensor)
        )
        if is_matrix and self.explainer_config.edge_mask_type:
            raise InvalidRequestError(
                "An edge mask needs the links as edge_index. Or use NodeModel.from_pyg."
            )
        data, call = _as_data({"x": x, "adj_t" if is_matrix else "edge_index": edge_index} | kwargs)
        made = NodeModel.from_pyg(model, data, call=call, output=_OUTPUTS[config.return_type], **options)
        self._last = [each.detach().clone() if isinstance(each, Tensor) else each for each in state], made
        return made


class _Explanation(Explanation):
    """An explanation whose drawing shows the new links too."""

    def visualize_graph(
        self, path: str | None = None, backend: str | None = None, node_labels: list[str] | None = None
    ) -> None:
        mask = self.get("edge_mask", torch.zeros(self.edge_index.shape[1], device=self.edge_index.device))
        weights = torch.cat([mask, mask.new_ones(self.added_edge_index.shape[1])])
        visualize_graph(
            torch.cat([self.edge_index, self.added_edge_index], 1), weights, path, backend, node_labels
        )


@dataclass(frozen=True)
class _Call:
    """Calls a module as PyG's explainer does: with x, the links, and further arguments by name.

    Attributes:
        keys: For each argument in the data, its attribute and, if it is a dict, its types.
        others: The arguments that are no tensors.
    """

    keys: Mapping[str, tuple[str, list[Any] | None]]
    others: Mapping[str, object]

    def __call__(self, module: nn.Module, data: Data) -> object:
        given = {
            name: data.stores[0].get(key) if types is None else {each: data[each][key] for each in types}
            for name, (key, types) in self.keys.items()
        }
        x, links = (given.pop(name) for name in list(given)[:2])
        return module(x, links, **given, **self.others)


def _as_data(arguments: Mapping[str, Any]) -> tuple[Data, _Call]:
    """Put a call's tensors into a `Data` or `HeteroData`, so that edits keep them in step."""
    data, keys = HeteroData() if isinstance(arguments["x"], dict) else Data(), dict[str, Any]()
    for name, value in arguments.items():
        if isinstance(value, dict) and isinstance(data, HeteroData):
            data.set_value_dict(key := name.removesuffix("_dict"), value)
            keys[name] = key, list(value)
        elif isinstance(value, Tensor) or len(keys) < 2:
            data[name], keys[name] = value, (name, None)
    return data, _Call(keys, {name: value for name, value in arguments.items() if name not in keys})


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, Mapping | list):
        for part in [*value, *value.values()] if isinstance(value, Mapping) else value:
            yield from _leaves(part)
    else:
        yield value


def _same(one: object, other: object) -> bool:
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        return (one.device, one.dtype) == (other.device, other.dtype) and torch.equal(
            one.to_dense(), other.to_dense()
        )
    return one is other or (isinstance(one, str | int | float | tuple) and one == other)
