"""Building a model's parts from a user's module and graph, for `from_pyg` and `adopt` alike."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from counterflow.errors import OwnModelError, quote
from counterflow.graphs.columns import Scales
from counterflow.graphs.edit import NO_EDIT
from counterflow.graphs.from_pyg import with_labels
from counterflow.graphs.graph import Graph
from counterflow.graphs.guidance import Guidance, check_profile
from counterflow.graphs.matrices import dense
from counterflow.graphs.missing import with_codes
from counterflow.graphs.normalised import norm_of, refuse_rescaling, were_counts
from counterflow.graphs.pyg_template import fresh_copy
from counterflow.graphs.to_pyg import device_of
from counterflow.models.base import Abilities
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.own.abilities import Trial, why_no_links
from counterflow.models.own.calls import Pipeline, find_call, find_part
from counterflow.models.own.columns import find_columns
from counterflow.models.own.copying import guarding_originals, private_copies
from counterflow.models.own.model import Own, all_finite
from counterflow.models.own.outputs import find_output
from counterflow.models.own.probe import draw_cases, find_cut
from counterflow.models.own.setup import Setup, declare, full_profile
from counterflow.models.own.view import OwnViewer, Traits
from counterflow.models.parts import BundleParts, Twins
from counterflow.models.statistics import ClassStatistics
from counterflow.models.task import Task
from counterflow.profile import NO_PROFILE, Profile, mistake
from counterflow.support.precision import full_precision

if TYPE_CHECKING:
    from torch_geometric.data import Data

_REORDERED, _REORDERED_IN_HALF = 50.0, 2_000.0
"""How many times the usual rounding error another order of the links may bring, and in half precision."""


def own_parts(module: Any, graph: Graph, setup: Setup, data: "Data | None" = None) -> BundleParts:
    """Try a copy of the module on its graph, and gather what explaining it takes.

    Args:
        data: What `graph` was read from, if it was. Our form of it must give the very same scores.
    """
    own, layers = _private(module, graph, setup, data)
    dtype = graph.as_pyg.x_dtype
    scales, norm = Scales.fit(graph.features, graph.x), norm_of(graph.x, dtype)
    own.abilities = Abilities(norm=None if setup.transform else norm)
    viewer = own.bind(GraphTensors(graph, scales.scaler))
    y = None if data is None else graph.as_pyg.scored(data).get("y")
    with full_precision(own.temperature.device), torch.no_grad(), torch.random.fork_rng(devices=[]):
        with guarding_originals(layers):
            output = _first_output(own, viewer, setup, data, y)
        weights = [each for layer in layers for each in layer.parameters()]
        for each in weights:  # A lazy layer has had none until now.
            each.requires_grad = False
        graph = declare(own, graph, setup, output, y)
        profile = full_profile(graph, setup, own.task, output.shape[1], dtype)
        graph = with_labels(graph, y) if own.task.kind == "classes" else graph
        scores = all_finite(own.as_scores(output))
        _check_repeats(own, viewer, scores, data)
        halved = any(each.dtype in (torch.float16, torch.bfloat16) for each in weights)
        fixed = _probe(own, viewer, scores, setup.hops, halved)
        twins = _twins(own, scores, graph, setup, data, halved)
    return _guided(own, twins, graph, scores, profile, fixed)


def with_profile(parts: BundleParts, profile: Profile) -> BundleParts:
    """Give a stored model of the user's another profile. Any flow and topics stay."""
    own, graph = cast(Own, parts.classifiers[Own.name]), parts.graph
    scores, setup = parts.logits[Own.name], Setup(profile=profile, from_files=True)
    with full_precision(own.temperature.device), torch.no_grad():
        viewer = own.bind(GraphTensors(graph, parts.scales.scaler))
        width = own.run(viewer.built(viewer.whole(NO_EDIT)), len(scores)).shape[1]
        fixed = find_columns(own, viewer).fixed
    full = full_profile(graph, setup, own.task, width, graph.as_pyg.x_dtype)
    twins = parts.twins[Own.name].models if parts.twins else ()
    guided = _guided(own, twins, graph, scores, full, fixed)
    return replace(
        parts,
        immutable=guided.immutable,
        guidance=replace(guided.guidance, topics=parts.guidance.topics),
        statistics=parts.statistics if parts.has_flow else guided.statistics,
    )


def _guided(
    own: Own,
    twins: Sequence[GraphModule],
    graph: Graph,
    scores: Tensor,
    profile: Profile | None,
    fixed: Sequence[str],
) -> BundleParts:
    """Gather the parts of a model that has been tried, with what its profile and data say of advice."""
    known, norm = graph, norm_of(graph.x, graph.as_pyg.x_dtype)
    if profile is not None:
        check_profile(profile, graph.features, graph.classes)
        if profile.min_survival and not twins:
            raise mistake(("min_survival",), "Survival is told from twins. Give 'twins', or leave it out.")
        # The module goes on reading the codes, which are only kept out of the ranges and ranks.
        graph, known = with_codes(graph, profile, fill=False), with_codes(graph, profile)
    guidance = Guidance.fit(known, profile)
    scales = Scales.fit(known.features, known.x)
    if norm and were_counts(graph.x):
        guidance = replace(guidance, normalised=True)
        # A draft's words all weigh the same.
        words = torch.tensor([feature.word for feature in graph.features for _ in range(feature.width)])
        scales = replace(scales, typical=scales.typical.masked_fill(words, float(scales.typical.median())))
    immutable = guidance.immutable(graph.features, fixed)
    if own.abilities.norm:
        limited = {
            name
            for name, each in (guidance.profile or NO_PROFILE).features.items()
            if each.direction or each.bounds or each.step or each.formula
        }
        refuse_rescaling(graph.features, limited | set(immutable))
        for name, meaning in guidance.protected.items():
            lifted = {"features": {name: {"protected": False}}}
            raise OwnModelError(
                f"{quote(name)} seems to mean {meaning}, and so is protected. But a changed row is rescaled "
                f"as a whole, which would move it. If it may move, give profile={lifted}. Otherwise "
                "normalise raw features in 'transform'."
            )
    return BundleParts(
        graph=graph,
        scales=scales,
        immutable=immutable,
        guidance=guidance,
        classifiers={own.name: own},
        caches={own.name: {}},
        logits={own.name: scores},
        statistics=_statistics(graph, own.task.deciding(profile or NO_PROFILE, graph.classes), scores),
        twins={own.name: Twins(twins, {})} if twins else {},
    )


def _twins(
    own: Own, scores: Tensor, graph: Graph, setup: Setup, data: "Data | None", halved: bool
) -> list[Own]:
    """Wrap copies of the user's twins. Each is called as the model is, and must differ from all others."""
    twins, seen = [], [scores]
    for place, module in enumerate(setup.twins, 1):
        try:
            twin, its = _twin(own, module, graph, setup, data, halved)
        except OwnModelError as error:
            raise OwnModelError(f"Twin {place} cannot stand for a retraining. {error}") from error
        for other in (other for other, each in enumerate(seen) if own.agree(its, each)):
            raise OwnModelError(
                f"Twin {place} gives the very scores of {f'twin {other}' if other else 'the model'}. Give "
                "separate retrainings, and a 'call' that runs the module that it is given."
            )
        twins.append(twin)
        seen.append(its)
    return twins


def _twin(
    own: Own, module: object, graph: Graph, setup: Setup, data: "Data | None", halved: bool
) -> tuple[Own, Tensor]:
    """Try one twin, and return it with its scores."""
    twin, layers = _private(module, graph, setup, data)
    twin.pipeline = twin.pipeline._replace(part=own.pipeline.part)
    if setup.call is None:
        twin.pipeline = twin.pipeline._replace(call=own.pipeline.call)
    twin.task, twin.abilities, twin.traits = own.task, own.abilities, own.traits._replace(cut="whole")
    viewer = twin.bind(GraphTensors(graph, Scales.fit(graph.features, graph.x).scaler))
    with guarding_originals(layers):
        output, expected = (
            each.run(viewer.built(viewer.whole(NO_EDIT)), graph.num_nodes) for each in (twin, own)
        )
    for weight in chain.from_iterable(layer.parameters() for layer in layers):
        weight.requires_grad = False
    kind = find_output(setup.output, output.cpu(), own.task.kind, setup.spell)
    if output.shape != expected.shape or (kind == "probabilities") != (own.traits.output == "probabilities"):
        raise OwnModelError("It must give the same outputs as the model: as many, and on the same scale.")
    scores = all_finite(twin.as_scores(output.cpu()))
    _check_repeats(twin, viewer, scores, data)
    links = not own.abilities.no_links
    if links and Trial(twin, viewer, scores, _REORDERED_IN_HALF if halved else _REORDERED).holds_link_data():
        raise OwnModelError(
            "It holds data of its own for each link, so it cannot follow the model's link edits."
        )
    if own.local:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The model is not local")
            twin.traits = find_cut(viewer, scores, draw_cases(viewer, scores, links=links), setup.hops)
        if not twin.local:
            raise OwnModelError("Its output for a node depends on distant nodes, and the model's does not.")
    return twin, scores


def _private(module: Any, graph: Graph, setup: Setup, data: "Data | None") -> tuple[Own, list[nn.Module]]:
    """Wrap copies of the module and functions, on the module's device. The originals are never called."""
    if not callable(module) and setup.call is None:
        raise OwnModelError(
            f"The model is a {type(module).__name__}, which cannot be called. Give a module, or 'call'."
        )
    (module, call, transform), layers = private_copies(module, setup.call, setup.transform)
    home = torch.device("cpu") if data is None else device_of(data)
    pipeline = Pipeline(transform=transform, node_type=graph.as_pyg.form.node_type, home=home)
    own = Own(module, pipeline._replace(call=call) if call else pipeline, confirm=setup.confirm)
    held = chain.from_iterable(chain(layer.parameters(), layer.buffers()) for layer in layers)
    own.temperature = own.temperature.to(next((each.device for each in held), home))
    return own.eval(), layers


def _first_output(own: Own, viewer: OwnViewer, setup: Setup, data: "Data | None", y: object) -> Tensor:
    """Settle how the module is called, and return its output on the user's own data."""

    def fresh() -> "Data":
        return viewer.built(viewer.whole(NO_EDIT)) if data is None else fresh_copy(data)

    count = viewer.cutter.graph.num_nodes
    if setup.call is None:
        call = find_call(
            own.module, lambda: own.prepared(fresh()), viewer.cutter.data.link_keys, fill_all=setup.from_files
        )
        own.pipeline = own.pipeline._replace(call=call)
    output = own.pipeline.output(own.module, own.prepared(fresh()))
    own.pipeline = own.pipeline._replace(part=find_part(own.pipeline, output, count, _widths(y)))
    output = own.run(fresh(), count).cpu()
    all_finite(output.masked_fill(output.isneginf(), 0))
    return output


def _widths(y: object) -> set[int]:
    """List the widths that scores for the labels `y` could have."""
    if not isinstance(y, Tensor) or not y.dim():
        return set()
    if y[0].numel() > 1 or y.is_floating_point():
        return {y[0].numel()}
    return {1, 2} if y.max() <= 1 else {int(y.max()) + 1}


def _check_repeats(own: Own, viewer: OwnViewer, scores: Tensor, data: "Data | None") -> None:
    """Refuse a module unless our form of the graph gives the scores of the user's own call."""
    if own.agree(viewer.scores(viewer.whole(NO_EDIT)), scores):
        return
    if data is not None and own.agree(own.as_scores(own.run(fresh_copy(data), len(scores)).cpu()), scores):
        raise OwnModelError(
            "The model gives other outputs on a rebuilt copy of the data, so no edit could be checked. Give "
            "the data as plain tensors, with links in edge_index, and make any other form in 'transform'."
        )
    raise OwnModelError(
        "The model gives other outputs each time that it is called, even in evaluation mode, so no answer "
        "could be checked. A common cause is F.dropout without training=self.training, or a transform that "
        "draws at random."
    )


def _probe(own: Own, viewer: OwnViewer, scores: Tensor, hops: int | None, halved: bool) -> list[str]:
    """Set the model's traits and abilities, and return the features that no answer may change."""
    trial = Trial(own, viewer, scores, _REORDERED_IN_HALF if halved else _REORDERED)
    columns, holds_link_data = find_columns(own, viewer), trial.holds_link_data()
    viewer.traits = traits = own.traits._replace(
        hops=Traits().hops if hops is None else hops,
        differentiable=columns.differentiable,
        stepwise=columns.stepwise,
    )
    if halved:
        warnings.warn(
            "In half precision a piece of the graph rounds otherwise than the whole. So every candidate is "
            "run on the whole graph, which is slower.",
            stacklevel=4,
        )
    own.traits = (
        traits
        if halved
        else find_cut(viewer, scores, draw_cases(viewer, scores, links=not holds_link_data), hops)
    )
    no_links = why_no_links(holds_link_data, columns.stale, not own.local and trial.ignores_links())
    needed = " and ".join(f"data.{key}" for key in trial.node_attributes())
    own.abilities = own.abilities._replace(
        features=len(columns.fixed) < len(viewer.cutter.graph.features) and trial.reads_features(),
        settable=() if no_links else tuple(trial.settable()),
        no_links=no_links,
        no_drafts=f"it reads {needed}, which a draft cannot give. Add the node to the data instead"
        if needed
        else None,
    )
    if no_links and not own.abilities.features:
        raise OwnModelError(
            "The model reads no feature of the data that may change, and cannot follow link edits: "
            f"{no_links}."
        )
    return columns.fixed


def _statistics(graph: Graph, task: Task, scores: Tensor) -> ClassStatistics:
    """Find the mean features of each class's nodes. For labels and values, those of all nodes stand in."""
    nodes, count = len(scores), len(graph.classes)
    if task.kind != "classes":
        members = csr_array(np.ones((count, nodes)))
    else:
        decided = (readout.votes(scores) if (readout := task.readout()) else scores).argmax(1).numpy()
        members = csr_array((np.ones(nodes), (decided, np.arange(nodes))), shape=(count, nodes))
    means = torch.from_numpy(dense(members @ graph.x) / members.sum(1).clip(min=1)[:, None])
    unknown = torch.zeros_like(means)
    return ClassStatistics(means[:, :0], means, unknown, unknown.clone(), means[:, :0])
