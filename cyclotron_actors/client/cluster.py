"""`Cluster`: hosted cyclotrons, which have names, outlive the driver, and have actors only while they are in use."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack
from uuid import uuid4

from ..actors.steward import FOLDER_VARIABLE, PART_BYTES
from ..domain.budget import WORKSPACE, Account, Limits, Terms
from ..domain.cluster import ClusterStatus, HostedStatus
from ..domain.definition import CyclotronDefinition
from ..domain.errors import CyclotronError, InvalidInput, Unavailable
from ..domain.keys import known_secrets
from ..domain.validation import validate
from ..optimizer.transports import Transport
from ..providers.user import BatchedDecisionModel
from ..runtime import RuntimeName, connect
from ..runtime.base import Runtime, Spec
from ..runtime.hosting import Hosting, Named, Settings
from ..runtime.inline import InlineRuntime
from ..runtime.parcels import carry, packed, parcel_at
from ..runtime.ray_start import STARTED
from ..runtime.registry import Registry
from ..runtime.standing import standing_registry
from ..store.database import storage_errors
from ..store.snapshot import check_snapshot, new_archive
from .blocking import Opening
from .connection import Connection, with_cache_options
from .cyclotron import Cyclotron
from .hosted import Waking
from .workspace import refuse_unknown, with_objects

DEADLINE_SECONDS = 2.0


class LimitOptions(TypedDict, total=False):
    max_requests: int | None
    max_optimizer_calls: int | None
    max_dollars: float | None


class Cluster:
    """Leaving the `with` block ends nothing on a cluster that was connected to."""

    def __init__(self, runtime: Runtime, registry: Registry | None = None) -> None:
        self._runtime, self._found = runtime, registry

    @staticmethod
    def connect(address: str | None = None) -> Opening[Cluster]:
        """Join a Ray cluster, by default the one from `cyclotron cluster start`. For `async with`, or plain `with`."""

        @asynccontextmanager
        async def connected() -> AsyncIterator[Cluster]:
            yield Cluster(await connect("ray", address or STARTED))

        return Opening(connected)

    @staticmethod
    def open(
        directory: str | os.PathLike[str], *, runtime: RuntimeName = "ray", cache: str | os.PathLike[str] | None = None
    ) -> Opening[Cluster]:
        """Host the cyclotrons of a folder from this process, for as long as the block lasts."""
        arguments = (Path(directory).resolve(), runtime, False, Path(cache or directory).resolve())

        @asynccontextmanager
        async def opened() -> AsyncIterator[Cluster]:
            async with InlineRuntime().place(Spec("registry", Registry, arguments)) as own:
                await own.start()
                yield Cluster(await connect(runtime), own)

        return Opening(opened)

    async def host(
        self,
        name: str,
        definition: CyclotronDefinition,
        model: BatchedDecisionModel | None = None,
        optimizer: Transport | None = None,
        *,
        home: str | None = None,
        directory: str | os.PathLike[str] | None = None,
        background: bool = True,
        **limits: Unpack[LimitOptions],
    ) -> HostedStatus:
        """Host a cyclotron, or change a hosted one. It keeps its labels and decisions, as a store does in `open`.

        Its store is on the node `home`, by default the head, in `directory`, by default `stores/<name>` in that
        node's folder. The limits count its whole life; those not given stay as they are. `model` and
        `optimizer` objects are never saved, so after the registry restarts, host it again.
        """
        definition, provider, transport = with_objects(definition, model, optimizer)
        place = {"home": home, "directory": directory and os.fspath(directory), "background": background}
        wanted = validate(Hosting, {"name": name, "definition": definition} | place, "host")
        return await (await self._registry()).host(wanted, _limits(limits), (provider, transport))

    async def get(
        self,
        name: str,
        *,
        cache_only: bool = False,
        refresh: bool = False,
        retry_failed: bool = False,
        redact: Iterable[str] = (),
        **limits: Unpack[LimitOptions],
    ) -> Cyclotron:
        """A handle that needs no closing. Its calls wake the cyclotron, except those that only read the store.

        The limits count this handle's own new attempts. Learning in the background has the standing limits only.
        """
        registry, grant = await self._registry(), _limits(limits)
        hosting, ceiling = await registry.hosting(name), await registry.ceiling()
        accounts: tuple[str, ...] = (WORKSPACE, hosting.account)
        if grant != Limits():
            accounts += (f"grant:{uuid4().hex}",)
            await ceiling.set_limits(accounts[-1], grant)
        return Cyclotron(
            Connection(
                directory=Path(hosting.place[1]),
                definition=hosting.definition,
                coordinator=Waking(registry, name, hosting.definition),  # type: ignore[arg-type]
                ceiling=ceiling,
                account=hosting.account,
                terms=with_cache_options(Terms(accounts), cache_only, refresh, retry_failed),
                secrets=known_secrets(redact),
            )
        )

    async def list(self) -> Sequence[HostedStatus]:
        """Every hosted cyclotron, by name. Wakes none."""
        return await registry.statuses() if (registry := await self._find()) else []

    async def status(self, deadline: float = DEADLINE_SECONDS) -> ClusterStatus:
        """Every node, actor and hosted cyclotron. Wakes none. An actor that is silent until the deadline is stuck."""

        async def hosted() -> tuple[Sequence[HostedStatus] | None, Account | None]:
            with suppress(TimeoutError, CyclotronError):
                async with asyncio.timeout(deadline):
                    return (await registry.statuses(), await registry.account(None)) if registry else ([], None)
            return None, None

        registry = await self._find()
        actors, (cyclotrons, workspace) = await asyncio.gather(self._runtime.actors(deadline), hosted())
        nodes = await self._runtime.nodes()
        return ClusterStatus(
            as_of=datetime.now(UTC), nodes=nodes, actors=actors, cyclotrons=cyclotrons, workspace=workspace
        )

    async def remove(self, name: str, *, delete: bool = False) -> None:
        """Stop hosting it. Its store stays on its home node, to be hosted again, unless `delete` is set."""
        await (await self._registry()).remove(name, delete)

    async def sleep(self, name: str) -> None:
        """Release its actors now. The next call wakes it."""
        await (await self._registry()).sleep(name)

    async def account(self, name: str | None = None) -> Account:
        """The standing limits and the spending of one cyclotron, or with no name of all that the cluster does."""
        return await (await self._registry()).account(name)

    async def wait_for(self, node: str, seconds: float = 60) -> None:
        """Until the node of this name is up."""
        deadline = time.monotonic() + seconds
        while node not in await self._runtime.homes():
            if time.monotonic() > deadline:
                raise Unavailable(f"the node {node!r} has not joined the cluster in {seconds:g} s")
            await asyncio.sleep(0.2)

    async def set_limits(self, name: str | None = None, **limits: Unpack[LimitOptions]) -> None:
        """Replace the standing limits of one cyclotron, or with no name of all that the cluster does."""
        await (await self._registry()).set_limits(name, _limits(limits))

    async def configure(self, *, idle_seconds: float | None = None, max_awake: int | None = None) -> None:
        """How long an idle cyclotron keeps its actors, and how many may be awake before idle ones lose them early."""
        given = {"idle_seconds": idle_seconds, "max_awake": max_awake}
        settings = validate(Settings, {key: value for key, value in given.items() if value is not None}, "configure")
        await (await self._registry()).configure(settings.model_dump(exclude_unset=True))

    async def move(self, name: str, home: str) -> HostedStatus:
        """Give its store another home node. Calls wait meanwhile, and none is lost."""
        return await (await self._registry()).move(name, home)

    async def snapshot(self, name: str, path: str | os.PathLike[str]) -> None:
        """Write one consistent archive on this driver's disk."""
        registry, usage = await self._registry(), await (await self.get(name)).usage()
        home, directory = (await registry.hosting(name)).place
        steward = await registry.steward(home, name)
        with new_archive(Path(path)) as archive, archive.open("wb") as file:

            async def write(_: int, part: bytes) -> None:
                file.write(part)

            async with packed(steward, directory, usage) as parcel:
                await carry(partial(steward.read_part, parcel), write)

    async def restore(
        self, name: str, path: str | os.PathLike[str], *, home: str | None = None, **limits: Unpack[LimitOptions]
    ) -> HostedStatus:
        """Host a snapshot from this driver's disk. The limits count what it spends from now on."""
        check_snapshot(archive := Path(path))
        registry, standing = await self._registry(), _limits(limits)
        validate(Named, {"name": name}, "restore")
        steward = await registry.steward(home)
        with storage_errors(archive), archive.open("rb") as file:

            async def read(_: int) -> bytes:
                return file.read(PART_BYTES)

            async with parcel_at(steward) as parcel:
                await carry(read, partial(steward.write_part, parcel))
                return await registry.restore(name, home, parcel, standing)

    async def _find(self) -> Registry | None:
        self._found = self._found or await standing_registry(self._runtime)
        return self._found

    async def _registry(self) -> Registry:
        if not (registry := await self._find()):
            raise InvalidInput(
                f"this Ray has no folder for hosted cyclotrons; start its head node with {FOLDER_VARIABLE} set, "
                "or use `cyclotron cluster start`"
            )
        return registry


def _limits(given: LimitOptions) -> Limits:
    refuse_unknown(given, LimitOptions.__annotations__)
    return validate(Limits, given, "limits")
