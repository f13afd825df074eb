"""`AnswerLog`, the record of who was told what."""

import logging
import os
import stat
import threading
from collections import deque
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import to_json

from service.caller import Caller
from service.logs import log
from service.problems import UnavailableError

_FLUSH_SECONDS = 0.1
_MOST_WAITING = 20_000


class AnswerLog:
    """Appends replies to a JSON Lines file from its own thread. What cannot be written yet waits in memory.

    Attributes:
        fault: Why the file cannot be written, for as long as that is so.
    """

    def __init__(self, path: Path) -> None:
        self.fault: str | None = None
        self._path, self._lines, self._unwritten = path, deque[bytes](), b""
        self._stopping = threading.Event()
        self._flush()
        self._thread = threading.Thread(target=self._keep_flushing, name="answer log", daemon=True)
        self._thread.start()

    def add(self, caller: Caller, reply: bytes, *, supposed: bool) -> None:
        """Record a reply, or refuse to give it. `supposed` says that it rests on a request's what-ifs."""
        if len(self._lines) >= _MOST_WAITING:
            raise UnavailableError(
                "The answer log cannot be written, and no answer is given without its record."
            )
        who = {"time": datetime.now(UTC), "caller": caller.identity.name, "request_id": caller.request_id}
        self._lines.append(b"%b,%b\n" % (to_json(who | {"supposed": supposed})[:-1], reply[1:]))

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        self._flush()
        if lost := self._unwritten.count(b"\n") + len(self._lines):
            log(logging.ERROR, f"{lost:,} answers could not be written to the answer log")

    def _keep_flushing(self) -> None:
        while not self._stopping.wait(_FLUSH_SECONDS):
            if self._lines or self.fault:
                self._flush()

    def _flush(self) -> None:
        try:
            self._append()
            self.fault = None
        except OSError as error:
            if self.fault is None:
                log(logging.ERROR, f"The answer log {self._path} cannot be written: {error.strerror}")
            self.fault = f"The answer log cannot be written: {error.strerror}."

    def _append(self) -> None:
        """Open the file afresh, so that it can be rotated by renaming, and write all that waits."""
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
        try:
            if (regular := stat.S_ISREG(mode := os.fstat(descriptor).st_mode)) and mode & 0o077:
                os.fchmod(descriptor, 0o600)
            self._write(descriptor)  # What an earlier failure has left.
            self._unwritten = b"".join(self._lines.popleft() for _ in range(len(self._lines)))
            self._write(descriptor)
            if regular:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def _write(self, descriptor: int) -> None:
        while self._unwritten:
            self._unwritten = self._unwritten[os.write(descriptor, self._unwritten) :]
