"""Places the actors of a workspace and of each cyclotron in it, and wires them together."""

from __future__ import annotations

import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from ..actors.cache import RequestCache
from ..actors.ceiling import RequestCeiling
from ..actors.coordinator import Coordinator
from ..actors.model_host import ModelHost
from ..actors.optimizer import Optimizer
from ..actors.wheel import Wheel
from ..actors.wiring import Wiring
from ..domain.budget import Terms
from ..domain.definition import CyclotronDefinition
from ..domain.record import hash_json
from ..optimizer.transports import Transport
from ..providers.base import BlockingProvider, Provider
from ..providers.local import LocalProvider
from .base import Runtime, Spec, start_all

MAX_MODEL_HOSTS = 4


@dataclass(frozen=True, slots=True)
class Commons:
    """What the cyclotrons of one workspace share."""

    runtime: Runtime
    name: str
    cache: RequestCache
    ceiling: RequestCeiling


@dataclass(frozen=True, slots=True)
class Blueprint:
    """One cyclotron, before it has actors."""

    directory: Path
    node: Mapping[str, str] | None
    definition: CyclotronDefinition
    provider: Provider
    transport: Transport | None
    terms: Terms
    background: bool = True
    secrets: Sequence[SecretStr] = ()
    editions: bool = True


def _name_of(directory: Path, node: Mapping[str, str] | None) -> str:
    return hash_json([str(directory), node and dict(node)])[:10]


@asynccontextmanager
async def place_commons(
    runtime: Runtime, directory: Path, cache_directory: Path, node: Mapping[str, str] | None
) -> AsyncIterator[Commons]:
    """They are started by the first cyclotron, beside its own actors."""
    name = _name_of(directory, node)
    cache = Spec(f"cache/{_name_of(cache_directory, node)}", RequestCache, (cache_directory,), node)
    ceiling = Spec(f"ceiling/{name}", RequestCeiling, (directory,), node)
    async with runtime.place(cache) as cache_handle, runtime.place(ceiling) as ceiling_handle:
        yield Commons(runtime, name, cache_handle, ceiling_handle)


@asynccontextmanager
async def place_cyclotron(commons: Commons, blueprint: Blueprint) -> AsyncIterator[Coordinator]:
    runtime, definition, provider = commons.runtime, blueprint.definition, blueprint.provider
    # A second open of the same store must meet the store's lock, and not share the first one's actors.
    name = f"{definition.id}-{secrets.token_hex(4)}"
    own = runtime.find(f"coordinator/{name}", Coordinator)
    async with AsyncExitStack() as stack:
        model_hosts, encoders = await place_models(commons, definition, provider, stack)
        wheels = {}
        for classifier in definition.classifiers:
            arguments = (definition, classifier.id, provider.capabilities, own, runtime.run_task)
            wheel = Spec(f"wheel/{name}/{classifier.id}", Wheel, arguments)
            wheels[classifier.id] = await stack.enter_async_context(runtime.place(wheel))
        optimizer = None
        if blueprint.transport:
            spec = Spec(f"optimizer/{name}", Optimizer, (blueprint.transport,), repeatable=False)
            optimizer = await stack.enter_async_context(runtime.place(spec))
        wiring = Wiring(
            name=hash_json(str(blueprint.directory))[:10],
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
        )
        placed = runtime.place(Spec(f"coordinator/{name}", Coordinator, (wiring,), blueprint.node))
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
