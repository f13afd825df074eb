"""The log: JSON lines on standard error, or plain lines where that is a terminal."""

import json
import logging
import sys
import threading
import time
import traceback
from collections import deque
from datetime import UTC, datetime
from typing import Any, TextIO

from counterflow.terminal import printable

_logger = logging.getLogger("counterflow")
_FLUSH_SECONDS = 0.1
_LINES_HELD = 10_000


def log(level: int, message: str, **fields: Any) -> None:
    if _logger.isEnabledFor(level):
        # Made directly, because `Logger.log` searches the stack for a line number that nothing prints.
        record = logging.LogRecord(_logger.name, level, "", 0, message, (), None)
        record.fields = fields
        _logger.handle(record)


def log_failure(message: str, error: BaseException, **fields: Any) -> None:
    """Log where a request failed. The error's own words are left out, since they may quote the request."""
    frames = [f"{at.filename}:{at.lineno} in {at.name}" for at in traceback.extract_tb(error.__traceback__)]
    log(logging.ERROR, message, error=type(error).__name__, traceback=frames, **fields)


def configure_logging() -> None:
    """Send this process's records, uvicorn's and warnings among them, to standard error."""
    handler = BackgroundHandler(sys.stderr)
    handler.setFormatter(PlainFormatter() if sys.stderr.isatty() else JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": super().format(record) if record.exc_info else record.getMessage(),
        }
        return json.dumps(line | getattr(record, "fields", {}))


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname}: " if record.levelno > logging.INFO else ""
        fields = "".join(f" {name}={value}" for name, value in getattr(record, "fields", {}).items())
        return printable(f"{self.formatTime(record, '%H:%M:%S')} {level}{super().format(record)}{fields}")


class BackgroundHandler(logging.Handler):
    """Writes lines in bursts from its own thread, and drops the oldest if the reader falls far behind.

    So a request never waits for the log's reader. `QueueListener` would wake a thread for every line.
    """

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self._lines: deque[str] = deque(maxlen=_LINES_HELD)
        self._writing = threading.Lock()
        threading.Thread(target=self._keep_flushing, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(f"{self.format(record)}\n")

    def flush(self) -> None:
        if self._lines and self._writing.acquire(timeout=1):
            try:
                self._stream.write("".join([self._lines.popleft() for _ in range(len(self._lines))]))
                self._stream.flush()
            finally:
                self._writing.release()

    def _keep_flushing(self) -> None:
        while True:
            time.sleep(_FLUSH_SECONDS)
            self.flush()
