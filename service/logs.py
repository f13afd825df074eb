"""The log: JSON lines on standard error, or plain lines where that is a terminal."""

import logging
import sys
import threading
import time
import traceback
from collections import deque
from datetime import UTC, datetime
from typing import Any, TextIO

from pydantic_core import to_json

from counterflow.render.terminal import printable
from counterflow.support.options import quieten_libraries

_logger = logging.getLogger("counterflow")
_FLUSH_SECONDS = 0.1
_LINES_HELD = 10_000


class LogWriter(logging.Handler):
    """Writes lines in bursts from its own thread, and drops the oldest if the reader falls far behind.

    So a request never waits for the log's reader. `QueueListener` would wake a thread for every line.
    """

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self._line = _plain_line if stream.isatty() else _json_line
        self._entries: deque[tuple[float, int, str, dict[str, Any]]] = deque(maxlen=_LINES_HELD)
        self._writing = threading.Lock()
        threading.Thread(target=self._keep_flushing, name="log", daemon=True).start()

    def add(self, level: int, message: str, fields: dict[str, Any]) -> None:
        self._entries.append((time.time(), level, message, fields))

    def emit(self, record: logging.LogRecord) -> None:
        self.add(record.levelno, self.format(record), {})

    def flush(self) -> None:
        if self._writing.acquire(timeout=1):
            try:
                if lines := [self._line(*self._entries.popleft()) for _ in range(len(self._entries))]:
                    self._stream.write("\n".join(lines) + "\n")
                    self._stream.flush()
            finally:
                self._writing.release()

    def _keep_flushing(self) -> None:
        while True:
            time.sleep(_FLUSH_SECONDS)
            self.flush()


_writer: LogWriter | None = None


def configure_logging() -> None:
    """Send this process's log, uvicorn's and warnings included, to standard error."""
    global _writer
    _writer = LogWriter(sys.stderr)
    logging.basicConfig(handlers=[_writer], level=logging.WARNING, format="%(message)s", force=True)
    logging.captureWarnings(True)
    quieten_libraries()


def log(level: int, message: str, **fields: Any) -> None:
    """Log a line. In someone else's program it goes to the `counterflow` logger, with `fields`."""
    if _writer:  # A `LogRecord` would take a tenth of a quick request's time.
        _writer.add(level, message, fields)
    else:
        _logger.log(level, message, extra={"fields": fields})


def log_failure(message: str, error: BaseException, **fields: Any) -> None:
    """Log where a request failed. The error's own words are left out, since they may quote the request."""
    frames = [f"{at.filename}:{at.lineno} in {at.name}" for at in traceback.extract_tb(error.__traceback__)]
    log(logging.ERROR, message, error=type(error).__name__, traceback=frames, **fields)


def _json_line(when: float, level: int, message: str, fields: dict[str, Any]) -> str:
    heading = {"time": datetime.fromtimestamp(when, UTC), "level": logging.getLevelName(level).lower()}
    return to_json({**heading, "message": printable(message, lines=True), **fields}).decode()


def _plain_line(when: float, level: int, message: str, fields: dict[str, Any]) -> str:
    label = f"{logging.getLevelName(level)}: " if level > logging.INFO else ""
    details = "".join(f" {name}={value}" for name, value in fields.items())
    return printable(f"{datetime.fromtimestamp(when):%H:%M:%S} {label}{message}{details}", lines=True)
