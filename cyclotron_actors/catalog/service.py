"""A workspace that many callers share: its catalog, and the commands that create and drive its runs.

Every command carries an id, and sending it again changes nothing more.
"""

from __future__ import annotations

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Self
from weakref import WeakValueDictionary

from ..client.cyclotron import Cyclotron
from ..domain.definition import CyclotronDefinition
from ..domain.errors import Conflict, InvalidInput
from ..domain.validation import validate
from ..store.snapshot import restore_snapshot
from ..store.store import STORE_FILE, Store
from . import definitions, exports, lists, replays, runs
from .consent import Consent
from .database import Catalog, Command
from .hosting import Hosting, Placement
from .importing import known_as
from .queue import Feeder, Next
from .runs import Authority, Run, RunKind
from .tasks import Tasks


class Service:
    def __init__(self, directory: Path, catalog: Catalog, hosting: Hosting, consent: Consent) -> None:
        self.directory, self.catalog, self.hosting, self.consent = directory, catalog, hosting, consent
        self.tasks = Tasks()
        self._feeders: dict[str, Feeder] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @classmethod
    @asynccontextmanager
    async def open(cls, directory: Path, consent: Consent, placement: Placement) -> AsyncIterator[Self]:
        async with AsyncExitStack() as stack:
            catalog = await stack.enter_async_context(Catalog.open(directory := directory.resolve()))
            for config in consent.configs:
                await catalog.write(definitions.offer_cyclotron, config)
            hosting = await stack.enter_async_context(Hosting.open(directory, consent, placement))
            service = cls(directory, catalog, hosting, consent)
            stack.push_async_callback(service.tasks.close)
            yield service

    async def run(self, name: str, *kinds: RunKind) -> Run:
        return await self.catalog.read(runs.run, name, *kinds)

    def store(self, run: Run) -> AbstractAsyncContextManager[Store]:
        """To read a run, which wakes no actor."""
        return Store.inspect(self.hosting.directory(run.id))

    async def live(self, name: str) -> Cyclotron:
        async with self.turn(name):
            return await self.hosting.handle(await self.run(name, "live"))

    def turn(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    async def once(self, command: Command, action: Callable[[], Awaitable[object]]) -> Any:
        """For a command whose effect lies outside the catalog. Returns its result as JSON data.

        After a crash the action may run again, so it must itself take effect once, as a store's commands do by id.
        """
        async with self.turn(f"command:{command.id}"):
            if earlier := await self.catalog.result_of(command):
                return earlier[0]
            result = await action()
            return await self.catalog.once(command, lambda _: result)

    async def _create(self, command: Command, prepare: Callable[[Path], Awaitable[dict[str, Any]]]) -> Run:
        """The run is listed only once its store exists."""
        async with self.turn(f"command:{command.id}"):
            if not await self.catalog.result_of(command):
                (directory := self.hosting.directory(command.name)).mkdir(mode=0o700, parents=True, exist_ok=True)
                try:
                    run = validate(Run, await prepare(directory) | {"id": command.name, "at": time.time()}, "run")
                    if run.kind != "recorded":
                        self.consent.check(run.definition, run.authority)
                except Exception:
                    shutil.rmtree(directory)
                    raise
                if run.kind != "recorded":
                    await self.hosting.handle(run)
                await self.catalog.once(command, runs.save, run)
        return await self.run(command.name)

    async def create_run(
        self, command: Command, name: str, cyclotron: str, revision: int | None, items: str | None, authority: Authority
    ) -> Run:
        async def prepare(_: Path) -> dict[str, Any]:
            pinned = await self.catalog.read(definitions.cyclotron, cyclotron, revision)
            frozen = await self._freeze(items, pinned.definition) if items else None
            fields = {"name": name, "kind": "live", "items": frozen, "size": frozen.size if frozen else 0}
            return fields | {"definition": pinned.definition, "revision": pinned.revision, "authority": authority}

        return await self._create(command, prepare)

    async def create_replay(
        self,
        command: Command,
        name: str,
        source: str | None,
        items: str | None,
        cyclotron: str | None,
        revision: int | None,
        authority: Authority,
    ) -> Run:
        """Of a run's feedback, by default under its own definition, or of a list's labels."""

        async def prepare(directory: Path) -> dict[str, Any]:
            if bool(source) == bool(items) or not (source or cyclotron):
                raise InvalidInput("a replay needs either a source run, or an item list and a cyclotron")
            origin = await self.run(source) if source else None
            pinned: Any = await self.catalog.read(definitions.cyclotron, cyclotron, revision) if cyclotron else origin
            frozen = await self._freeze(items, pinned.definition) if items else None
            async with AsyncExitStack() as stack:
                if frozen:
                    pages = exports.list_rows(self.catalog, frozen)
                elif origin:
                    store = await stack.enter_async_context(self.store(origin))
                    # One read transaction, so that a label given meanwhile is wholly in or wholly out.
                    await store.database.rows("BEGIN")
                    pages = exports.label_rows(store)
                size = await replays.freeze_feedback(directory, pages, pinned.definition)
            fields = {"name": name, "kind": "replay", "items": frozen, "source": source, "size": size}
            return fields | {"definition": pinned.definition, "revision": pinned.revision, "authority": authority}

        return await self._create(command, prepare)

    async def import_snapshot(self, command: Command, name: str, archive: Callable[[], Path]) -> Run:
        """`archive` is asked only if the command is new, since an upload is not kept for long."""

        async def prepare(directory: Path) -> dict[str, Any]:
            if not (directory / STORE_FILE).exists():
                with known_as(path := archive(), "the upload"):
                    await asyncio.to_thread(restore_snapshot, path, directory)
            async with Store.inspect(directory) as store:
                size, definition = (await store.checkpoint()).position, await store.definition()
            return {"name": name, "kind": "recorded", "definition": definition, "size": size}

        return await self._create(command, prepare)

    async def _freeze(self, name: str, definition: CyclotronDefinition) -> lists.ItemList:
        frozen = await self.catalog.read(lists.item_list, name)
        await self.catalog.read(lists.check_fit, frozen, definition)
        return frozen

    async def authorize(self, command: Command, name: str, authority: Authority) -> Run:
        self.consent.check((await self.run(name, "live", "replay")).definition, authority)
        async with self.turn(name):
            await self.catalog.once(command, runs.update, name, authority=authority)
            await self.hosting.handle(run := await self.run(name))
        self.tasks.clear(name)
        return run

    async def new_edition(
        self,
        command: Command,
        name: str,
        change: Callable[[Run], Awaitable[CyclotronDefinition]],
        promoted_from: str | None = None,
    ) -> Run:
        """The catalog takes the definition first, and the store adopts it before its next use."""

        def record(db: Connection, definition: CyclotronDefinition) -> None:
            if promoted_from:
                definitions.save_classifier(db, definition.classifiers[-1], promoted_from)
            runs.update(db, name, definition=definition, revision=definitions.save_cyclotron(db, definition, False))

        async with self.turn(name):
            if not await self.catalog.result_of(command):
                definition = await change(run := await self.run(name, "live"))
                if (definition.id, definition.seed) != (run.definition.id, run.definition.seed):
                    raise InvalidInput("an edition keeps its run's cyclotron id and seed; create another run instead")
                self.consent.check(definition, run.authority)
                if run.items:
                    await self.catalog.read(lists.check_fit, run.items, definition)
                await self.tasks.finish(name)
                await self.catalog.once(command, record, definition)
                self._feeders.pop(name, None)
            await self.hosting.handle(run := await self.run(name))
        return run

    async def next_items(self, name: str, count: int, retry_failed: bool) -> Next:
        async with self.turn(name):
            cyclotron = await self.hosting.handle(run := await self.run(name, "live"))
            feeder = self._feeders.setdefault(name, Feeder(self.catalog, self.tasks, run))
        return await feeder.next(cyclotron, count, retry_failed)

    async def undo(self, command: Command, name: str, decision: str, classifier: str | None) -> None:
        await (await self.live(name)).undo_review(decision, classifier=classifier, request_id=command.id)
        # The item may be older than a classifier, and so need deciding again.
        self._feeders.pop(name, None)

    async def play(self, command: Command, name: str, steps: int | None, retry_failed: bool) -> Run:
        """Waits for `steps` more items, or with None starts playing to the end and returns."""
        async with self.turn(name):
            cyclotron = await self.hosting.handle(run := await self.run(name, "replay"))
            repeated = await self.catalog.result_of(command)
            if repeated and (steps is None or self.tasks.running(name)):
                return run
            if self.tasks.running(name):
                raise Conflict(f"{run.name!r} is playing; pause it first")
            done = await cyclotron.connection.coordinator.read(replays.replayed_rows)
            until = await self.catalog.once(command, lambda _: min(run.size, done + (steps or run.size)))
            self.tasks.clear(name)
            directory, retry_failed = self.hosting.directory(name), retry_failed and not repeated
            task = self.tasks.start(name, lambda: replays.play(cyclotron, directory, until, retry_failed))
        if steps:
            await asyncio.wait([task])
        return run

    async def pause(self, command: Command, name: str) -> Run:
        run = await self.run(name, "replay")
        await self.once(command, lambda: self.tasks.stop(name))
        return run
