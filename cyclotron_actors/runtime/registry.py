"""The registry: which cyclotrons a workspace hosts, where their stores are, and which of them have actors now."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

from ..actors.cache import RequestCache
from ..actors.ceiling import RequestCeiling
from ..actors.resident import Resident
from ..actors.steward import Steward
from ..domain.budget import WORKSPACE, Account, Limits, Terms, budget_left
from ..domain.cluster import HostedStatus
from ..domain.definition import CyclotronDefinition
from ..domain.errors import Conflict, CyclotronError, InvalidInput, Unavailable
from ..domain.validation import suggest
from ..optimizer.transports import Transport, build_transport
from ..providers.base import Provider
from ..providers.factory import build_provider
from ..store.database import Database, insert
from ..store.migrations import REGISTRY
from ..store.store import Store
from . import RuntimeName, connect
from .assembly import Blueprint, instance_name, place_commons, place_cyclotron, require_ceilings
from .base import Selector, Spec, start_all
from .hosting import Address, Hosting, Settings
from .parcels import carry, packed, parcel_at

T = TypeVar("T")
REGISTRY_FILE = "registry.sqlite3"
AWAKE_BYTES = 500 * 2**20
"""By default, one cyclotron may be awake for this much of the cluster's memory."""
SPARES_SECONDS = 3

Objects = tuple[Provider | None, Transport | None]
_log = logging.getLogger("cyclotron_actors")


@dataclass(frozen=True, slots=True)
class _Awake:
    address: Address
    coordinator: Resident
    actors: AsyncExitStack


class Registry:
    """Drivers ask it for an address and then go there directly. After a crash here, every cyclotron is asleep."""

    def __init__(
        self, directory: Path, runtime: RuntimeName, standing: bool = False, cache: Path | None = None
    ) -> None:
        """A `standing` registry is a cluster's own, whose cache and ceiling outlive it."""
        self._directory, self._runtime_name, self._standing = directory, runtime, standing
        self._cache_directory = cache or directory
        self._awake: dict[str, _Awake] = {}
        self._objects: dict[str, Objects] = {}
        self._stewards: dict[str, Steward] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._changed = asyncio.Event()
        self._waking = 0

    async def start(self) -> None:
        async with AsyncExitStack() as stack:
            self._database = await Database.own(self._directory / REGISTRY_FILE, REGISTRY)
            stack.push_async_callback(self._database.close)
            saved = await self._database.json("SELECT body FROM hosted ORDER BY name")
            self._hosted = {body["name"]: Hosting.model_validate(body) for body in saved}
            self._settings = Settings(**next(iter(await self._database.json("SELECT body FROM settings")), {}))
            runtime = self._runtime = await connect(self._runtime_name)
            self._head = next(node.name for node in await runtime.nodes() if node.head)
            self._commons = await stack.enter_async_context(
                place_commons(runtime, self._directory, self._cache_directory, runtime.here, self._standing)
            )
            await self._commons.start()
            self._stack = stack.pop_all()
        self._watch = asyncio.create_task(self._watch_idle())
        self._spares = asyncio.create_task(runtime.prestart()) if self._standing else None

    async def close(self) -> None:
        self._watch.cancel()
        await asyncio.gather(*map(self.sleep, list(self._awake)), return_exceptions=True)
        await self._stack.aclose()

    async def describe(self) -> dict[str, int]:
        return {"hosted": len(self._hosted), "awake": len(self._awake)}

    async def budget(self) -> Limits:
        return budget_left([await self.account(None)])

    async def cache(self) -> RequestCache:
        return self._commons.cache

    async def ceiling(self) -> RequestCeiling:
        return self._commons.ceiling

    async def configure(self, settings: Mapping[str, object]) -> Settings:
        """Change the settings that are given, for good."""
        changed = Settings.model_validate(self._settings.model_dump() | dict(settings))
        await self._database.transact(lambda c: insert(c, "settings", [(1, changed.model_dump_json())], "REPLACE"))
        self._settings = changed
        self._changed.set()
        return changed

    async def host(self, wanted: Hosting, limits: Limits, objects: Objects) -> HostedStatus:
        """A new cyclotron stays asleep. A store that exists is brought to the definition at once, or stays as it was.

        Limits that are not set, and a home or directory of None, stay as they are.
        """
        name = wanted.name
        async with self._locks[name]:
            old, old_objects = self._hosted.get(name), self._objects.get(name, (None, None))
            new = await self._placed(wanted.model_copy(update={"has_objects": any(objects)}), old)
            standing, own = await self._commons.ceiling.accounts([WORKSPACE, new.account])
            limits = own.limits.model_copy(update=limits.model_dump(exclude_unset=True))
            self._require_ceilings(new, objects, standing.limits, limits)
            await self._commons.ceiling.set_limits(new.account, limits)
            if new != old or any(objects):
                await self._sleep(name)
                self._objects[name] = objects
                try:
                    await (self._wake(new) if new.has_store else self._save(new))
                except BaseException:
                    self._objects[name] = old_objects
                    await self._commons.ceiling.set_limits(new.account, own.limits)
                    raise
            return (await self.statuses([name]))[0]

    async def hosting(self, name: str) -> Hosting:
        if name not in self._hosted:
            fix = suggest(name, list(self._hosted)) if self._hosted else "host it first"
            raise InvalidInput(f"no cyclotron named {name!r} is hosted here; {fix}")
        return self._hosted[name]

    async def wake(self, name: str, failed: str | None = None) -> Address:
        """`failed` names the coordinator that the caller could not use."""
        async with self._locks[name]:
            hosting = await self.hosting(name)
            if (awake := self._awake.get(name)) and failed == awake.address.name:
                await self._selector(hosting.place[0], name)
                with suppress(Unavailable):
                    if not await awake.coordinator.retire(float("inf")):
                        return awake.address
                await self._sleep(name)
            return self._awake[name].address if name in self._awake else await self._wake(hosting)

    async def sleep(self, name: str) -> None:
        """Release its actors now. Calls that are under way finish, or wake it again."""
        async with self._locks[name]:
            await self.hosting(name)
            await self._sleep(name)

    async def read(self, name: str, query: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """The result of `query(store, *arguments)`. It wakes the cyclotron only if its store has yet to be made."""
        home, directory = await self._stored(name)
        return await (await self.steward(home, name)).read(directory, query, *arguments)

    async def remove(self, name: str, delete: bool) -> None:
        async with self._locks[name]:
            hosting = await self.hosting(name)
            await self._sleep(name)
            if delete:
                home, directory = hosting.place
                await (await self.steward(home, name)).delete(directory)
                await self._commons.ceiling.reset(hosting.account)
            await self._database.transact(lambda c: c.execute("DELETE FROM hosted WHERE name = ?", (name,)))
            del self._hosted[name]
            self._objects.pop(name, None)

    async def move(self, name: str, home: str) -> HostedStatus:
        """Calls wait meanwhile. The old store is deleted only once the new one is the saved home."""
        async with self._locks[name]:
            hosting = await self.hosting(name)
            old_home, directory = hosting.place
            if home != old_home:
                source, target = await self.steward(old_home, name), await self.steward(home)
                moved = await self._placed(hosting.model_copy(update={"home": home, "directory": None}), None)
                await self._sleep(name)
                if hosting.has_store:
                    async with packed(source, directory, None) as sent, parcel_at(target) as received:
                        await carry(partial(source.read_part, sent), partial(target.write_part, received))
                        await target.unpack(received, moved.place[1])
                await self._save(moved.model_copy(update={"has_store": moved.has_store or hosting.has_store}))
                if hosting.has_store:
                    await source.delete(directory)
            return (await self.statuses([name]))[0]

    async def restore(self, name: str, home: str | None, parcel: str, limits: Limits) -> HostedStatus:
        """Host the snapshot that the steward of `home` has received."""
        steward, directory = await self.steward(home), _default_directory(name)
        async with self._locks[name]:
            if name in self._hosted:
                raise Conflict(f"a cyclotron named {name!r} is hosted already; remove it, or choose another name")
            await steward.unpack(parcel, directory)
            try:
                definition = await steward.read(directory, Store.definition)
                hosting = await self._placed(Hosting(name=name, definition=definition, home=home), None)
                self._require_ceilings(hosting, (None, None), (await self.account(None)).limits, limits)
                # The snapshot carries what was spent so far.
                await self._commons.ceiling.reset(hosting.account)
                await self._commons.ceiling.set_limits(hosting.account, limits)
                await self._save(hosting)
            except BaseException:
                await steward.delete(directory)
                raise
            return (await self.statuses([name]))[0]

    async def set_limits(self, name: str | None, limits: Limits) -> None:
        """Replace the standing limits of one cyclotron, or with None those of the whole workspace."""
        affected = [await self.hosting(name)] if name else list(self._hosted.values())
        standing, *accounts = await self._commons.ceiling.accounts([WORKSPACE, *(h.account for h in affected)])
        for hosting, own in zip(affected, accounts, strict=True):
            if not hosting.has_objects or hosting.name in self._objects:
                objects = self._objects.get(hosting.name, (None, None))
                self._require_ceilings(hosting, objects, limits, standing.limits if name else own.limits)
        await self._commons.ceiling.set_limits(affected[0].account if name else WORKSPACE, limits)

    async def account(self, name: str | None) -> Account:
        return (await self._commons.ceiling.accounts([(await self.hosting(name)).account if name else WORKSPACE]))[0]

    async def steward(self, home: str | None, name: str | None = None) -> Steward:
        """`name` is the cyclotron to speak of if the node is down."""
        selector = await self._selector(home := home or self._head, name)
        if home not in self._stewards:
            spec = Spec(f"steward/{self._commons.name}/{home}", Steward, (home, self._folder(home)), selector)
            self._stewards[home] = await self._stack.enter_async_context(self._runtime.place(spec))
        # An actor ends with the process that started it, so that must not be a driver that is handed this one.
        await start_all(self._stewards[home])
        return self._stewards[home]

    def _folder(self, home: str) -> Path | None:
        return self._directory if home == self._head else None

    async def _selector(self, home: str, name: str | None = None) -> Selector:
        if name and home not in await self._runtime.homes():
            raise Unavailable(f"the home node of {name!r}, {home!r}, is down; its cyclotrons come back when it does")
        return await self._runtime.home(home)

    async def _stored(self, name: str) -> tuple[str, str]:
        if not (await self.hosting(name)).has_store:
            await self.wake(name)
        return (await self.hosting(name)).place

    async def _placed(self, wanted: Hosting, old: Hosting | None) -> Hosting:
        """With its home and directory settled."""
        if old:
            if wanted.home not in (None, old.home) or wanted.directory not in (None, old.directory):
                raise Conflict(f"the store of {old.name!r} is in {old.directory} on {old.home!r}; move it instead")
            return wanted.model_copy(update={"home": old.home, "directory": old.directory, "has_store": old.has_store})
        home, directory = (
            wanted.home or self._head,
            str(PurePosixPath(wanted.directory or _default_directory(wanted.name))),
        )
        for other in self._hosted.values():
            # Some file systems ignore letter case.
            if other.name != wanted.name and (other.home, other.place[1].casefold()) == (home, directory.casefold()):
                raise Conflict(f"{directory} on {home!r} holds the store of {other.name!r}; choose another name")
        has_store = await (await self.steward(home)).holds(directory)
        return wanted.model_copy(update={"home": home, "directory": directory, "has_store": has_store})

    def _require_ceilings(self, hosting: Hosting, objects: Objects, *limits: Limits) -> None:
        definition = hosting.definition
        provider, transport = _parts(definition, objects)
        try:
            require_ceilings(provider, transport if definition.learning.enabled else None, *limits)
        except InvalidInput as error:
            raise InvalidInput(f"{hosting.name}: {error}, as a standing limit of its own or the workspace's") from None

    async def _save(self, hosting: Hosting) -> None:
        if self._hosted.get(hosting.name) != hosting:
            await self._database.transact(
                lambda c: insert(c, "hosted", [(hosting.name, hosting.model_dump_json())], "REPLACE")
            )
            self._hosted[hosting.name] = hosting

    async def _wake(self, hosting: Hosting) -> Address:
        name, definition, (home, directory) = hosting.name, hosting.definition, hosting.place
        if hosting.has_objects and not any(self._objects.get(name, ())):
            raise Unavailable(f"the model or optimizer object of {name!r} was lost in a restart; host it again")
        provider, transport = _parts(definition, self._objects.get(name, (None, None)))
        blueprint = Blueprint(
            name=instance_name(name),
            directory=await (await self.steward(home, name)).locate(directory),
            node=await self._selector(home, name),
            definition=definition,
            provider=provider,
            transport=transport,
            terms=Terms((WORKSPACE, hosting.account)),
            background=hosting.background,
        )
        async with self._using_spares(), AsyncExitStack() as stack:
            coordinator = await stack.enter_async_context(
                place_cyclotron(self._commons, blueprint, partial(Resident, has_store=hosting.has_store))
            )
            await self._save(hosting.model_copy(update={"has_store": True}))
            # A driver's handle must not be able to start the actor again, behind the registry's back.
            found = self._runtime.find(f"coordinator/{blueprint.name}", Resident, blueprint.node)
            self._awake[name] = _Awake(Address(blueprint.name, found, definition), coordinator, stack.pop_all())
        self._changed.set()
        return self._awake[name].address

    @asynccontextmanager
    async def _using_spares(self) -> AsyncIterator[None]:
        """Waits for spare processes that are starting, as starting more would slow both, and then replaces them."""
        self._waking += 1
        try:
            if self._spares:
                await asyncio.wait([self._spares], timeout=SPARES_SECONDS)
            yield
        finally:
            self._waking -= 1
            if not self._waking:
                self._spares = asyncio.create_task(self._runtime.prestart())

    async def _sleep(self, name: str) -> None:
        if awake := self._awake.pop(name, None):
            await asyncio.shield(awake.actors.aclose())

    async def _watch_idle(self) -> None:
        crowded = False
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(self._settings.idle_seconds / 2, 0.5 if crowded else 5)):
                    await self._changed.wait()
            self._changed.clear()
            try:
                crowded = await self._release_idle()
            except Exception:
                _log.exception("idle cyclotrons could not be put to sleep; trying again")

    async def _release_idle(self) -> bool:
        """Returns whether too many were awake."""
        memory = sum(node.memory_bytes for node in await self._runtime.nodes() if node.alive)
        homes, settings, awake = await self._runtime.homes(), self._settings, dict(self._awake)

        async def idle_seconds(name: str) -> float:
            if self._hosted[name].home not in homes:
                return float("inf")
            with suppress(TimeoutError, CyclotronError):
                return await asyncio.wait_for(awake[name].coordinator.idle_seconds(), 2) or -1
            return -1

        async def release(name: str, after_seconds: float) -> None:
            async with self._locks[name]:
                if self._awake.get(name) is awake[name]:
                    down = self._hosted[name].home not in homes
                    if down or await asyncio.wait_for(awake[name].coordinator.retire(after_seconds), 2):
                        await self._sleep(name)

        ranked = sorted(zip(await asyncio.gather(*map(idle_seconds, awake)), awake, strict=True), reverse=True)
        excess = len(awake) - (settings.max_awake or max(1, memory // AWAKE_BYTES))
        # One that was woken a moment ago has yet to get the call that it was woken for.
        least = [
            min(1, settings.idle_seconds) if rank < excess else settings.idle_seconds for rank in range(len(awake))
        ]
        due = [(name, seconds) for (idle, name), seconds in zip(ranked, least, strict=True) if idle >= seconds]
        await asyncio.gather(*(release(name, seconds) for name, seconds in due if not self._locks[name].locked()))
        return excess > 0

    async def statuses(self, names: Sequence[str] | None = None) -> Sequence[HostedStatus]:
        """Wakes none."""
        hosted = [await self.hosting(name) for name in (sorted(self._hosted) if names is None else names)]
        standing, *accounts = await self._commons.ceiling.accounts([WORKSPACE, *(each.account for each in hosted)])
        homes = await self._runtime.homes()
        return [
            HostedStatus(
                name=each.name,
                home=each.home,
                directory=each.directory,
                classifiers=[classifier.id for classifier in each.definition.classifiers],
                state="unreachable" if each.home not in homes else "awake" if each.name in self._awake else "asleep",
                limits=own.limits,
                usage=own.usage,
                budget_left=budget_left([standing, own]),
            )
            for each, own in zip(hosted, accounts, strict=True)
        ]


def _default_directory(name: str) -> str:
    return f"stores/{name}"


def _parts(definition: CyclotronDefinition, objects: Objects) -> tuple[Provider, Transport | None]:
    return objects[0] or build_provider(definition.model), objects[1] or build_transport(definition.optimizer)
