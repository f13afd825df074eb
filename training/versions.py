"""The next version of a stored node model: with the same weights revised, or trained again."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, cast

import numpy as np
import torch

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import PARTS, UNLABELLED, Graph, Split
from counterflow.graphs.guidance import Guidance
from counterflow.models.own.parts import with_profile
from counterflow.models.parts import BundleParts
from counterflow.profile import NO_PROFILE, Profile
from counterflow.render.terminal import Progress, no_progress
from counterflow.store import Bundle, Contents, Ref, Store
from counterflow.store.bundle import Manifest
from counterflow.support.devices import resolve_device
from training.fit.recipe import Recipe
from training.fit.splits import complete_split, without_drawn
from training.fit.twins import fit_twins
from training.guidance.topics import fit_topics
from training.pipeline import check_recipe, quality_of, train
from training.successors import check_declarations_kept, extension_mark

__all__ = ["retrain", "revise"]


def revise(
    store: Store,
    reference: str | Ref,
    *,
    profile: Profile | None = None,
    discard: bool = False,
    device: str | torch.device | None = None,
    progress: Progress = no_progress,
) -> Ref:
    """Publish the same weights on the same graph, with twins that are trained afresh, and any new `profile`.

    A user's own model keeps its twins, since only its owner can train it.

    Args:
        discard: Accept a profile that omits part of the stored decision, or a stored limit on advice.
    """
    resolved = resolve_device(device)
    with store.succeeding(reference) as (bundle, publish):
        old, manifest = _parts_of(bundle), bundle.manifest
        _check_codes(old, profile, may_add=False)
        if profile and not discard:
            check_declarations_kept(bundle, profile, manifest.recipe.get("immutable", ()))
        if _is_trained_here(old):
            recipe = replace(_recipe_of(manifest, profile or old.guidance.profile), twins=True)
            check_recipe(old.graph, recipe)
            topics = old.guidance.topics or fit_topics(old.graph)
            guidance = replace(Guidance.fit(old.graph, recipe.profile), topics=topics)
            immutable = guidance.immutable(old.graph.features, recipe.immutable)
            parts = replace(old, guidance=guidance, immutable=immutable)
            to_learn_from = replace(parts, graph=_with_added_labels(parts.graph, bundle))
            parts = replace(parts, twins=fit_twins(to_learn_from, recipe, resolved, progress))
            noted = recipe.as_json() | extension_mark(manifest)
        elif profile is None:
            raise InvalidDataError(
                f"{bundle.ref} is your own model, whose twins only you can train. Give it a --profile, or "
                "publish it again with 'twins'."
            )
        else:
            parts, noted = with_profile(old, profile), manifest.recipe
        return publish(
            Contents(
                kind="node",
                source=manifest.source,
                synthetic=manifest.synthetic,
                seed=manifest.seed,
                recipe=noted,
                metrics=_metrics(old, parts, manifest),
                tensors=parts.tensors(),
                documents=parts.documents(),
                lineage=manifest.lineage,
            )
        )


def retrain(
    store: Store,
    reference: str | Ref,
    *,
    seed: int | None = None,
    profile: Profile | None = None,
    discard: bool = False,
    device: str | torch.device | None = None,
    progress: Progress = no_progress,
) -> Ref:
    """Train again by the stored recipe, on the version's own graph with all its extensions, and publish that.

    Args:
        seed, profile: In place of the stored ones.
        discard: Accept a profile that omits part of the stored decision, or a stored limit on advice.
    """
    resolved = resolve_device(device)
    with store.succeeding(reference) as (bundle, publish):
        parts, manifest = _parts_of(bundle), bundle.manifest
        if not _is_trained_here(parts):
            raise InvalidDataError(
                f"{bundle.ref} is your own model, which only you can train. `publish` or `adopt` the new one "
                "under the same name."
            )
        _check_codes(parts, profile, may_add=True)
        if profile and not discard:
            check_declarations_kept(bundle, profile, manifest.recipe["immutable"])
        recipe = _recipe_of(manifest, profile or parts.guidance.profile)
        graph = without_drawn(_with_added_labels(parts.graph, bundle), parts.drawn)
        recipe = recipe if seed is None else replace(recipe, seed=seed)
        contents = train(graph, recipe, device=resolved, progress=progress)
        return publish(replace(contents, recipe=contents.recipe | extension_mark(manifest)))


def _is_trained_here(parts: BundleParts) -> bool:
    return parts.classifiers[parts.default_classifier].trainable


def _parts_of(bundle: Bundle) -> BundleParts:
    parts = BundleParts.load(bundle)
    if _is_trained_here(parts) and "drawn" not in bundle.document("schema"):
        return replace(parts, drawn=_drawn_parts(parts.graph, bundle.manifest))
    return parts


def _recipe_of(manifest: Manifest, profile: Profile | None) -> Recipe:
    """Read the stored recipe. Format 1 always weighed its classes equally, and does not say so."""
    stored: dict[str, Any] = {"balanced": True} | manifest.recipe
    known = {each.name: stored[each.name] for each in fields(Recipe) if each.name in stored}
    return replace(Recipe(**known), immutable=tuple(stored["immutable"]), profile=profile)


def _drawn_parts(graph: Graph, manifest: Manifest) -> tuple[Split, ...]:
    """Tell which parts of the split of a bundle of format 1 or 2 were drawn, by drawing them again.

    That is not possible once an extension has removed or updated nodes. Then all parts are drawn anew.
    """
    if any(step.removed_nodes or step.updated_nodes for step in manifest.lineage):
        return PARTS
    added, recipe = sum(step.added_nodes for step in manifest.lineage), _recipe_of(manifest, None)
    labels = np.where(np.arange(graph.num_nodes) < graph.num_nodes - added, graph.labels, UNLABELLED)
    split = np.where(labels == UNLABELLED, Split.UNUSED, cast(np.ndarray, graph.split))
    graph = replace(graph, labels=labels, split=split)
    for drawn in (PARTS, PARTS[1:], PARTS[1:2], PARTS[2:]):
        source = without_drawn(graph, drawn)
        with suppress(InvalidDataError):
            if np.array_equal(complete_split(source, recipe.seed_of_split), split):
                return drawn
    return ()


def _with_added_labels(graph: Graph, bundle: Bundle) -> Graph:
    """Make training nodes of those whose labels came with extensions."""
    split = cast(np.ndarray, graph.split)
    added, manifest = split == Split.ADDED, bundle.manifest
    # Version 0.2 left no mark. They come last.
    if not (bundle.removed or any(step.removed_nodes for step in manifest.lineage)):
        first = graph.num_nodes - sum(step.added_nodes for step in manifest.lineage)
        added[first:] = graph.labels[first:] != UNLABELLED
    return replace(graph, split=np.where(added, Split.TRAIN, split).astype(np.int8))


def _check_codes(parts: BundleParts, profile: Profile | None, *, may_add: bool) -> None:
    """Refuse a profile whose codes for "not known" do not fit the stored values, in which they are filled."""
    for feature in parts.graph.features if profile else ():
        old, new = (
            set((each or NO_PROFILE).of(feature.name).missing) for each in (parts.guidance.profile, profile)
        )
        if old - new or (new - old and not may_add):
            again = "`counterflow retrain --profile`" if new > old else "`train` on the data's files"
            raise InvalidDataError(
                f"The profile gives {quote(feature.name)} other 'missing' codes than the model was made "
                f"with. Keep them, or use {again if _is_trained_here(parts) else '`adopt` or `publish`'}."
            )


def _metrics(old: BundleParts, parts: BundleParts, manifest: Manifest) -> dict[str, Any]:
    """Keep the held-out scores, unless they follow a threshold that has changed."""
    if not manifest.metrics or parts.task.readout() == old.task.readout():
        return manifest.metrics
    calibration = manifest.metrics.get("calibration", "balanced")
    kept = {name: value for name, value in manifest.metrics.items() if name == "flow_agreement"}
    return quality_of(parts, balanced=calibration == "balanced") | kept | {"calibration": calibration}
