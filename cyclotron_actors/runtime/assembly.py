"""Places the actors of a workspace and of each cyclotron in it, and wires them together."""

from __future__ import annotations

import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import SecretStr

from ..actors.cache import RequestCache
from ..actors.ceiling import RequestCeiling
from ..actors.coordinator import Coordinator
from ..actors.model_host import ModelHost
from ..actors.optimizer import Optimizer
from ..actors.wheel import Wheel
from ..actors.wiring import Wiring
from ..domain.budget import Limits, Terms
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput
from ..domain.record import hash_json
from ..optimizer.transports import Transport
from ..providers.base import BlockingProvider, Provider
from ..providers.local import LocalProvider
from .base import Runtime, Selector, Spec, start_all
from .wheel_group import Member, WheelGroup

C = TypeVar("C", bound=Coordinator)
MAX_MODEL_HOSTS = 4
MAX_WHEEL_PROCESSES = 8
STANDING = "hosted"
"""The instance name of a cluster's own registry, cache and ceiling."""
_PROCESS = secrets.token_hex(8)


@dataclass(frozen=True, slots=True)
class Commons:
    """What the cyclotrons of one workspace share."""

    runtime: Runtime
    name: str
    cache: RequestCache
    ceiling: RequestCeiling

    async def start(self) -> None:
        await start_all(self.cache, self.ceiling)


@dataclass(frozen=True, slots=True)
class Blueprint:
    """One cyclotron, before it has actors."""

    name: str
    """From `instance_name`."""
    directory: Path
    node: Selector | None
    definition: CyclotronDefinition
    provider: Provider
    transport: Transport | None
    terms: Terms
    background: bool = True
    secrets: Sequence[SecretStr] = ()
    editions: bool = True


def instance_name(cyclotron: str) -> str:
    """A second open of the same store must meet the store's lock, and not share the first one's actors."""
    return f"{cyclotron}-{secrets.token_hex(4)}"


def name_of(directory: Path) -> str:
    """Another driver must meet the file's lock, and not use an actor that ends when this one is done with it."""
    return hash_json([str(directory), _PROCESS])[:10]


def wheel_processes(definition: CyclotronDefinition, cores: int) -> int:
    """A few wheels get a process each. Many share theirs, and more processes than cores would only be slow to start."""
    count = len(definition.classifiers)
    return count if count <= MAX_WHEEL_PROCESSES else min(cores, MAX_WHEEL_PROCESSES)


def require_ceilings(provider: Provider, transport: Transport | None, *ceilings: Limits) -> None:
    limited = {name for limits in ceilings for name, most in limits if most is not None}
    if provider.capabilities.live and not limited & {"max_requests", "max_dollars"}:
        raise InvalidInput("this model is reached over HTTP and may cost money; give max_requests or max_dollars")
    if transport and transport.live and not limited & {"max_optimizer_calls", "max_dollars"}:
        raise InvalidInput("this optimizer may cost money; give max_optimizer_calls or max_dollars")


@asynccontextmanager
async def place_commons(
    runtime: Runtime, directory: Path, cache_directory: Path, node: Selector | None, standing: bool = False
) -> AsyncIterator[Commons]:
    """They are started by the first cyclotron, beside its own actors."""
    name, cache_name = (STANDING, STANDING) if standing else (name_of(directory), name_of(cache_directory))
    cache = Spec(f"cache/{cache_name}", RequestCache, (cache_directory,), node, detached=standing)
    ceiling = Spec(f"ceiling/{name}", RequestCeiling, (directory,), node, detached=standing)
    async with runtime.place(cache) as cache_handle, runtime.place(ceiling) as ceiling_handle:
        yield Commons(runtime, name_of(directory), cache_handle, ceiling_handle)


@asynccontextmanager
async def place_cyclotron(commons: Commons, blueprint: Blueprint, kind: Callable[[Wiring], C]) -> AsyncIterator[C]:
    runtime, name, definition, provider = commons.runtime, blueprint.name, blueprint.definition, blueprint.provider
    own = runtime.find(f"coordinator/{name}", Coordinator, blueprint.node)
    async with AsyncExitStack() as stack:
        model_hosts, encoders = await place_models(commons, definition, provider, stack)
        wheels: dict[str, Any] = {}
        for first in range(count := wheel_processes(definition, runtime.cores)):
            ids = [classifier.id for classifier in definition.classifiers[first::count]]
            arguments = {each: (definition, each, provider.capabilities, own) for each in ids}
            if len(ids) == 1:
                wheel = Spec(f"wheel/{name}/{ids[0]}", Wheel, arguments[ids[0]])
                wheels[ids[0]] = await stack.enter_async_context(runtime.place(wheel))
            else:
                shared = Spec(f"wheel/{name}/{ids[0]}+{len(ids) - 1}", WheelGroup, (arguments,))
                group = await stack.enter_async_context(runtime.place(shared))
                wheels |= {each: Member(group, each) for each in ids}
        optimizer = None
        if blueprint.transport:
            spec = Spec(f"optimizer/{name}", Optimizer, (blueprint.transport,), repeatable=False)
            optimizer = await stack.enter_async_context(runtime.place(spec))
        wiring = Wiring(
            name=hash_json([str(blueprint.directory), blueprint.terms.accounts[-1]])[:10],
            directory=blueprint.directory,
            definition=definition,
            provider=provider,
            transport=blueprint.transport,
            terms=blueprint.terms,
            background=blueprint.background,
            editions=blueprint.editions,
            secrets=blueprint.secrets,
            cache=commons.cache,
            ceiling=commons.ceiling,
            wheels=wheels,
            model_hosts=model_hosts,
            encoders=encoders,
            optimizer=optimizer,
            run_task=runtime.run_task,
        )
        placed = runtime.place(Spec(f"coordinator/{name}", kind, (wiring,), blueprint.node))
        coordinator = await stack.enter_async_context(placed)
        # Started from here, they belong to this process, and so outlive a coordinator that crashes.
        await start_all(commons.cache, commons.ceiling, *model_hosts, *encoders, *wheels.values(), coordinator)
        yield coordinator


async def place_models(
    commons: Commons, definition: CyclotronDefinition, provider: Provider, stack: AsyncExitStack
) -> tuple[list[ModelHost], list[ModelHost]]:
    """The hosts of an in-process model, and those of the heads' encoder, for as long as `stack` lasts."""
    runtime = commons.runtime

    async def hosts_of(model: Provider | None, count: int) -> list[ModelHost]:
        if not isinstance(model, BlockingProvider):
            return []
        names = [f"model/{commons.name}/{hash_json(model.identity)[:6]}-{number}" for number in range(count)]
        return [await stack.enter_async_context(runtime.place(Spec(n, ModelHost, (model,)))) for n in names]

    # The encoder is small. Any other in-process model may need most of a node's memory.
    count = min(runtime.cores, MAX_MODEL_HOSTS)
    model_hosts = await hosts_of(provider, count if isinstance(provider, LocalProvider) else 1)
    return model_hosts, await hosts_of(_encoder_for(definition, provider), count)


def _encoder_for(definition: CyclotronDefinition, provider: Provider) -> LocalProvider | None:
    learning = definition.learning
    if not (learning.enabled and learning.text_features) or learning.embeddings is False:
        return None
    return provider if isinstance(provider, LocalProvider) else LocalProvider() if learning.embeddings else None
