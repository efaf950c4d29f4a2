"""Labels and decisions as data files."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import orjson

from ..datafiles import write_rows
from ..store.store import Store
from . import lists
from .database import Catalog

PAGE = 2000
Pages = AsyncIterator[list[dict[str, Any]]]


async def write_pages(path: Path, pages: Pages) -> int:
    """Writes JSON Lines, CSV or TSV, as the suffix says, a page at a time. Returns the number of rows."""
    loop = asyncio.get_running_loop()

    async def next_page() -> list[dict[str, Any]] | None:
        return await anext(pages, None)

    # Read back from a table, these two would be values that the model sees.
    left_out = () if path.suffix.lower() == ".jsonl" else ("arrived_at", "propensity")

    def rows() -> Iterator[dict[str, Any]]:
        while (page := asyncio.run_coroutine_threadsafe(next_page(), loop).result()) is not None:
            yield from ({key: value for key, value in row.items() if key not in left_out} for row in page)

    return await asyncio.to_thread(write_rows, path, rows())


async def list_rows(catalog: Catalog, frozen: lists.ItemList) -> Pages:
    for start in range(0, frozen.size, PAGE):
        yield [item.row for item in await catalog.read(lists.page, frozen, start, PAGE)]


async def label_rows(store: Store) -> Pages:
    """The items that have an active label, in the order decided."""
    for start in range(0, (await store.checkpoint()).position, PAGE):
        yield await store.labeled_items(start, PAGE)


async def decision_rows(store: Store, flat: bool) -> Pages:
    """Each decision with its partition. For a table, a result is three columns."""
    cursor = 0
    while events := orjson.loads(await store.events(cursor, PAGE, ["decision"])):
        rows = [event["decision"] | {"partition": event["partition"]} for event in events]
        for row in rows if flat else ():
            row["review_selected"] = row.pop("review")["selected"]
            for name, result in row.pop("results").items():
                row |= {f"{name}_{key}": result[key] for key in ("label", "confidence", "version")}
        yield rows
        cursor = events[-1]["seq"]


async def export_store(directory: Path, what: str, path: Path) -> int:
    """`what` is "labels" or "decisions"."""
    async with Store.inspect(directory) as store:
        flat = path.suffix.lower() != ".jsonl"
        return await write_pages(path, label_rows(store) if what == "labels" else decision_rows(store, flat))
