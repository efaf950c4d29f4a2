"""The steward: it looks after the files of one home node, for cyclotrons that have no actors there."""

from __future__ import annotations

import asyncio
import os
import secrets
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from ..domain.budget import Usage
from ..domain.errors import InvalidInput
from ..store.database import storage_errors
from ..store.snapshot import restore_snapshot, write_snapshot
from ..store.store import STORE_FILE, Store

T = TypeVar("T")
FOLDER_VARIABLE = "CYCLOTRON_FOLDER"
PART_BYTES = 16 * 2**20


def node_folder() -> Path | None:
    """There is no default: on many clusters the home folder and the working directory vanish with the node."""
    return Path(folder).resolve() if (folder := os.environ.get(FOLDER_VARIABLE)) else None


class Steward:
    """Directories are relative to the node's folder. Snapshots come and go as parcels, a part at a time."""

    def __init__(self, node: str, folder: Path | None) -> None:
        if not (folder := folder or node_folder()):
            raise InvalidInput(f"the node {node!r} has no folder for stores; start it with {FOLDER_VARIABLE} set")
        self._folder = folder

    async def locate(self, directory: str) -> Path:
        return self._folder / directory

    async def holds(self, directory: str) -> bool:
        return (self._folder / directory / STORE_FILE).exists()

    async def read(self, directory: str, query: Callable[..., Awaitable[T]], *arguments: object) -> T:
        async with Store.inspect(self._folder / directory) as store:
            return await query(store, *arguments)

    async def delete(self, directory: str) -> None:
        """Only the store's own files, since the folder may be one that the user named."""
        with storage_errors(path := self._folder / directory):
            for file in path.glob(f"{STORE_FILE}*"):
                file.unlink()
            if path.exists() and not any(path.iterdir()):
                path.rmdir()

    async def new_parcel(self) -> str:
        name = secrets.token_hex(8)
        with storage_errors(path := self._parcel(name)):
            path.parent.mkdir(mode=0o700, parents=True)
        return name

    async def pack(self, directory: str, parcel: str, usage: Usage | None) -> None:
        await asyncio.to_thread(write_snapshot, self._folder / directory, self._parcel(parcel), usage)

    async def unpack(self, parcel: str, directory: str) -> None:
        await asyncio.to_thread(restore_snapshot, self._parcel(parcel), self._folder / directory)

    async def read_part(self, parcel: str, offset: int) -> bytes:
        with storage_errors(path := self._parcel(parcel)), path.open("rb") as file:
            file.seek(offset)
            return file.read(PART_BYTES)

    async def write_part(self, parcel: str, offset: int, part: bytes) -> None:
        with storage_errors(path := self._parcel(parcel)), path.open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(part)

    async def discard(self, parcel: str) -> None:
        shutil.rmtree(self._parcel(parcel).parent, ignore_errors=True)

    def _parcel(self, name: str) -> Path:
        return self._folder / "parcels" / name / "snapshot"
