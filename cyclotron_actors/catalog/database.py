"""The catalog's file. Its queries and changes are plain functions of an SQLite connection."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import orjson
from pydantic_core import to_jsonable_python

from ..domain.errors import Conflict, InvalidInput
from ..domain.limits import MAX_ID_LENGTH
from ..domain.record import hash_bytes
from ..store.database import Database, to_json

P = ParamSpec("P")
T = TypeVar("T")
CATALOG_FILE = "catalog.sqlite3"

_MIGRATIONS = [
    """
    CREATE TABLE commands (id TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, result TEXT NOT NULL) WITHOUT ROWID;

    CREATE TABLE classifiers (
        id TEXT NOT NULL, revision INTEGER NOT NULL, body TEXT NOT NULL, at REAL NOT NULL, promoted_from TEXT,
        PRIMARY KEY (id, revision));
    -- `members` pins a revision of each classifier.
    CREATE TABLE cyclotrons (
        id TEXT NOT NULL, revision INTEGER NOT NULL, body TEXT NOT NULL, at REAL NOT NULL, members TEXT NOT NULL,
        PRIMARY KEY (id, revision));
    CREATE TABLE activations (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, revision INTEGER NOT NULL, at REAL NOT NULL);

    -- Items and labels are only ever added, so a `seq` freezes them. An item keeps its first position in its list.
    CREATE TABLE lists (id TEXT PRIMARY KEY, size INTEGER NOT NULL);
    CREATE TABLE imports (seq INTEGER PRIMARY KEY, list TEXT NOT NULL, body TEXT NOT NULL);
    CREATE TABLE items (
        seq INTEGER PRIMARY KEY, list TEXT NOT NULL, position INTEGER NOT NULL, id TEXT NOT NULL,
        revision INTEGER NOT NULL, key TEXT NOT NULL, at REAL NOT NULL, arrived_at TEXT, content TEXT NOT NULL);
    CREATE INDEX items_by_position ON items (list, position);
    CREATE INDEX items_by_id ON items (list, id);
    -- `item` is the `seq` of an item's revision. A null label withdraws the one before.
    CREATE TABLE labels (
        seq INTEGER PRIMARY KEY, item INTEGER NOT NULL, classifier TEXT NOT NULL, classifier_revision INTEGER,
        label TEXT, explanation TEXT, propensity REAL, reviewer TEXT, imported INTEGER NOT NULL, at REAL NOT NULL);
    CREATE INDEX labels_by_item ON labels (item);

    CREATE TABLE runs (id TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
    CREATE TABLE comparisons (id TEXT NOT NULL UNIQUE, body TEXT NOT NULL)
    """,
]


class Command(NamedTuple):
    """A request's id, and a hash of what it asks for."""

    id: str
    fingerprint: str

    @classmethod
    def of(cls, request_id: str, *content: object) -> Self:
        if not 0 < len(request_id) <= MAX_ID_LENGTH:
            raise InvalidInput(f"a request id has 1 to {MAX_ID_LENGTH:,} characters; use a UUID")
        return cls(request_id, hash_bytes(orjson.dumps(content, to_jsonable_python, orjson.OPT_SORT_KEYS)))

    @property
    def name(self) -> str:
        """For what the command creates, so that sending it again finds the same folder."""
        return hash_bytes(orjson.dumps(tuple(self)))[:12]


class Catalog:
    """Reads have their own connection, so that they do not wait for an import."""

    def __init__(self, writer: Database, reader: Database) -> None:
        self._writer, self._reader = writer, reader

    @classmethod
    @asynccontextmanager
    async def open(cls, directory: Path) -> AsyncIterator[Self]:
        path = directory / CATALOG_FILE
        async with AsyncExitStack() as stack:
            stack.push_async_callback((writer := await Database.own(path, _MIGRATIONS)).close)
            stack.push_async_callback((reader := await Database.inspect(path, _MIGRATIONS)).close)
            yield cls(writer, reader)

    async def read(self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._reader.transact(lambda db: query(db, *args, **kwargs))

    async def write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._writer.transact(lambda db: change(db, *args, **kwargs))

    async def once(
        self, command: Command, change: Callable[Concatenate[Connection, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> Any:
        """Make the change unless this command already has. Either way, returns its result as JSON data."""

        def work(db: Connection) -> Any:
            if not _result_of(db, command):
                result = to_json(to_jsonable_python(change(db, *args, **kwargs)))
                db.execute("INSERT INTO commands VALUES (?, ?, ?)", (*command, result))
            return _result_of(db, command)[0]

        return await self.write(work)

    async def result_of(self, command: Command) -> list[Any]:
        """Holds the result if the command was carried out."""
        return await self.read(_result_of, command)


def _result_of(db: Connection, command: Command) -> list[Any]:
    rows = db.execute("SELECT fingerprint, result FROM commands WHERE id = ?", (command.id,)).fetchall()
    if rows and rows[0][0] != command.fingerprint:
        raise Conflict(f"the request id {command.id!r} was already used for something else; give each its own")
    return [orjson.loads(result) for _, result in rows]


def json_rows(db: Connection, sql: str, *parameters: object) -> list[Any]:
    """The column `body` of a query, joined by SQLite for the reason given at `Database.json_text`."""
    [(joined,)] = db.execute(f"SELECT '[' || ifnull(group_concat(body), '') || ']' FROM ({sql})", parameters)
    rows: list[Any] = orjson.loads(joined)
    return rows
