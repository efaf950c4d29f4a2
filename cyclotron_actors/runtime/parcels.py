"""Carries a snapshot between two disks, a part at a time, so that its size does not matter."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from ..actors.steward import Steward
from ..domain.budget import Usage


@asynccontextmanager
async def parcel_at(steward: Steward) -> AsyncIterator[str]:
    parcel = await steward.new_parcel()
    try:
        yield parcel
    finally:
        await steward.discard(parcel)


@asynccontextmanager
async def packed(steward: Steward, directory: str, usage: Usage | None) -> AsyncIterator[str]:
    async with parcel_at(steward) as parcel:
        await steward.pack(directory, parcel, usage)
        yield parcel


async def carry(read: Callable[[int], Awaitable[bytes]], write: Callable[[int, bytes], Awaitable[None]]) -> None:
    offset = 0
    while part := await read(offset):
        await write(offset, part)
        offset += len(part)
