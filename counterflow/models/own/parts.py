"""Building a model's parts from a user's module and graph, for `from_pyg` and `adopt` alike."""

import warnings
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from counterflow.errors import InvalidDataError, OwnModelError, nearest, quote
from counterflow.graphs.columns import Scales
from counterflow.graphs.edit import NO_EDIT
from counterflow.graphs.from_pyg import named, with_labels
from counterflow.graphs.graph import Graph
from counterflow.graphs.guidance import Guidance
from counterflow.graphs.matrices import dense
from counterflow.graphs.normalised import norm_of
from counterflow.graphs.to_pyg import device_of
from counterflow.models.base import Abilities
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.abilities import Trial, why_no_links
from counterflow.models.own.calls import Call, Pipeline, Transform, find_call, find_part
from counterflow.models.own.copying import private_copies
from counterflow.models.own.model import Own, all_finite
from counterflow.models.own.outputs import Output, find_output, find_task
from counterflow.models.own.probe import MOST_HOPS, draw_cases, find_cut
from counterflow.models.own.view import OwnViewer, Traits
from counterflow.models.parts import BundleParts
from counterflow.models.statistics import ClassStatistics
from counterflow.models.task import LABEL_CLASSES, RANGE_CLASSES, Task, TaskKind
from counterflow.profile import NO_PROFILE, Profile
from counterflow.queries import as_id
from counterflow.support.precision import full_precision

if TYPE_CHECKING:
    from torch_geometric.data import Data

_REORDERED, _REORDERED_IN_HALF = 50.0, 2_000.0
"""How many times the usual rounding error another order of the links may bring, and in half precision."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a user has declared about their model, as `NodeModel.from_pyg` takes it.

    Attributes:
        from_files: The graph comes from files, so the module reads all of it, and arguments are flags.
    """

    call: Call | None = None
    transform: Transform | None = None
    task: TaskKind | None = None
    threshold: float | None = None
    desired: str | int | None = None
    classes: Iterable[object] | None = None
    profile: Profile | None = None
    hops: int | None = None
    output: Output | None = None
    confirm: bool | None = None
    from_files: bool = False

    def __post_init__(self) -> None:
        if self.hops is not None and not 0 <= self.hops <= MOST_HOPS:
            raise OwnModelError(f"'hops' is a number from 0 to {MOST_HOPS}, and not {quote(self.hops)}.")
        if self.threshold is not None and not (
            isinstance(self.threshold, float | np.floating) and 0 < self.threshold < 1
        ):
            raise OwnModelError(
                f"'threshold' is a probability between 0 and 1, and not {quote(self.threshold)}."
            )
        for name, function in (("call", self.call), ("transform", self.transform)):
            if function is not None and not callable(function):
                raise OwnModelError(f"{name!r} is a {type(function).__name__}. Give a function.")

    def spell(self, argument: str, value: object) -> str:
        return f"--{argument} {value}" if self.from_files else f"{argument}={value!r}"


def own_parts(module: Any, graph: Graph, setup: Setup, data: "Data | None" = None) -> BundleParts:
    """Try a copy of the module on its graph, and gather what explaining it takes.

    Args:
        data: What `graph` was read from, if it was. Our form of it must give the very same scores.
    """
    own, layers = _private(module, graph, setup, data)
    dtype = vars(torch)[graph.as_pyg.form.x_dtype or "float32"]
    scales, norm = Scales.fit(graph.features, graph.x), norm_of(graph.x, dtype)
    own.abilities = Abilities(norm=None if setup.transform else norm)
    viewer = own.bind(GraphTensors(graph, scales.scaler))
    y = None if data is None else (data if (name := own.pipeline.node_type) is None else data[name]).get("y")
    with full_precision(own.temperature.device), torch.no_grad(), torch.random.fork_rng(devices=[]):
        output = _first_output(own, viewer, setup, data, y)
        for layer in layers:  # A lazy layer has had no weights until now.
            layer.requires_grad_(False)
        graph = with_labels(_declare(own, graph, setup, output, y), y)
        scores = all_finite(own.as_scores(output))
        _check_repeats(own, viewer, scores, data)
        halved = any(
            each.is_floating_point() and each.element_size() < 4
            for layer in layers
            for each in layer.parameters(False)
        )
        fixed = _probe(own, viewer, scores, setup.hops, halved)
    guidance = replace(Guidance.fit(graph, _profile(graph, setup, own.task, dtype)), norm=norm)
    if norm:  # A draft's words all weigh the same.
        words = torch.tensor([feature.word for feature in graph.features for _ in range(feature.width)])
        scales = replace(scales, typical=scales.typical.masked_fill(words, float(scales.typical.median())))
    immutable = guidance.immutable(graph.features, fixed)
    return BundleParts(
        graph=graph,
        scales=scales,
        immutable=immutable,
        guidance=guidance,
        classifiers={own.name: own},
        caches={own.name: {}},
        logits={own.name: scores},
        statistics=_statistics(graph, own.task, scores),
    )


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
        return viewer.built(viewer.whole(NO_EDIT)) if data is None else _copy_of(data)

    count = viewer.cutter.graph.num_nodes
    if setup.call is None:
        call = find_call(own.module, lambda: own.prepared(fresh()), fill_all=setup.from_files)
        own.pipeline = own.pipeline._replace(call=call)
    output = own.pipeline.output(own.module, own.prepared(fresh()))
    own.pipeline = own.pipeline._replace(part=find_part(own.pipeline, output, count, _widths(y)))
    output = own.run(fresh(), count).cpu()
    all_finite(output.masked_fill(output.isneginf(), 0))
    return output


def _copy_of(data: "Data") -> "Data":
    return copy(data).apply(lambda tensor: tensor.detach().cpu().clone())


def _widths(y: object) -> set[int]:
    """List the widths that scores for the labels `y` could have."""
    if not isinstance(y, Tensor) or not y.dim():
        return set()
    if y[0].numel() > 1 or y.is_floating_point():
        return {y[0].numel()}
    return {1, 2} if y.max() <= 1 else {int(y.max()) + 1}


def _declare(own: Own, graph: Graph, setup: Setup, output: Tensor, y: object) -> Graph:
    """Settle what the output means, and return the graph with its classes."""
    classifies = any(each is not None for each in (setup.output, setup.threshold, setup.desired))
    names = None if setup.classes is None else list(setup.classes)
    classifies |= len(names or graph.classes) == 2
    kind = find_task(setup.task, output, y, classifies=classifies, spell=setup.spell)
    own.traits = own.traits._replace(output=find_output(setup.output, output, kind, setup.spell))
    width = output.shape[1]
    if kind == "classes":
        if graph.classes and len(graph.classes) != max(width, 2):
            raise OwnModelError(
                f"The model scores {max(width, 2)} classes, but there are {len(graph.classes)}. Check its "
                "arguments, name each output's class with --classes, or give its --task."
            )
        classes: Sequence[str] = graph.classes or named("classes", names, max(width, 2), "outputs")
        task = Task()
    else:
        classes = LABEL_CLASSES if kind == "labels" else RANGE_CLASSES
        spreads = tuple(output.double().std(0, correction=0).tolist()) if kind == "value" else ()
        task = Task(kind, tuple(named("classes", names, width, "outputs")), spreads)
    own.task = _with_decision(task, classes, setup, width)
    return replace(graph, classes=tuple(classes))


def _with_decision(task: Task, classes: Sequence[str], setup: Setup, width: int) -> Task:
    """Add the desired class and the threshold."""
    wanted = (setup.profile or NO_PROFILE).desired if setup.desired is None else as_id(setup.desired)
    if task.kind == "value":
        if wanted is not None or setup.threshold is not None:
            raise OwnModelError(
                "A model of values has no 'threshold' or 'desired'. Give each request its 'min_value' or 'max_value'."
            )
        return task
    if wanted is not None and wanted not in classes:
        if isinstance(setup.desired, str) or not str(wanted).isdigit() or int(wanted) >= len(classes):
            raise InvalidDataError(
                f"'desired': There is no class {quote(wanted)}. {nearest(str(wanted), classes)}"
            )
        wanted = classes[int(wanted)]
    if wanted is None and setup.threshold is not None and task.kind == "classes" and width > 1:
        lines = " or ".join(setup.spell("desired", name) for name in classes[:8])
        raise OwnModelError(
            f"Say which class is decided on from a probability of {setup.threshold:g}: {lines}."
        )
    desired = None if wanted is None else classes.index(wanted)
    threshold = setup.threshold and float(setup.threshold)
    return task._replace(threshold=threshold, desired=desired, gated=1 if desired is None else desired)


def _check_repeats(own: Own, viewer: OwnViewer, scores: Tensor, data: "Data | None") -> None:
    """Refuse a module unless our form of the graph gives the scores of the user's own call."""
    if own.agree(viewer.scores(viewer.whole(NO_EDIT)), scores):
        return
    if data is not None and own.agree(own.as_scores(own.run(_copy_of(data), len(scores)).cpu()), scores):
        raise OwnModelError(
            "The model gives other outputs on a rebuilt copy of the data, so no edit could be checked. Give the "
            "data as plain tensors, with links in edge_index, and make any other form in 'transform'."
        )
    raise OwnModelError(
        "The model gives other outputs each time that it is called, even in evaluation mode, so no answer could "
        "be checked. A common cause is F.dropout without training=self.training, or a transform that draws at random."
    )


def _probe(own: Own, viewer: OwnViewer, scores: Tensor, hops: int | None, halved: bool) -> list[str]:
    """Set the model's traits and abilities, and return the features that no answer may change."""
    trial = Trial(own, viewer, scores, _REORDERED_IN_HALF if halved else _REORDERED)
    columns, holds_link_data = trial.columns(), trial.holds_link_data()
    viewer.traits = traits = own.traits._replace(
        hops=Traits().hops if hops is None else hops,
        differentiable=columns.differentiable,
        stepwise=columns.stepwise,
    )
    if halved:
        warnings.warn(
            "In half precision a piece of the graph rounds otherwise than the whole. So every candidate is run "
            "on the whole graph, which is slower.",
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
        features=len(columns.fixed) < len(viewer.cutter.graph.features),
        settable=() if no_links else tuple(trial.settable()),
        no_links=no_links,
        no_drafts=f"it reads {needed}, which a draft cannot give. Add the node to the data instead"
        if needed
        else None,
    )
    if no_links and not own.abilities.features:
        raise OwnModelError(f"The model has no feature to change, and cannot follow link edits: {no_links}.")
    return columns.fixed


def _profile(graph: Graph, setup: Setup, task: Task, dtype: torch.dtype) -> Profile | None:
    """Add to the user's profile the desired class, and whole steps for the columns of an integer tensor."""
    profile = setup.profile or NO_PROFILE
    fractional = (
        []
        if dtype.is_floating_point
        else [f.name for f in graph.features if f.kind in ("continuous", "weight")]
    )
    steps = {
        name: profile.of(name).model_copy(update={"step": profile.of(name).step or 1.0})
        for name in fractional
    }
    if task.desired is None and not steps:
        return setup.profile
    desired = None if task.desired is None else graph.classes[task.desired]
    return profile.model_copy(update={"desired": desired, "features": profile.features | steps})


def _statistics(graph: Graph, task: Task, scores: Tensor) -> ClassStatistics:
    """Find the mean features of the nodes of each class. For labels and values, those of all nodes stand in."""
    nodes, count = len(scores), len(graph.classes)
    if task.kind != "classes":
        members = csr_array(np.ones((count, nodes)))
    else:
        decided = (readout.votes(scores) if (readout := task.readout()) else scores).argmax(1).numpy()
        members = csr_array((np.ones(nodes), (decided, np.arange(nodes))), shape=(count, nodes))
    means = torch.from_numpy(dense(members @ graph.x) / members.sum(1).clip(min=1)[:, None])
    unknown = torch.zeros_like(means)
    return ClassStatistics(means[:, :0], means, unknown, unknown, means[:, :0])
