"""Feeds labelled items to a coordinator's replay, and carries on where it stands after any crash or pause."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from itertools import islice

from ..actors.entries import Entry
from ..actors.replaying import Progress, Stream
from ..domain.errors import InvalidInput
from ..domain.items import LabeledItem
from .connection import Connection

CHUNK = 512
MAX_CHUNK_BYTES = 8_000_000


async def stream_items(
    connection: Connection, stream: Stream, source: Callable[..., Iterable[LabeledItem]], frozen: bool = False
) -> AsyncGenerator[Progress]:
    """Yields progress, the last with `finished` set. `source` gives the items from the first at each call.

    A `frozen` source cannot have changed since an earlier call, so it is given the row to start from, unchecked.
    """
    coordinator = connection.coordinator
    try:
        while True:
            await coordinator.stop_replay(stream.name)
            cursor = await coordinator.stream_cursor(stream.name)
            start, chain = (cursor.rows, cursor.chain) if frozen and cursor else (0, "")
            items = source(start) if frozen else source()
            entries = _chained(connection, islice(items, max(stream.rows - start, 0)), chain)
            if cursor and cursor.rows > start:
                last = next(islice(entries, cursor.rows - 1, None), None)
                if last is None or last.chain != cursor.chain:
                    raise InvalidInput(
                        f"{connection.directory} has replayed {cursor.rows:,} items, and this data does not begin with "
                        "the same ones; give the same data, order and at least that limit, or use another folder"
                    )
            fed, chunk = await coordinator.start_replay(stream), _chunk(entries)
            while progress := await coordinator.feed(stream.name, fed, chunk):
                yield progress
                if progress.finished:
                    return
                fed, chunk = progress.fed, _chunk(entries) if progress.room else []
                if progress.room and not chunk:
                    raise InvalidInput("the data became shorter while it was being replayed; run again")
    finally:
        await coordinator.stop_replay(stream.name)


def _chained(connection: Connection, items: Iterable[LabeledItem], chain: str) -> Iterator[Entry]:
    for item in items:
        entry = connection.entry(item, chain)
        chain = entry.chain
        yield entry


def _chunk(entries: Iterator[Entry]) -> list[Entry]:
    chunk, size = [], 0
    for entry in islice(entries, CHUNK):
        chunk.append(entry)
        if (size := size + len(entry.content)) > MAX_CHUNK_BYTES:
            break
    return chunk
