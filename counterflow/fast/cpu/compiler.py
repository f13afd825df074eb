"""Background loading of the compiled entry points, so that no request waits for the compiler."""

import os
import subprocess
import sys
import warnings
from pathlib import Path
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from counterflow.fast.cpu.compiled import Entries


class Compiler:
    """The loader of the machine code that all models share. Until `entries` is set, PyTorch answers."""

    def __init__(self) -> None:
        self.entries: Entries | None = None
        self._lock = Lock()
        self._looked = False
        self._process: subprocess.Popen[bytes] | None = None
        self._finished: Event | None = None

    @property
    def busy(self) -> bool:
        return self._finished is not None and not self._finished.is_set()

    def load_if_cached(self) -> None:
        """Load the entry points if they are cached. This takes under a second, and is tried only once."""
        with self._lock:
            if not self._looked and self._finished is None:
                self._looked = True
                self._load(compile=False)

    def fill_cache(self) -> "subprocess.Popen[bytes]":
        """Return the subprocess that fills the cache, starting it if needed. It ends with this process."""
        if self._process is None:
            home = str(Path(__file__).parents[3])
            path = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "counterflow.fast.cpu.compiled", str(os.getpid())],
                env=os.environ | {"PYTHONPATH": path},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # If it fails, `build` meets the same error here, and reports it.
                process_group=0,  # Keeps Ctrl-C from the child, which still shares our priority.
            )
        return self._process

    def start(self) -> Event:
        """Start loading in the background, compiling if needed. Return an event that is set at the end."""
        with self._lock:
            if self._finished is None:
                self._finished = Event()
                Thread(target=self._finish, args=[self._finished], name="compiler", daemon=True).start()
            return self._finished

    def _finish(self, finished: Event) -> None:
        try:
            if self.entries is None:
                self._load(compile=True)
        finally:
            finished.set()

    def _load(self, *, compile: bool) -> None:
        try:
            from counterflow.fast.cpu import compiled

            self.entries = compiled.from_cache()
            if self.entries is None and compile:
                # Compiling here would hold the GIL, and keep 200 MB for good.
                if compiled.CACHE and (code := self.fill_cache().wait()) < 0:
                    raise ChildProcessError(f"the compiler was ended by signal {-code}")
                self.entries = compiled.build()
        except Exception as error:
            warnings.warn(
                f"The CPU kernels cannot be loaded, so answers are slower ({type(error).__name__}: {error}).",
                RuntimeWarning,
                stacklevel=1,
            )


COMPILER = Compiler()
