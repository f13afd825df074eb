"""Private copies of a bundle's files. A mapped file that changes, or goes, would take its reader with it."""

import mmap
import os
import weakref
from collections.abc import Iterable
from tempfile import TemporaryFile
from typing import Self

from counterflow.errors import StoreError


class PrivateCopy:
    """A temporary file with no name, so that nothing can change it and no crash leaves it behind.

    It owns `descriptor`. The file lasts until no process holds or maps it.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.path = f"/dev/fd/{descriptor}"
        weakref.finalize(self, os.close, descriptor)

    @classmethod
    def of(cls, chunks: Iterable[bytes], what: str) -> Self:
        try:
            with TemporaryFile() as file:
                file.writelines(chunks)
                file.flush()
                return cls(os.dup(file.fileno()))
        except OSError as error:
            raise StoreError(
                f"Cannot copy {what} to the temporary folder: {error.strerror}. "
                "Free some space there, or name another with TMPDIR."
            ) from error

    def read(self) -> bytes:
        """Read the whole file through a mapping, since threads and processes would share a position."""
        with mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_READ) as content:
            return content[:]
