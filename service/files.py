"""The limit on open files, which counts connections too."""

import resource
from contextlib import suppress


def allow_many_files() -> None:
    """Raise this process's limit on open files. A shell's usual one is 1,024, or 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else hard), hard))
