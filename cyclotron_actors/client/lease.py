"""The right to write a store, taken before anything is opened."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from ..domain.errors import StoreLocked
from ..store.database import storage_errors


class Lease(Protocol):
    """For workers that do not share a file system's locks."""

    def acquire(self) -> object:
        """Raise `StoreLocked`, or return False, if another holds it."""

    def release(self) -> object: ...


@contextmanager
def holding(lease: Lease | None, directory: Path) -> Iterator[None]:
    """By default a lock file, which the operating system releases when the process ends."""
    with storage_errors(directory):
        if lease is None:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            lease = FileLock(directory / "lease.lock", blocking=False, thread_local=False)
        try:
            held = lease.acquire() is not False
        except Timeout:
            held = False
    if not held:
        raise StoreLocked(f"{directory} is open in another process or handle; close that one first")
    try:
        yield
    finally:
        lease.release()
