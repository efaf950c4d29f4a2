"""Replays of frozen feedback, a step at a time or to the end."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import aclosing
from functools import partial
from itertools import islice
from pathlib import Path

from ..actors.replaying import FILE_STREAM, Stream
from ..client.cyclotron import Cyclotron
from ..client.streaming import stream_items
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.items import LabeledItem
from ..store.store import Store
from .exports import Pages, write_pages

FEEDBACK_FILE = "feedback.jsonl"


async def freeze_feedback(directory: Path, pages: Pages, definition: CyclotronDefinition) -> int:
    """Copy the items that have a label for any of the definition's classifiers. Returns how many."""

    async def labelled() -> Pages:
        async for page in pages:
            for row in page:
                given = row["labels"]
                row["labels"] = {c.id: c.label_named(given[c.id]) for c in definition.classifiers if c.id in given}
                if row["labels"]:
                    definition.state_of(LabeledItem(**row))
            yield [row for row in page if row["labels"]]

    if not (count := await write_pages(directory / FEEDBACK_FILE, labelled())):
        raise InvalidInput(f"no item there has a label for a classifier of {definition.id!r}; label some first")
    return count


async def replayed_rows(store: Store) -> int:
    cursor = (await store.checkpoint()).streams.get(FILE_STREAM)
    return cursor.rows if cursor else 0


async def play(cyclotron: Cyclotron, directory: Path, until: int, retry_failed: bool) -> None:
    """Go on until this many rows are done. Where it stopped on the way makes no difference to the result."""
    connection = cyclotron.connection
    if await connection.coordinator.read(replayed_rows) >= until:
        return
    stream = Stream(FILE_STREAM, until, "all", connection.terms._replace(retry_failed=retry_failed))
    source = partial(_feedback, directory)
    async with aclosing(stream_items(connection, stream, source, frozen=True)) as updates:
        async for progress in updates:
            if progress.error:
                raise progress.error


def _feedback(directory: Path, start: int) -> Iterator[LabeledItem]:
    with (directory / FEEDBACK_FILE).open("rb") as lines:
        yield from map(LabeledItem.model_validate_json, islice(lines, start, None))
