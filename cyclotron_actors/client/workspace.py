"""A workspace: cyclotrons that this process opens under one cache and one ceiling."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack
from uuid import uuid4

from ..actors.coordinator import Coordinator
from ..domain.budget import WORKSPACE, Limits, Terms, Usage
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.keys import known_secrets
from ..domain.review_program import ReviewProgram
from ..domain.validation import suggest, validate
from ..optimizer.transports import OptimizerAgent, Transport, build_transport
from ..providers.base import Provider
from ..providers.factory import build_provider
from ..providers.user import BatchedDecisionModel, UserModel
from ..runtime import RuntimeName, connect
from ..runtime.assembly import Blueprint, Commons, instance_name, place_commons, place_cyclotron, require_ceilings
from ..runtime.standing import standing_registry
from ..store.database import storage_errors
from ..store.store import STORE_FILE
from .connection import Connection, with_cache_options
from .cyclotron import Cyclotron
from .lease import Lease, holding
from .observing import Observer, observing


class WorkspaceOptions(TypedDict, total=False):
    max_requests: int | None
    """New attempts allowed from now until the close, on top of all earlier ones. So are the next two."""
    max_optimizer_calls: int | None
    max_dollars: float | None
    runtime: RuntimeName
    address: str | None
    """An existing Ray cluster."""
    cache: str | os.PathLike[str] | None
    """A folder for the cache, to share answers between workspaces."""
    cache_only: bool
    refresh: bool
    retry_failed: bool


class CyclotronOptions(TypedDict, total=False):
    review_program: ReviewProgram | None
    """In place of the definition's. None reviews everything."""
    observer: Observer | None
    lease: Lease | None
    home: str | None
    """The node of the cluster on which the store's path is. By default, the caller's own."""
    redact: Iterable[str]
    """Texts to mask in items, explanations and optimizer replies, before they are stored or sent."""
    editions: bool
    """False refuses a definition or model that differs from the store's, in place of making a new edition."""
    background: bool
    """False leaves learning that is due pending, until `settle` or the next open."""


class OpenOptions(WorkspaceOptions, CyclotronOptions, total=False):
    pass


class Workspace:
    """Starts its runtime when it opens its first cyclotron, so that a mistake or a held lease is reported at once."""

    def __init__(self, directory: str | os.PathLike[str], **options: Unpack[WorkspaceOptions]) -> None:
        refuse_unknown(options, WorkspaceOptions.__annotations__)
        self.directory = Path(directory).resolve()
        self.limits = validate(Limits, {name: options.get(name) for name in Limits.model_fields}, "open")
        self._options, self._grant = options, f"grant:{uuid4().hex}"
        flags = (options.get("cache_only"), options.get("refresh"), options.get("retry_failed"))
        self._terms = with_cache_options(Terms((WORKSPACE, self._grant)), *flags)
        self._stack = AsyncExitStack()
        self._commons: Commons | None = None
        self._starting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def commons(self) -> Commons:
        """On a cluster that hosts cyclotrons, its ceiling is used, and its cache unless another is named."""
        options = self._options
        async with self._starting:
            if self._commons is None:
                runtime = await connect(options.get("runtime", "ray"), options.get("address"))
                cache = Path(options.get("cache") or self.directory).resolve()
                commons = await self._stack.enter_async_context(
                    place_commons(runtime, self.directory, cache, runtime.here)
                )
                if registry := runtime.shared and await standing_registry(runtime):
                    with storage_errors(self.directory):
                        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                    shared_cache = commons.cache if options.get("cache") else await registry.cache()
                    commons = replace(commons, cache=shared_cache, ceiling=await registry.ceiling())
                self._commons, self._hosted = commons, bool(registry)
        return self._commons

    async def terms(self, providers: Iterable[Provider]) -> Terms:
        """For a job that asks these providers without opening a cyclotron."""
        for provider in providers if self._terms.cache != "cache_only" else ():
            require_ceilings(provider, None, self.limits)
        await (await self.commons()).ceiling.set_limits(self._grant, self.limits)
        return self._terms

    async def usage(self) -> Usage:
        """What has been spent since this workspace was opened."""
        return (await (await self.commons()).ceiling.accounts([self._grant]))[0].usage

    @asynccontextmanager
    async def open(
        self,
        directory: str | os.PathLike[str],
        definition: CyclotronDefinition,
        model: BatchedDecisionModel | None = None,
        optimizer: Transport | None = None,
        **options: Unpack[CyclotronOptions],
    ) -> AsyncIterator[Cyclotron]:
        """As `Cyclotron.open`, under this workspace's cache and ceiling."""
        refuse_unknown(options, OpenOptions.__annotations__)
        definition, provider, transport = with_objects(definition, model, optimizer)
        if "review_program" in options:
            definition = definition.model_copy(
                update={"review": options["review_program"] or ReviewProgram.everything()}
            )
        provider, transport = (
            provider or build_provider(definition.model),
            transport or build_transport(definition.optimizer),
        )
        background, home, lease = options.get("background", True), options.get("home"), options.get("lease")
        if self._terms.cache != "cache_only":
            require_ceilings(provider, transport if definition.learning.enabled and background else None, self.limits)
        secrets = known_secrets(options.get("redact", ()))
        directory = Path(directory).resolve()
        async with AsyncExitStack() as stack:
            # A lock file here would guard nothing on another node. There, the coordinator's own lock does.
            if lease or not home:
                stack.enter_context(holding(lease, directory))
            commons = await self.commons()
            node = await commons.runtime.home(home) if home else commons.runtime.here
            account = f"cyclotron:{os.path.relpath(directory, self.directory)}"
            if self._hosted:
                account = f"store:{home or socket.gethostname()}:{directory}"
                if not home and not (directory / STORE_FILE).exists():
                    await commons.ceiling.reset(account)
            terms = self._terms._replace(accounts=(*self._terms.accounts, account))
            blueprint = Blueprint(
                instance_name(definition.id),
                directory,
                node,
                definition,
                provider,
                transport,
                terms,
                background,
                secrets,
                options.get("editions", True),
            )
            coordinator = await stack.enter_async_context(place_cyclotron(commons, blueprint, Coordinator))
            await commons.ceiling.set_limits(self._grant, self.limits)
            cyclotron = Cyclotron(
                Connection(directory, definition, coordinator, commons.ceiling, account, terms, secrets)
            )
            if observer := options.get("observer"):
                await stack.enter_async_context(observing(cyclotron, observer))
            yield cyclotron


def with_objects(
    definition: CyclotronDefinition, model: BatchedDecisionModel | None, optimizer: Transport | None
) -> tuple[CyclotronDefinition, Provider | None, Transport | None]:
    """The caller's own objects, checked, and the definition as it is with them."""
    if not isinstance(definition, CyclotronDefinition):
        raise InvalidInput("the definition must be a CyclotronDefinition; CyclotronDefinition.load reads a config")
    if optimizer is not None:
        optimizer = optimizer if isinstance(optimizer, Transport) else OptimizerAgent(optimizer)
        definition = definition.with_settings({"optimizer.transport": "agent"})
    return definition, None if model is None else UserModel(model), optimizer


@asynccontextmanager
async def open_alone(
    directory: Path,
    definition: CyclotronDefinition,
    model: BatchedDecisionModel | None,
    optimizer: Transport | None,
    options: OpenOptions,
) -> AsyncIterator[Cyclotron]:
    """A store that is its own workspace."""
    shared: Any = {name: value for name, value in options.items() if name in WorkspaceOptions.__annotations__}
    own: Any = {name: value for name, value in options.items() if name not in shared}
    async with (
        Workspace(directory, **shared) as workspace,
        workspace.open(directory, definition, model, optimizer, **own) as cyclotron,
    ):
        yield cyclotron


def refuse_unknown(options: Iterable[str], known: Iterable[str]) -> None:
    for name in set(options) - set(known):
        raise InvalidInput(f"{name} is not an option; {suggest(name, list(known))}")
