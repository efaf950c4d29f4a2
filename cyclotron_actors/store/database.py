"""One SQLite file: its single owner, its numbered migrations, and durable transactions."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

import aiosqlite
import orjson

from ..domain.errors import StorageError, StoreLocked

T = TypeVar("T")
OWNER_WAIT_SECONDS = 6
"""The actors of a killed driver hold their locks for a few seconds more."""


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        damaged = type(error) is sqlite3.DatabaseError
        fix = "the file is damaged; restore a snapshot" if damaged else "check free disk space and permissions"
        raise StorageError(f"{path}: {error}; {fix}") from None


class Database(aiosqlite.Connection):
    """Runs each transaction as one call on the connection's thread, so that coroutines cannot interleave in it."""

    def __init__(self, path: Path, connector: Callable[[], sqlite3.Connection]) -> None:
        super().__init__(connector, iter_chunk_size=256)
        self.path = path
        self._release: Callable[[], object] = lambda: None

    @classmethod
    async def own(cls, path: Path, migrations: Sequence[str]) -> Self:
        """Open as the only writer, creating or upgrading the file."""
        from filelock import FileLock, Timeout

        lock = FileLock(f"{path}.lock", timeout=OWNER_WAIT_SECONDS, thread_local=False)
        with storage_errors(path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                await asyncio.to_thread(lock.acquire)
            except Timeout:
                raise StoreLocked(f"{path} is in use by another process; close that one first") from None
            try:
                path.touch(mode=0o600)
                await (database := cls(path, lambda: _connect_and_migrate(path, migrations)))
            except BaseException:
                lock.release()
                raise
        database._release = lock.release
        return database

    @classmethod
    async def inspect(cls, path: Path, migrations: Sequence[str]) -> Self:
        """Open to read, beside any writer."""

        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, isolation_level=None)
            connection.execute("PRAGMA query_only = ON")
            _format_of(connection, path, migrations)
            return connection

        with storage_errors(path):
            await (database := cls(path, connect))
        return database

    async def transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            with self._conn as connection:
                connection.execute("BEGIN")
                return work(connection)

        with storage_errors(self.path):
            result: T = await self._execute(run)  # type: ignore[no-untyped-call]
        return result

    async def rows(self, sql: str, *parameters: object) -> list[Any]:
        with storage_errors(self.path):
            return list(await self.execute_fetchall(sql, parameters))

    async def json_text(self, sql: str, *parameters: object) -> bytes:
        """A query with one column of JSON, named `body`, as one JSON array.

        Python gives up its interpreter lock for every row that it fetches, and beside a busy event loop waits
        milliseconds to get it back. So SQLite joins the rows.
        """
        [(joined,)] = await self.rows(f"SELECT CAST(group_concat(body) AS BLOB) FROM ({sql})", *parameters)
        return b"[%b]" % (joined or b"")

    async def json(self, sql: str, *parameters: object) -> list[Any]:
        try:
            found: list[Any] = orjson.loads(await self.json_text(sql, *parameters))
        except orjson.JSONDecodeError:
            raise StorageError(f"{self.path}: a record cannot be read; the file is damaged") from None
        return found

    async def blobs(self, source: str, keys: Sequence[object]) -> dict[Any, bytes]:
        """From a query with the columns `key` and `data`, the data of those `keys` that have any."""
        sql = f"""SELECT json_array(key, hex(data)) AS body FROM ({source})
                  WHERE key IN (SELECT value FROM json_each(?)) AND data IS NOT NULL"""
        return {key: bytes.fromhex(data) for key, data in await self.json(sql, to_json(keys))}

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._release()


def to_json(value: object) -> str:
    return orjson.dumps(value).decode()


def insert(connection: sqlite3.Connection, into: str, rows: Sequence[Sequence[object]], verb: str = "INSERT") -> None:
    """Many rows per statement, for the reason given at `json_text`. Sizes are powers of two, so plans are reused."""
    start = 0
    while start < len(rows):
        count = min(256, 1 << ((len(rows) - start).bit_length() - 1))
        marks = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
        connection.execute(f"{verb} INTO {into} VALUES {marks}", list(chain(*rows[start : start + count])))
        start += count


def _format_of(connection: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found > len(migrations):
        raise StorageError(f"{path} was written by a newer release (format {found}); upgrade cyclotron-actors")
    return found


def _connect_and_migrate(path: Path, migrations: Sequence[str]) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, cached_statements=256)
    try:
        done = _format_of(connection, path, migrations)
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000;"
            "PRAGMA wal_autocheckpoint = 4000;"
        )
        for number, script in enumerate(migrations[done:], done + 1):
            connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
    except BaseException:
        connection.close()
        raise
    return connection
