"""Reading and writing in a folder that others change meanwhile."""

import errno
import os
import stat
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4


def open_file(path: Path) -> BinaryIO:
    """Open a regular file, and refuse a pipe or a device, which might never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(errno.EINVAL, "Not a file")
    return path.open("rb")


def replace_file(path: Path, text: str) -> None:
    """Replace a file atomically: a reader finds the old text or the new, also after a crash."""
    staged = path.with_name(f".{uuid4().hex}")
    try:
        staged.write_text(text, encoding="ascii")
        sync(staged)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
