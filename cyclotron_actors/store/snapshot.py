"""A store as one archive. It holds the answers that the store used, so the shared cache stays behind."""

from __future__ import annotations

import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..domain.budget import Usage
from ..domain.errors import InvalidInput, StorageError
from ..domain.files import whole_file
from .database import storage_errors
from .store import STORE_FILE

FORMAT = b"cyclotron-store/v1"


@contextmanager
def new_archive(archive: Path) -> Iterator[Path]:
    """As `whole_file`, but it replaces nothing other than a snapshot."""
    if archive.exists() and not _is_snapshot(archive):
        raise InvalidInput(f"{archive} exists and is not a snapshot; choose another name")
    with storage_errors(archive), whole_file(archive) as partial:
        yield partial


def write_snapshot(directory: Path, archive: Path, usage: Usage | None = None) -> None:
    """Consistent also while the store is being written."""
    with new_archive(archive) as partial:
        copy = partial.with_name(STORE_FILE)
        with closing(sqlite3.connect(directory / STORE_FILE)) as source:
            source.execute("VACUUM INTO ?", (str(copy),))
        if usage:
            with closing(sqlite3.connect(copy)) as target, target:
                sql = "UPDATE checkpoints SET body = json_set(body, '$.earlier_usage', json(?)) WHERE key = ?"
                target.execute(sql, (usage.model_dump_json(), "checkpoint"))
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            zipped.comment = FORMAT
            zipped.write(copy, STORE_FILE)


def check_snapshot(archive: Path) -> None:
    if not _is_snapshot(archive):
        raise InvalidInput(f"{archive} is not a {FORMAT.decode()} snapshot, or is cut short")


def restore_snapshot(archive: Path, directory: Path) -> None:
    """Unpack into a folder that holds no store. A damaged archive leaves nothing behind."""
    check_snapshot(archive)
    if (directory / STORE_FILE).exists():
        raise InvalidInput(f"{directory} already holds a store; restore into an empty folder")
    with storage_errors(directory):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            copy = Path(scratch, STORE_FILE)
            copy.touch(mode=0o600)
            try:
                with zipfile.ZipFile(archive) as zipped, zipped.open(STORE_FILE) as source, copy.open("wb") as target:
                    if (size := zipped.getinfo(STORE_FILE).file_size) > shutil.disk_usage(directory).free / 2:
                        raise StorageError(f"{archive} unpacks to {size:,} bytes, over half of the free disk space")
                    shutil.copyfileobj(source, target)
            except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
                raise StorageError(f"{archive} is damaged ({error}); use another snapshot") from None
            for leftover in ("-wal", "-shm"):
                (directory / f"{STORE_FILE}{leftover}").unlink(missing_ok=True)
            copy.replace(directory / STORE_FILE)


def _is_snapshot(archive: Path) -> bool:
    try:
        with zipfile.ZipFile(archive) as zipped:
            return zipped.comment == FORMAT
    except (OSError, zipfile.BadZipFile):
        return False
