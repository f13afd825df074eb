"""Checks that a name's next version does not lose, by accident, what the current one holds."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from counterflow.errors import DamagedBundleError, InvalidDataError, quote
from counterflow.profile import NO_PROFILE, Profile
from counterflow.store import Bundle, Ref, Store
from counterflow.store.bundle import Manifest

_SHOWN = 8


def is_extended(manifest: Manifest) -> bool:
    """Tell whether a version's graph has changes that did not come from the files that it was trained on."""
    return "extended" in manifest.recipe or any(not step.erased for step in manifest.lineage)


def extension_mark(manifest: Manifest) -> dict[str, bool]:
    """Return what a successor's recipe needs for `is_extended`, since a retraining clears the lineage."""
    return {"extended": True} if is_extended(manifest) else {}


def check_replaceable(
    store: Store, name: str, ids: Sequence[str], profile: Profile | None, immutable: Iterable[str] = ()
) -> None:
    """Refuse a version from files if the newest or the promoted one has extensions or declares more."""
    for version in sorted({*store.versions(name)[-1:], store.promoted(name) or 0} - {0}, reverse=True):
        with suppress(DamagedBundleError):  # Training again is how a damaged version is replaced.
            if (bundle := store.peek(Ref(name, version))).manifest.kind == "node":
                _check_unextended(bundle, ids)
                check_declarations_kept(bundle, profile, immutable)


def check_declarations_kept(bundle: Bundle, profile: Profile | None, immutable: Iterable[str]) -> None:
    """Refuse a profile that is silent on part of the bundle's decision, or on one of its limits on advice."""
    stored = Profile.checked(bundle.document("schema").get("profile") or {})
    before = _declarations(stored, bundle.manifest.recipe.get("immutable", ()))
    after = _declarations(profile or NO_PROFILE, immutable)
    if dropped := [text for key, text in before.items() if key not in after]:
        more = f", and {len(dropped) - _SHOWN:,} more" * (len(dropped) > _SHOWN)
        raise InvalidDataError(
            f"{bundle.ref} declares what the new version would lack: {', '.join(dropped[:_SHOWN])}{more}. "
            "Declare it again in --profile. To drop it on purpose, give --discard (discard=True in Python)."
        )


def _check_unextended(bundle: Bundle, ids: Sequence[str]) -> None:
    if not is_extended(bundle.manifest):
        return
    lacking = len(set(bundle.node_ids()).difference(ids))
    files = f"lack {lacking:,} of its nodes" if lacking else "have all its nodes, but may lack other changes"
    keep = (
        "To keep them, bring the files up to date first"
        if bundle.manifest.runs_users_code
        else f"To keep them, run 'counterflow retrain {bundle.ref}'"
    )
    raise InvalidDataError(
        f"{bundle.ref} has changes from 'extend' or from submissions, and these files {files}. {keep}. "
        "To publish only what the files hold, give --discard."
    )


def _declarations(profile: Profile, immutable: Iterable[str]) -> dict[tuple[str, ...], str]:
    """Describe each setting that decides a class or restricts advice, under a key that omits its value."""
    found: dict[tuple[str, ...], str] = {
        (key,): f"{key} = {value!r}"
        for key in ("desired", "threshold", "min_survival")
        if (value := vars(profile)[key]) is not None
    }
    found |= {(name, "direction"): f"that {quote(name)} is immutable" for name in immutable}
    for name, own in profile.features.items():
        for key in ("protected", "direction", "bounds", "formula"):
            if (value := vars(own)[key]) is not None:
                found[name, key] = f"{key} = {value!r} for {quote(name)}"
    return found | {("rules", "", str(rule)): f"the rule {rule}" for rule in profile.rules or ()}
