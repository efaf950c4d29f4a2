"""The request cache: paid answers and embeddings on disk, and who is asking about what right now."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..store.database import Database, insert, to_json
from ..store.migrations import CACHE

CACHE_FILE = "cache.sqlite3"
CLAIM_SECONDS = 10
"""A claim lapses when its owner has been silent for this long."""

Want = tuple[str, Sequence[str], Sequence[str], str, str]
"""A state, the questions needed, others that are welcome, the model version (or ""), and the cache policy."""

Found = tuple[dict[str, Any], str, bool]
"""The answers known, their model version, and whether the caller is now the one to ask, and so must `put`."""


class RequestCache:
    """Every method can be repeated safely. Claims are not durable: the ceiling stops a repeat after a crash here."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / CACHE_FILE
        self._claims: dict[str, str] = {}
        self._heard: dict[str, float] = {}
        self._waiting: defaultdict[str, set[str]] = defaultdict(set)
        self._released: defaultdict[str, list[str]] = defaultdict(list)
        self._lock = asyncio.Lock()
        self._hits = self._misses = 0

    async def start(self) -> None:
        self._database = await Database.own(self._path, CACHE)

    async def inspect(self) -> None:
        """In place of `start`, to look beside the owner. Only `cache_only` wants may follow."""
        self._database = await Database.inspect(self._path, CACHE)

    async def close(self) -> None:
        await self._database.close()

    async def describe(self) -> dict[str, Any]:
        return {"cache_hits": self._hits, "cache_misses": self._misses}

    async def claim(self, owner: str, wants: Sequence[Want]) -> list[Found]:
        """A want that comes back neither complete nor claimed is being asked by another: `put` tells when it ends."""
        sql = "SELECT body FROM replies WHERE state IN (SELECT value FROM json_each(?)) ORDER BY state, id"
        # Under the lock, no answer can arrive between finding it missing and claiming it.
        async with self._lock:
            replies = defaultdict(list)
            for state, model, answers in await self._database.json(sql, to_json([want[0] for want in wants])):
                replies[state].append((model, answers))
            now = self._heard[owner] = time.monotonic()
            found = []
            for state, needed, welcome, model, policy in wants:
                known: dict[str, Any] = {}
                if policy != "refresh" and state in replies:
                    model = model or replies[state][-1][0]
                    for version, answers in replies[state]:
                        if version == model:
                            known |= answers
                    known = {key: known[key] for key in (*needed, *welcome) if key in known}
                claimed = False
                if all(key in known for key in needed):
                    self._hits += 1
                elif policy != "cache_only":
                    holder = self._claims.get(state, owner)
                    if claimed := holder == owner or now - self._heard.get(holder, 0) > CLAIM_SECONDS:
                        self._claims[state] = owner
                        self._misses += 1
                    else:
                        self._waiting[state].add(owner)
                found.append((known, model, claimed))
            return found

    async def put(self, owner: str, replies: Sequence[tuple[str, str]], release: Sequence[str]) -> list[str]:
        """Store replies durably and give up claims. Returns the states that `owner` waited for and can now try again.

        With nothing to store or release, it is the owner's sign of life.
        """
        async with self._lock:
            if replies:
                await self._database.transact(lambda connection: insert(connection, "replies (state, body)", replies))
            self._heard[owner] = time.monotonic()
            self._release(owner, release)
            return self._released.pop(owner, [])

    async def embeddings(self, keys: Sequence[str]) -> dict[str, bytes]:
        return await self._database.blobs("SELECT key, data FROM embeddings", keys)

    async def keep_embeddings(self, rows: Sequence[tuple[str, bytes]]) -> None:
        await self._database.transact(lambda connection: insert(connection, "embeddings", rows, "INSERT OR IGNORE"))

    async def forget(self, owner: str) -> None:
        """Drop the claims of an owner that has restarted or closed."""
        self._release(owner, list(self._claims))
        self._released.pop(owner, None)
        self._heard.pop(owner, None)

    def _release(self, owner: str, states: Sequence[str]) -> None:
        for state in states:
            if self._claims.get(state) == owner:
                del self._claims[state]
                for waiter in self._waiting.pop(state, ()):
                    self._released[waiter].append(state)
