"""A dry run: how many requests some items need and the most that they can cost, with no call and no write."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AsyncExitStack
from itertools import islice
from pathlib import Path

from ..actors.cache import CACHE_FILE, RequestCache
from ..actors.deciding import timestamp
from ..actors.entries import entry_of
from ..actors.plan import Plan
from ..domain.definition import CyclotronDefinition
from ..domain.errors import ProviderDown, RequestRejected
from ..domain.items import Item
from ..domain.record import Record
from ..providers.base import Provider
from ..providers.factory import build_provider
from ..store.store import STORE_FILE, Store

Work = tuple[CyclotronDefinition, Provider, Plan, Iterable[Item]]


class Estimate(Record):
    """For the contexts that serve now. Learning may add requests, up to the ceiling."""

    items: int = 0
    requests: int = 0
    rejected: int = 0
    """Items that are past the provider's limits."""
    max_dollars: float | None = 0
    """None if the model's price is unknown."""


async def estimate(work: Iterable[tuple[CyclotronDefinition, Iterable[Item], Path]], cache_directory: Path) -> Estimate:
    """`work` has each run's definition, items and store."""
    planned: list[Work] = []
    for definition, source, directory in work:
        contexts = {c.id: c.context for c in definition.classifiers}
        if (directory / STORE_FILE).exists():
            async with Store.inspect(directory) as store:
                contexts |= {name: version.context for name in contexts if (version := await store.version(name))}
        provider = build_provider(definition.model)
        planned.append((definition, provider, Plan(definition, provider, list(contexts.items())), source))
    return await estimate_plans(planned, cache_directory)


async def estimate_plans(work: Iterable[Work], cache_directory: Path | None) -> Estimate:
    """What several plans ask is counted once."""
    items = requests = rejected = 0
    dollars: float | None = 0.0
    counted: set[int] = set()
    async with AsyncExitStack() as stack:
        cache, now = None, timestamp()
        if cache_directory and (cache_directory / CACHE_FILE).exists():
            await (cache := RequestCache(cache_directory)).inspect()
            stack.push_async_callback(cache.close)
        for definition, provider, plan, source in work:
            entries = (entry_of(definition, item) for item in source)
            while batch := list(islice(entries, 1000)):
                items += len(batch)
                asked = [plan.questions_for(e.text_key, e.arrived_at or now)[1] for e in batch]
                wants = [
                    (plan.prefix + e.state_key, tuple(q), (), "", "cache_only")
                    for e, q in zip(batch, asked, strict=True)
                ]
                found = [known for known, _, _ in await cache.claim("", wants)] if cache else [{}] * len(batch)
                for entry, questions, known in zip(batch, asked, found, strict=True):
                    keys = {key: hash((entry.state_key, key)) for key in questions if key not in known}
                    if not (missing := [questions[key] for key, pair in keys.items() if pair not in counted]):
                        continue
                    counted.update(keys.values())
                    try:
                        groups = provider.split(entry.state, missing)
                    except RequestRejected:
                        rejected += 1
                        continue
                    except ProviderDown:
                        # An estimate needs no key.
                        groups = [missing]
                    requests += len(groups)
                    for most in (provider.max_dollars(entry.state, group) for group in groups):
                        dollars = None if dollars is None or most is None else dollars + most
    return Estimate(items=items, requests=requests, rejected=rejected, max_dollars=dollars)
