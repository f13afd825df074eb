"""Counterfactuals as an algorithm for `torch_geometric.explain.Explainer`."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.explain import Explanation
from torch_geometric.explain.algorithm import ExplainerAlgorithm
from torch_geometric.explain.config import MaskType, ModelMode, ModelReturnType, ModelTaskLevel

from counterflow import answers
from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.models.own.view import Output
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery

__all__ = ["CounterfactualExplainer"]

_MODEL_OPTIONS = ("classes", "feature_names", "kinds", "profile", "hops", "confirm")
_QUERY_OPTIONS = CounterfactualQuery.model_fields.keys() - {*ClassifyQuery.model_fields, "proposal"}
_OUTPUTS: dict[ModelReturnType, Output] = {
    ModelReturnType.raw: "logits",
    ModelReturnType.log_probs: "log_probabilities",
    ModelReturnType.probs: "probabilities",
}


class CounterfactualExplainer(ExplainerAlgorithm):
    """Marks what would have to change about each node of `index` for it to get another class.

    That class is `target_class`, else the explainer's `target` where that is not the prediction, else the
    runner-up. The method follows the masks that are asked for: `sparse` for nodes, `links` for edges, and
    `mixed` for both. `node_mask` is 1 at the changed features and `edge_mask` at the removed links. The
    result also has `answers`, one for each node, and `added_edge_index`, since no mask can show a new link.

    Args:
        options: Fields of `CounterfactualQuery`, and `classes`, `feature_names`, `kinds`, `profile`, `hops`
            and `confirm` as `NodeModel.from_pyg` takes them.
    """

    def __init__(self, method: str | None = None, **options: Any) -> None:
        super().__init__()
        for name in options.keys() - {*_MODEL_OPTIONS, *_QUERY_OPTIONS}:
            known = (*_MODEL_OPTIONS, *sorted(_QUERY_OPTIONS))
            raise InvalidRequestError(f"{quote(name)} is not an option. {nearest(name, known)}")
        self._model_options = {name: options.pop(name) for name in _MODEL_OPTIONS if name in options}
        self._method, self._query_options = method, options
        CounterfactualQuery(node_id="", method=method, **options)
        self._last: tuple[list[nn.Module], list[Tensor], NodeModel] | None = None

    def supports(self) -> bool:
        config = self.model_config
        return config.task_level == ModelTaskLevel.node and config.mode != ModelMode.regression

    def forward(
        self,
        model: nn.Module,
        x: Tensor,
        edge_index: Tensor,
        *,
        target: Tensor,
        index: int | Tensor | None = None,
        **kwargs: Any,
    ) -> Explanation:
        if kwargs or not isinstance(x, Tensor):
            raise InvalidRequestError(
                "The model must be called as model(x, edge_index), on one type of node. Wrap any further "
                "arguments in a module of your own."
            )
        if index is None:
            raise InvalidRequestError("A counterfactual is about one node. Give 'index'.")
        explained = self._node_model(model, x, edge_index)
        nodes = torch.arange(len(x))[torch.as_tensor(index).cpu()].view(-1).tolist()
        found = [self._answer(explained, node, int(target[node])) for node in nodes]
        columns = {feature.name: column for column, feature in enumerate(explained.card().features)}
        changed = torch.zeros(x.shape, device=x.device)
        removed, added = torch.zeros(edge_index.shape[1], device=x.device), []
        for node, answer in zip(nodes, found, strict=True):
            if not answer.valid:
                continue
            changed[node, [columns[change.feature] for change in answer.changes]] = 1
            for edit in answer.link_changes:
                ends = edge_index.new_tensor([[int(edit.source or 0)], [int(edit.target or 0)]])
                if edit.action == "add":
                    added += [ends, ends.flip(0)]
                else:
                    removed[(edge_index == ends).all(0) | (edge_index == ends.flip(0)).all(0)] = 1
        node_masks = {
            MaskType.attributes: changed,
            MaskType.object: changed.amax(1, keepdim=True),
            MaskType.common_attributes: changed.amax(0, keepdim=True),
        }
        return Explanation(
            node_mask=node_masks.get(self.explainer_config.node_mask_type),
            edge_mask=removed if self.explainer_config.edge_mask_type else None,
            added_edge_index=torch.cat([edge_index[:, :0], *added], 1),
            answers=found,
        )

    def _answer(self, model: NodeModel, node: int, target: int) -> answers.Explanation:
        config, options = self.explainer_config, dict(self._query_options)
        by_masks = "sparse" if not config.edge_mask_type else "mixed" if config.node_mask_type else "links"
        if "target_class" not in options:
            wanted = model.card().classes[target]
            options["target_class"] = (
                None if wanted == model.node(str(node), limit=0).predicted_class else wanted
            )
        return model.explain(node_id=node, method=self._method or by_masks, **options)

    def _node_model(self, model: nn.Module, x: Tensor, edge_index: Tensor) -> NodeModel:
        """Return the last call's model, unless the module, its weights or the graph have changed since."""
        state = [x, edge_index, *(each for each in model.state_dict().values() if isinstance(each, Tensor))]
        last = self._last
        if not (last and last[0] == list(model.modules()) and all(map(_same, state, last[1]))):
            output = _OUTPUTS[self.model_config.return_type]
            made = NodeModel.from_pyg(
                model, Data(x=x, edge_index=edge_index), output=output, **self._model_options
            )
            self._last = last = list(model.modules()), [each.detach().clone() for each in state], made
        return last[2]


def _same(one: Tensor, other: Tensor) -> bool:
    return one.device == other.device and torch.equal(one.to_dense(), other.to_dense())
