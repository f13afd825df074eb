"""The finished parts of a report, which are kept beside its file so that an interrupted one can resume."""

import json
import os
import shutil
import stat
import struct
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from counterflow.errors import InvalidRequestError, quote

_HEADER = struct.Struct("<IQI")
"""What precedes a part: the lengths of its statuses and of its body, and the checksum of both."""


class Part(NamedTuple):
    """The answers for some subjects in a row: how many have each status, and what the file is to hold."""

    statuses: Mapping[str, int]
    body: bytes


class SavedParts:
    """One report's parts, in order, in a file that only grows.

    Attributes:
        folder: Where that file lies. Only its owner can enter it.
    """

    def __init__(self, folder: Path, file: BinaryIO) -> None:
        self.folder, self._file = folder, file

    def read(self) -> Iterator[Part]:
        """Yield the parts of earlier runs. One that is cut off or damaged is dropped, with all after it."""
        file, size, end = self._file, self._file.seek(0, os.SEEK_END), self._file.seek(0)
        while end + _HEADER.size <= size:
            *lengths, checksum = _HEADER.unpack(file.read(_HEADER.size))
            if not lengths[0] or end + _HEADER.size + sum(lengths) > size:
                break
            statuses, body = map(file.read, lengths)
            if zlib.crc32(body, zlib.crc32(statuses)) != checksum:
                break
            end = file.tell()
            yield Part(json.loads(statuses), body)
        file.truncate(end)

    def add(self, part: Part) -> None:
        """Save the next part, once `read` has ended."""
        statuses = json.dumps(part.statuses).encode()
        header = _HEADER.pack(len(statuses), len(part.body), zlib.crc32(part.body, zlib.crc32(statuses)))
        self._file.writelines([header, statuses, part.body])
        self._file.flush()


@contextmanager
def saved_parts(path: Path, key: str) -> Iterator[SavedParts]:
    """Yield the parts of the report that `key` identifies. If the block succeeds, delete all of `path`'s."""
    folder = _private_folder(path)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout as error:
        raise _unwritable(
            path, "another report is writing it. Wait for that, or name another file"
        ) from error
    with lock:
        finished = False
        try:
            with (folder / f"{key}.parts").open("a+b") as file:
                yield SavedParts(folder, file)
            finished = True
        finally:
            if finished or not any(each.stat().st_size for each in folder.glob("*.parts")):
                shutil.rmtree(folder, ignore_errors=True)


def _private_folder(path: Path) -> Path:
    """Make or find the folder for this user's parts of `path`. Refuse one that others could have filled."""
    user = 0  # What `stat` gives on Windows, where a folder has its parent's permissions.
    if sys.platform != "win32":
        user = os.geteuid()
    whose = sha256(os.fsencode(f"{path.name}/{user}")).hexdigest()[:8]
    folder = path.with_name(f".{path.name[:50]}.{whose}.parts")
    try:
        with suppress(FileExistsError):
            folder.mkdir(0o700)
            return folder
        found = folder.lstat()
    except OSError as error:
        raise _unwritable(path, str(error.strerror)) from error
    shared = sys.platform != "win32" and found.st_mode & 0o077
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != user or shared:
        raise _unwritable(path, f"{quote(folder.name)} beside it is not a folder of yours alone. Delete that")
    return folder


def _unwritable(path: Path, cause: str) -> InvalidRequestError:
    return InvalidRequestError(f"Cannot write {quote(str(path), 300)}: {cause}.")
