"""Files that callers send. A caller names a file only by what `save` returned, never by a path."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import AsyncIterable
from hashlib import blake2b
from pathlib import Path

from ..domain.errors import InvalidInput
from ..store.database import storage_errors

KEPT_SECONDS = 24 * 3600
_SUFFIX = re.compile(r"(\.[a-z]{1,8})?(\.gz)?\Z")


class Uploads:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    async def save(self, name: str, chunks: AsyncIterable[bytes]) -> str:
        """The id is a hash of the content, a slash and the name, so that sending a file again gives the same one."""
        with storage_errors(self.directory):
            self.directory.mkdir(mode=0o700, exist_ok=True)
            for old in self.directory.glob("*"):
                if old.is_file() and old.stat().st_mtime < time.time() - KEPT_SECONDS:
                    old.unlink()
            with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
                digest = blake2b(digest_size=12)
                with (partial := Path(scratch, "partial")).open("wb") as file:
                    async for chunk in chunks:
                        digest.update(chunk)
                        file.write(chunk)
                partial.replace(self._path(upload := f"{digest.hexdigest()}/{name[-200:]}"))
        return upload

    def find(self, upload: str) -> Path:
        if not (re.match(r"[0-9a-f]{24}/", upload) and (path := self._path(upload)).is_file()):
            raise InvalidInput("there is no such upload, or it is over a day old; send the file to /uploads first")
        return path

    def _path(self, upload: str) -> Path:
        return self.directory / (upload[:24] + next(_SUFFIX.finditer(upload.lower()))[0])


def name_of(upload: str) -> str:
    return upload.partition("/")[2]
