"""The usual names of files and columns, and finding one among a user's names."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from counterflow.errors import InvalidDataError, nearest, quote

NODE_FILES = {"nodes", "node", "nodelist", "papers", "vertices"}
EDGE_FILES = {"edges", "edge", "edgelist", "links", "citations", "cites", "relationships", "relations"}
FEATURE_FILES = {"features", "feature", "feats", "feat", "embeddings"}
LABEL_FILES = {"labels", "label", "classes", "targets"}

IDS = ({"id"}, {"node_id", "nodeid", "node", "paper_id", "paperid", "vertex"})
LABELS = (
    {"label", "labels", "class", "decision"},
    {"class_label", "target", "outcome"},
    {"category", "subject"},
)
TITLES = ({"title"}, {"name"}, {"label"})
USUAL = {"id", "node_id", "label", "class", "title", "name"}
"""No row of values is likely to hold one of these."""
LINK_LISTS = {"references", "refs", "referenced_works", "cites", "citations", "cited_by", "links", "friends"}
LINK_LISTS |= {"neighbours", "neighbors", "follows", "following", "out_citations", "in_citations"}
SOURCES = {"source", "src", "from", "source_id", "from_id", "start_id", "node1", "node_1", "id1", "id_1"}
SOURCES |= {"citing"}
TARGETS = {"target", "dst", "to", "target_id", "to_id", "end_id", "node2", "node_2", "id2", "id_2", "cited"}
# Neo4j's import headers, as in `age:int`, `memberId:ID(Member)` and `:START_ID`.
_ROLE = re.compile(r":((START_|END_)?ID|LABEL)\b")
_TYPE = r"(?i):(int|long|float|double|boolean|byte|short|char|string|point|\w*(date|time))(\[\])?({.*})?$"


def parts(name: str) -> list[str]:
    """Split a name into lower-case words: `userID`, `User Id` and `user_id` have the same two."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


@lru_cache(2**16)
def key(name: str) -> str:
    """Normalise a name for comparison, without its case, punctuation or Neo4j type."""
    if ":" in name:
        name = role[1] if (role := _ROLE.search(name)) else re.sub(_TYPE, "", name.strip('" '))
    return "_".join(parts(name)) or name.strip()


def untyped(header: Sequence[str]) -> Sequence[str]:
    """Strip the types from a header, if it is one of Neo4j's."""
    return [re.sub(_TYPE, "", name) for name in header] if any(map(_ROLE.search, header)) else header


def called(name: str, words: Collection[str]) -> bool:
    return any(word in words for word in parts(name))


def of_labels(stem: str) -> bool:
    return called(stem, LABEL_FILES) or stem == "y"


def is_index(name: str) -> bool:
    """Whether pandas or R would give a data frame's index this name, or none."""
    return bool(re.fullmatch(r"unnamed_[01](_\d+)?|level_0|index", key(name)))


def id_like(name: str) -> bool:
    pattern = r"(.*_)?(id|uuid|guid)_?\d*|(id|unnamed)_.*|idx|key"
    return is_index(name) or bool(re.fullmatch(pattern, key(name)))


def may_identify(name: str) -> bool:
    """Whether a column of this name holds ids if no value repeats, as `userid` and `Account No.` do."""
    return bool(re.search(r"(?<!pa)(?<!\bb)(?<!_b)id$|(^|_)(no|nr|number|code|key|serial|row)$", key(name)))


def named(wanted: str, names: Sequence[str], flag: str, where: str) -> str:
    """Find the one of `names` that the user means by `flag wanted`."""
    if wanted in names:
        return wanted
    if match := only(
        [name for name in names if key(wanted) in (key(name), key(name.split(":")[0]))], flag, where
    ):
        return match
    raise InvalidDataError(f"{where} has no column {quote(wanted)} for {flag}. {nearest(wanted, names)}")


def usual(tiers: Iterable[Collection[str]], names: Sequence[str], flag: str, where: str) -> str | None:
    """Find the one of `names` in the first tier of usual names that has any."""
    matches = (only([name for name in names if key(name) in tier], flag, where) for tier in tiers)
    return next(filter(None, matches), None)


def only(candidates: Sequence[str], flag: str, where: str) -> str | None:
    if len(candidates) > 1:
        raise InvalidDataError(f"{where} has several candidates: {listed(candidates)}. Choose with {flag}.")
    return candidates[0] if candidates else None


def listed(names: Sequence[str], limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(quote, names[:limit])) + more
