"""From a source to a published bundle, and from one version to the next."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from counterflow.dynamic.graphs import Snapshot
from counterflow.dynamic.oracles import GCN, RULES, GraphFunction
from counterflow.dynamic.state import State
from counterflow.errors import InvalidDataError, quote
from counterflow.store import Bundle, Contents, Ref, Store
from counterflow.support.devices import resolve_device
from training.dynamic.drift import Drift, LapsedAnswer, lapsed_answers
from training.dynamic.learner import Learner
from training.dynamic.options import TREE_CYCLES, Reading, Recipe
from training.dynamic.sources import check_options, chronological, read_snapshots
from training.dynamic.teachers import check_oracle, consult, data_labels, held_out_quality

Say = Callable[[str], None]
_READING, _RECIPE = Reading(), Recipe()


def train(
    source: str | Path,
    name: str,
    store: Store,
    *,
    oracle: str | GraphFunction | None = None,
    since: str | None = None,
    until: str | None = None,
    reading: Reading = _READING,
    recipe: Recipe = _RECIPE,
    device: str | torch.device | None = None,
    say: Say = lambda message: None,
) -> Ref:
    """Learn the first snapshot from the oracle, update on each later one, and publish the result.

    Args:
        oracle: A rule's name, `gcn`, or a function from a NetworkX graph to its class. The default is
            `cycle` for tree-cycles, and else `gcn`.
        since: The first snapshot to use, and `until` the last. A year stands for its months or weeks too.
        say: Is told of progress, and of any input that is left out.
    """
    source, device = str(source), resolve_device(device)
    if oracle is None:
        oracle = "cycle" if source == TREE_CYCLES else GCN
    check_oracle(oracle)
    check_options(source, reading)
    store.prepare(name)

    def wanted(snapshot: str) -> bool:
        low, at, high = (
            chronological(snapshot if bound is None else bound) for bound in (since, None, until)
        )
        return low <= at and (at <= high or snapshot.startswith(f"{until}-"))

    rule = RULES.get(oracle) if isinstance(oracle, str) else None
    snapshots = read_snapshots(source, reading, wanted, rule=rule, seed=recipe.seed, warn=say)
    if (first := next(snapshots, None)) is None:
        bounded = " from --since to --until" if since or until else ""
        raise InvalidDataError(f"{source} has no graphs{bounded}. Choose another source or range.")
    learner = Learner.start(first, consult(oracle, first, recipe, device), recipe, device)
    say(f"Snapshot {first.name}: learnt {len(first.records):,} graphs from the oracle.")
    updates = []
    for snapshot in snapshots:
        updates.append(asdict(drift := learner.update(snapshot)))
        say(f"Snapshot {snapshot.name}: updated on {drift.used:,} of {drift.graphs:,} graphs.")
    contents = _contents(
        learner.state(), source, source == TREE_CYCLES, reading, recipe, updates, parent=None
    )
    return store.publish(name, contents)


@dataclass(frozen=True)
class Update:
    """What `update` published. Of `answers_checked` valid answers of `parent`, `lapsed` no longer hold."""

    model: str
    parent: str
    classes: tuple[str, str]
    drift: Drift
    answers_checked: int
    lapsed: list[LapsedAnswer]


def update(
    source: str | Path,
    reference: str,
    store: Store,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    columns: Sequence[str] = (),
    device: str | torch.device | None = None,
    say: Say = lambda message: None,
) -> Update:
    """Learn the first snapshot of `source` that is later than the model's, and publish the next version.

    A bare name means its newest version, even if another is promoted, so that updates follow on each other.
    The file is read as the model's first was, but for any of `encoding`, `decimal` and `columns`.
    """
    source = str(source)
    name = store.resolve(reference).name
    bundle = store.open(Ref(name, store.versions(name)[-1]) if reference == name else reference)
    old, manifest = State.load(bundle, resolve_device(device)), bundle.manifest
    store.prepare(name)
    reading, recipe = Reading(**manifest.recipe["reading"]), Recipe(**manifest.recipe["training"])
    given: dict[str, Any] = {"encoding": encoding, "decimal": decimal, "columns": columns}
    given = {option: value for option, value in given.items() if value}
    check_options(source, Reading(**given))
    snapshot = _next_snapshot(source, replace(reading, **given), bundle, old, say)
    learner = Learner.resume(old, recipe)
    drift, new = learner.update(snapshot), learner.state()
    checked, lapsed = lapsed_answers(old, new)
    updates = [*manifest.metrics["updates"], asdict(drift)]
    contents = _contents(new, source, manifest.synthetic, reading, recipe, updates, parent=str(bundle.ref))
    documents = {**contents.documents, "lapsed": [asdict(answer) for answer in lapsed]}
    ref = store.publish(name, replace(contents, documents=documents))
    return Update(str(ref), str(bundle.ref), new.teacher.classes, drift, checked, lapsed)


def _next_snapshot(source: str, reading: Reading, bundle: Bundle, state: State, say: Say) -> Snapshot:
    manifest, latest = bundle.manifest, state.snapshots[-1].name
    if source == TREE_CYCLES:
        if not (manifest.source == TREE_CYCLES and manifest.synthetic):
            raise InvalidDataError(
                f"{bundle.ref} learnt from {manifest.source}, not from the built-in {TREE_CYCLES}. Name the "
                "file that holds its next snapshot."
            )
        reading = replace(reading, snapshots=int(latest) + 2)
    offered = []

    def is_new(name: str) -> bool:
        offered.append(name)
        return chronological(name) > chronological(latest)

    rule = RULES.get(state.teacher.name)
    snapshot = next(read_snapshots(source, reading, is_new, rule=rule, seed=manifest.seed, warn=say), None)
    if snapshot is None:
        raise InvalidDataError(
            f"{source} has no snapshot after {quote(latest)}, the latest of {bundle.ref}. Give newer data."
        )
    if source != TREE_CYCLES and any(chronological(name) <= chronological(latest) for name in offered):
        say(f"{source} is not read up to snapshot {latest}, which {bundle.ref} has already.")
    if later := sum(chronological(name) > chronological(snapshot.name) for name in offered):
        say(f"{source} has {later:,} more after snapshot {snapshot.name}. Update again for each.")
    return snapshot


def _contents(
    state: State,
    source: str,
    synthetic: bool,
    reading: Reading,
    recipe: Recipe,
    updates: list[dict[str, Any]],
    parent: str | None,
) -> Contents:
    return Contents(
        kind="dynamic",
        source=Path(source).name,
        synthetic=synthetic,
        seed=recipe.seed,
        recipe={"reading": asdict(reading), "training": asdict(recipe), "parent": parent},
        metrics=_quality(state) | {"updates": updates},
        tensors=state.tensors(),
        documents=state.documents(),
    )


def _quality(state: State) -> dict[str, Any]:
    """Score the model on held-out graphs of the first snapshot, the only one with the oracle's labels."""
    labels = state.teacher.first_labels
    quality = held_out_quality(state.assessment.classes[: len(labels)], labels)
    caveat = _caveat(quality, "The model", "the oracle")
    if state.teacher.name == GCN:
        quality["oracle"] = held_out_quality(labels, data_labels(state.snapshots[0])[1])
        caveat = _caveat(quality["oracle"], "The GCN oracle", "the data's labels") or caveat
    return quality | {"caveat": caveat}


def _caveat(quality: dict[str, Any], pupil: str, teacher: str) -> str | None:
    accuracy, baseline = quality["accuracy"], quality["majority_baseline"]
    if quality["held_out"] < 10:
        return f"Only {quality['held_out']} graphs could be held out, too few to tell how good the model is."
    if accuracy > baseline + (1 - baseline) / 5:
        return None
    return (
        f"{pupil} agrees with {teacher} on {accuracy:.0%} of held-out graphs, and always naming the larger "
        f"class gets {baseline:.0%}. Its answers say little."
    )
