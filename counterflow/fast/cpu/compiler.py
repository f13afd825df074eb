"""Getting the compiled entries into this process, without a request ever waiting for the compiler."""

import os
import subprocess
import sys
import warnings
from pathlib import Path
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING

import counterflow

if TYPE_CHECKING:
    from counterflow.fast.cpu.compiled import Entries


class Compiler:
    """One for the process, since the machine code is the same for every model.

    Attributes:
        entries: `None` until they are loaded. Meanwhile PyTorch gives the same answers.
    """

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
        """Under a second, and only the first time."""
        with self._lock:
            if not self._looked and self._finished is None:
                self._looked = True
                self._load(compile=False)

    def fill_cache(self) -> "subprocess.Popen[bytes]":
        """The process that compiles what the cache lacks, started now if need be. It ends with this one."""
        if self._process is None:
            home = str(Path(counterflow.__file__).parents[1])
            path = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "counterflow.fast.cpu.compiled", str(os.getpid())],
                env=os.environ | {"PYTHONPATH": path},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # If it fails, `build` meets the same error here, and reports it.
                process_group=0,  # Ctrl-C is for this process alone, whose priority it still shares.
            )
        return self._process

    def start(self) -> Event:
        """Load them in the background, compiled first if need be. The event is set when that has ended."""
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
