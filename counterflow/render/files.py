"""The files that reports and audits are written to."""

import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from jinja2 import Environment, PackageLoader, StrictUndefined

from counterflow.errors import InvalidRequestError, quote

_TEMPLATES = Environment(
    loader=PackageLoader("counterflow.render"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def extension_of(path: Path, kinds: Collection[str]) -> str:
    """Return the path's extension. Refuse early one not in `kinds`, a folder, or a missing parent."""
    if path.suffix.lower() not in kinds:
        raise InvalidRequestError(f"The name {quote(path.name)} must end in {' or '.join(kinds)}.")
    if path.is_dir() or not path.parent.is_dir():
        fault = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise InvalidRequestError(f"Cannot write {quote(str(path), 300)}: {fault}. Name another file.")
    return path.suffix.lower()


@contextmanager
def replacing(path: Path, staged: Path | None = None) -> Iterator[Path]:
    """Yield a temporary file to write, which replaces `path` only if the block succeeds.

    It gets the permissions of the file that it replaces, and until then only its owner can read it.

    Args:
        staged: Where that file is made, on the same file system. Default: beside `path`.
    """
    staged = staged or path.with_name(f".{uuid4().hex}")
    try:
        staged.unlink(missing_ok=True)
        old = path.stat() if path.exists() else None
        staged.touch(0o600 if old else 0o666)
    except OSError as error:
        raise InvalidRequestError(f"Cannot write {quote(str(path), 300)}: {error.strerror}.") from error
    try:
        yield staged
        if old:
            _protect_like(staged, old)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def _protect_like(path: Path, old: os.stat_result) -> None:
    mode = stat.S_IMODE(old.st_mode)
    try:
        if sys.platform != "win32" and path.stat().st_gid != old.st_gid:
            os.chown(path, -1, old.st_gid)
    except PermissionError:  # What one group was allowed must not pass to another.
        mode &= ~stat.S_IRWXG
    path.chmod(mode)


def page(template: str, **values: object) -> Iterator[str]:
    """Render an HTML page a part at a time, so that a value may be a generator of any length."""
    return _TEMPLATES.get_template(template).generate(**values)


def write_page(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="xmlcharrefreplace") as file:
        file.writelines(parts)
