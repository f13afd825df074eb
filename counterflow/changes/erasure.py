"""Erasing nodes from every file that a store keeps for one name."""

from collections.abc import Iterable
from contextlib import suppress
from typing import cast

import numpy as np
import torch
from pydantic import BaseModel, Field

from counterflow.changes.extension import changed, check_extendable, extended
from counterflow.errors import CounterflowError, InvalidDataError, StoreError, quote
from counterflow.models.base import SubjectKind
from counterflow.models.parts import BundleParts
from counterflow.queries import as_id
from counterflow.render.terminal import Progress, as_text, no_progress
from counterflow.store import Bundle, Ref, Store
from counterflow.store.journal import Journal
from counterflow.store.ledger import digest, removed_among

__all__ = ["Erasure", "forget"]


class Erasure(BaseModel):
    """The result of `forget`. Its text is what the command prints."""

    name: str
    nodes: int
    rewritten: list[str] = Field(description="The versions that held a removed node.")

    def __str__(self) -> str:
        return as_text(
            f"Erased {self.nodes:,} node{'s' * (self.nodes != 1)} from every version of {self.name}, and "
            "from the journal.",
            f"Rewritten: {', '.join(self.rewritten) or 'none'}.",
            "Not undone: the weights, words, categories and statistics that were learnt from them.",
            "Not reached: logs, reports, the hidden .parts folders beside unfinished reports, and copies of "
            "the store. Delete those yourself, and restart any Dask workers, which keep models in memory.",
            f"To learn the weights again without them: counterflow retrain {self.name}, and prune the rest.",
        )


def forget(store: Store, name: str, ids: Iterable[str | int], progress: Progress = no_progress) -> Erasure:
    """Erase nodes from every version of `name`, along with any that were removed before.

    Each version that holds one is rewritten under its own number. An id that the name never had is an error.
    """
    if isinstance(ids, str):
        raise InvalidDataError(f"Give a list of ids, such as [{quote(ids)}], and not one text.")
    wanted, rewritten, faults = {str(as_id(each)) for each in ids}, [], []
    if not (store.root / name).is_dir():
        store.resolve(name)  # Raises the usual error.
    with store.rewriting(name) as (remove, rewrite):
        known, removed = known_ids(store, name), store.ledger(name).removed
        if unknown := sorted(each for each in wanted - known if digest(each) not in removed):
            raise InvalidDataError(
                f"No version of {quote(name)} has the node {quote(unknown[0])} ({len(unknown):,} such in "
                "all). Correct it, or leave it out. Nothing was erased."
            )
        refs = [Ref(name, version) for version in store.versions(name)]
        for ref in refs:
            with suppress(StoreError):  # A damaged one is named at the end.
                _check_rewritable(store.peek(ref), wanted)
        remove(wanted)
        if Journal.path(store.root).exists():
            with Journal.open(store.root) as journal:
                journal.erase(name, wanted)
                for node_id in (each for each in journal.ids(name) if digest(each) in removed):
                    journal.drop_set_aside(name, node_id)
        for done, ref in enumerate(refs):
            progress("Erasing", done, len(refs))
            try:
                if gone := removed_among((bundle := store.peek(ref)).node_ids(), bundle.removed):
                    if bundle.path.is_symlink():
                        raise StoreError(f"{ref} is a link to another folder.")
                    parts = BundleParts.stored(bundle, caches=False)
                    check_extendable(parts, ref, links=True)
                    revision = extended(
                        changed(parts, None, np.array(gone)), bundle, torch.device("cpu")
                    ).revision
                    step = revision.step.model_copy(update={"erased": True})
                    rewrite(bundle, revision._replace(step=step, submitted=bundle.manifest.submitted))
                    rewritten.append(str(ref))
            except CounterflowError as error:
                faults.append(f"{ref}: {error}")
        progress("Erasing", len(refs), len(refs))
    if faults:
        raise StoreError(
            "No version serves these nodes now, but some could not be rewritten, and may still hold their "
            f"rows. Retire those. {' '.join(faults)}"
        )
    return Erasure(name=name, nodes=len(wanted), rewritten=rewritten)


def _check_rewritable(bundle: Bundle, ids: set[str]) -> None:
    if ids.isdisjoint(bundle.node_ids()):
        return
    if cause := BundleParts.stored(
        bundle, caches=False, subject=cast(SubjectKind, bundle.manifest.subject)
    ).why_fixed():
        raise InvalidDataError(
            f"{bundle.ref} cannot be rewritten: {cause}. Publish the model again without these nodes, and "
            "retire that version. Nothing was erased."
        )


def known_ids(store: Store, name: str) -> set[str]:
    """Gather the ids in the files of all readable versions of `name`, and in the journal."""
    known = set[str]()
    for version in store.versions(name):
        with suppress(StoreError):
            known.update(store.peek(Ref(name, version)).node_ids())
    if Journal.path(store.root).exists():
        with Journal.open(store.root) as journal:
            known.update(journal.ids(name))
    return known
