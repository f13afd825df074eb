"""Building a model's parts from a user's module and graph, for `from_pyg` and `adopt` alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from counterflow.errors import OwnModelError, quote
from counterflow.graphs.columns import Scales
from counterflow.graphs.edit import NO_EDIT
from counterflow.graphs.from_pyg import class_labels
from counterflow.graphs.graph import Graph
from counterflow.graphs.graph_set import GraphSet
from counterflow.graphs.guidance import Guidance, check_profile
from counterflow.graphs.matrices import dense
from counterflow.graphs.missing import with_codes
from counterflow.graphs.normalised import norm_of, refuse_rescaling, were_counts
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.own.bench import Bench, bench_for
from counterflow.models.own.columns import find_columns
from counterflow.models.own.model import Own, all_finite
from counterflow.models.own.setup import Setup, declare, full_profile
from counterflow.models.parts import BundleParts, Twins
from counterflow.models.statistics import ClassStatistics
from counterflow.models.task import Task
from counterflow.profile import NO_PROFILE, Profile, mistake
from counterflow.support.precision import full_precision

if TYPE_CHECKING:
    from torch_geometric.data import Data


def own_parts(module: Any, graph: Graph, setup: Setup, given: "Data | GraphSet | None" = None) -> BundleParts:
    """Try a copy of the module on its graph, and gather what explaining it takes.

    Args:
        given: What `graph` was read from, if it was. Our form of it must give the very same scores.
    """
    bench = bench_for(module, graph, setup, given)
    own, dtype = bench.own, graph.as_pyg.x_dtype
    with full_precision(own.temperature.device), torch.no_grad(), torch.random.fork_rng(devices=[]):
        output = bench.first_output()
        graph = declare(own, graph, setup, output, bench.y)
        profile = full_profile(graph, setup, own.task, output.shape[1], dtype)
        scores = all_finite(own.as_scores(output), own.subject)
        bench.check_repeats(scores)
        fixed = bench.probe(output)
        twins = _twins(bench, output, setup, lambda twin: bench_for(twin, graph, setup, given))
    labels = class_labels(bench.y, len(scores), len(graph.classes) * (own.task.kind == "classes"))
    parts = _guided(
        own,
        twins,
        replace(graph, labels=labels) if own.subject == "node" and bench.y is not None else graph,
        scores,
        profile,
        fixed,
    )
    return replace(parts, graphs=replace(given, labels=labels)) if isinstance(given, GraphSet) else parts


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
        logits={own.name: scores[:0] if own.subject == "pair" else scores},
        statistics=_statistics(
            graph,
            own.task.deciding(profile or NO_PROFILE, graph.classes),
            scores if own.subject == "node" else None,
        ),
        twins={own.name: Twins(twins, {})} if twins else {},
    )


def _twins(bench: Bench, output: Tensor, setup: Setup, bench_of: Callable[[object], Bench]) -> list[Own]:
    """Wrap copies of the user's twins. Each is called as the model is, and must differ from all others."""
    own, twins, seen = bench.own, [], [bench.own.as_scores(output)]
    for place, module in enumerate(setup.twins, 1):
        try:
            its = (tried := bench_of(module)).as_twin_of(own, output)
        except OwnModelError as error:
            raise OwnModelError(f"Twin {place} cannot stand for a retraining. {error}") from error
        for other in (other for other, each in enumerate(seen) if own.agree(its, each)):
            raise OwnModelError(
                f"Twin {place} gives the very scores of {f'twin {other}' if other else 'the model'}. Give "
                "separate retrainings, and a 'call' that runs the module that it is given."
            )
        twins.append(tried.own)
        seen.append(its)
    return twins


def _statistics(graph: Graph, task: Task, scores: Tensor | None) -> ClassStatistics:
    """Find the mean features of each class's nodes. Where nodes have no class, those of all stand in."""
    nodes, count = graph.num_nodes, len(graph.classes)
    if task.kind != "classes" or scores is None:
        members = csr_array(np.ones((count, nodes)))
    else:
        decided = (readout.votes(scores) if (readout := task.readout()) else scores).argmax(1).numpy()
        members = csr_array((np.ones(nodes), (decided, np.arange(nodes))), shape=(count, nodes))
    means = torch.from_numpy(dense(members @ graph.x) / members.sum(1).clip(min=1)[:, None])
    unknown = torch.zeros_like(means)
    return ClassStatistics(means[:, :0], means, unknown, unknown.clone(), means[:, :0])
