"""Writes a file so that a crash or an error leaves the old one or the new one."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import StorageError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A private file to write, alone in a scratch folder. It takes the place of `path` only if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
            (partial := Path(folder, "partial")).touch(mode=0o600)
            yield partial
            partial.replace(path)
    except OSError as error:
        raise StorageError(f"{path}: {error.strerror}; check the path and the free space") from None
