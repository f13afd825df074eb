"""`Setup`, what a user declares about their model, and the task and profile that follow from it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidDataError, OwnModelError, nearest, quote
from counterflow.graphs.from_pyg import named
from counterflow.graphs.graph import Graph
from counterflow.models.own.calls import Call, Transform
from counterflow.models.own.graphs import Possible
from counterflow.models.own.model import Own
from counterflow.models.own.outputs import Output, find_output, find_task, is_one_sided
from counterflow.models.own.probe import MOST_HOPS
from counterflow.models.survival import FEWEST_TWINS
from counterflow.models.task import LABEL_CLASSES, PAIR_CLASSES, RANGE_CLASSES, Task, TaskKind
from counterflow.profile import NO_PROFILE, Profile
from counterflow.queries import as_id


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a user has declared about their model, as `from_pyg` takes it.

    Attributes:
        possible, keep_shape: For a model of whole graphs.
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
    twins: Sequence[object] = ()
    possible: Possible | None = None
    keep_shape: bool = True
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
        if self.twins and len(self.twins) < FEWEST_TWINS:
            raise OwnModelError(
                f"'twins' needs at least {FEWEST_TWINS} retrainings, to see how far they differ. Eight "
                "are better."
            )
        for name, function in (
            ("call", self.call),
            ("transform", self.transform),
            ("possible", self.possible),
        ):
            if function is not None and not callable(function):
                raise OwnModelError(f"{name!r} is a {type(function).__name__}. Give a function.")

    def spell(self, argument: str, value: object) -> str:
        return f"--{argument} {value}" if self.from_files else f"{argument}={value!r}"


def profile_of(given: Profile | Mapping[str, object] | str | Path | None) -> Profile | None:
    """Read a profile that is given as an object, as its fields, or as a file."""
    if given is None:
        return None
    return Profile.read(given) if isinstance(given, str | Path) else Profile.checked(given)


def listed_twins(twins: Iterable[object] | None) -> list[object]:
    if twins is None or isinstance(twins, list | tuple | Iterator | ValuesView | torch.nn.ModuleList):
        return list(twins or ())
    raise OwnModelError(f"'twins' is a {type(twins).__name__}. Give a list of modules.")


def declare(own: Own, graph: Graph, setup: Setup, output: Tensor, y: object) -> Graph:
    """Settle what the output means, and return the graph with its classes."""
    profile = setup.profile or NO_PROFILE
    declared = setup.output, setup.threshold, setup.desired, profile.threshold, profile.desired
    classifies = any(each is not None for each in declared)
    names = None if setup.classes is None else list(setup.classes)
    classifies |= bool(names or graph.classes)
    if (
        own.subject == "pair"
        and output.shape[1] == 1
        and not (setup.task or classifies)
        and is_one_sided(output)
    ):
        setup = replace(setup, task="value")  # Pairs are ranked all the same, and nothing is said of classes.
    kind = find_task(setup.task, output, y, classifies=classifies, spell=setup.spell)
    own.traits = own.traits._replace(output=find_output(setup.output, output, kind, setup.spell))
    width = output.shape[1]
    if kind == "classes":
        if graph.classes and len(graph.classes) != max(width, 2):
            raise OwnModelError(
                f"The model scores {max(width, 2)} classes, but there are {len(graph.classes)}. Check its "
                "arguments, name each output's class with --classes, or give its --task."
            )
        names = names or (list(PAIR_CLASSES) if own.subject == "pair" and width <= 2 else None)
        classes: Sequence[str] = graph.classes or named("classes", names, max(width, 2), "outputs")
        task = Task()
    else:
        classes = LABEL_CLASSES if kind == "labels" else RANGE_CLASSES
        spreads = tuple(output.double().std(0, correction=0).tolist()) if kind == "value" else ()
        task = Task(kind, tuple(named("classes", names, width, "outputs")), spreads)
    own.task = task
    return replace(graph, classes=tuple(classes))


def full_profile(graph: Graph, setup: Setup, task: Task, width: int, dtype: torch.dtype) -> Profile | None:
    """Add to the user's profile the declared decision, and whole steps for an integer tensor's columns."""
    profile = setup.profile or NO_PROFILE
    fractional = (
        []
        if dtype.is_floating_point
        else [f.name for f in graph.features if not f.whole and not f.categories]
    )
    steps = {
        name: profile.of(name).model_copy(update={"step": profile.of(name).step or 1.0})
        for name in fractional
    }
    desired, threshold = _decision(graph.classes, setup, task, width)
    if (desired, threshold) == (None, None) and not steps:
        return setup.profile
    return profile.model_copy(
        update={"desired": desired, "threshold": threshold, "features": profile.features | steps}
    )


def _decision(
    classes: Sequence[str], setup: Setup, task: Task, width: int
) -> tuple[str | None, float | None]:
    """Find the desired class and the threshold. An argument outranks the profile."""
    profile = setup.profile or NO_PROFILE
    wanted = profile.desired if setup.desired is None else as_id(setup.desired)
    threshold = profile.threshold if setup.threshold is None else float(setup.threshold)
    if task.kind == "value" and (wanted, threshold) != (None, None):
        raise OwnModelError(
            "A model of values has no 'threshold' or 'desired'. Give each request its 'min_value' or "
            "'max_value'."
        )
    if wanted is not None and wanted not in classes:
        if isinstance(setup.desired, str) or not str(wanted).isdigit() or int(wanted) >= len(classes):
            raise InvalidDataError(
                f"'desired': There is no class {quote(wanted)}. {nearest(str(wanted), classes)}"
            )
        wanted = classes[int(wanted)]
    if wanted is None and threshold is not None and task.kind == "classes" and width > 1:
        lines = " or ".join(setup.spell("desired", name) for name in classes[:8])
        raise OwnModelError(f"Say which class is decided on from a probability of {threshold:g}: {lines}.")
    return wanted, threshold
