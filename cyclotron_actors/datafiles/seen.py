"""Remembers something about every row of a file without holding it in memory."""

from __future__ import annotations

import sqlite3
from functools import cached_property

from ..domain.errors import StorageError


class Seen:
    """Keys, each with its first content and row. SQLite keeps 16 MB of them in memory and spills the rest to disk."""

    @cached_property
    def _cursor(self) -> sqlite3.Cursor:
        # A generator may be advanced from any thread of a pool, though never from two at once.
        database = sqlite3.connect("", check_same_thread=False)
        return database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000;"
            "CREATE TABLE seen (key PRIMARY KEY, content, number, count) WITHOUT ROWID"
        )

    def add(self, key: str, content: int = 0, number: int = 0) -> tuple[int, int, int]:
        """The content and row number that the key first came with, and how often it has come, this time included."""
        try:
            if self._cursor.execute("INSERT OR IGNORE INTO seen VALUES (?, ?, ?, 1)", (key, content, number)).rowcount:
                return content, number, 1
            again = "UPDATE seen SET count = count + 1 WHERE key = ? RETURNING content, number, count"
            first: tuple[int, int, int] = self._cursor.execute(again, (key,)).fetchall()[0]
        except sqlite3.OperationalError as error:
            raise StorageError(f"cannot keep track of the file's ids: {error}; free some temporary space") from None
        return first

    def close(self) -> None:
        if "_cursor" in vars(self):
            self._cursor.connection.close()
