"""The answers to some contexts for some items, through the cache and the ceiling, with no cyclotron and no store."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..actors.answering import Answering, inquire
from ..actors.deciding import timestamp
from ..actors.entries import entry_of
from ..actors.lane import REPLAY
from ..actors.plan import Plan
from ..actors.wiring import Outlet
from ..domain.budget import Terms
from ..domain.definition import CyclotronDefinition
from ..domain.errors import RequestRejected
from ..domain.items import Item
from ..domain.questions import Answer, Context
from ..providers.base import Provider
from ..runtime.assembly import Commons, place_models
from ..runtime.base import start_all
from .estimate import Work

Answers = dict[str, list[Answer]]
"""By classifier: the main answer, then the supporting ones."""


@dataclass(frozen=True, slots=True)
class Lineup:
    """Contexts that would serve together, by classifier id."""

    definition: CyclotronDefinition
    provider: Provider
    contexts: Mapping[str, Context]


class Bundle(NamedTuple):
    """Lineups that share one request per item."""

    definition: CyclotronDefinition
    provider: Provider
    plan: Plan
    keys: dict[int, dict[str, list[str]]]
    """By the lineup's index and the classifier, the keys of its answers."""

    def pick(self, index: int, found: Mapping[str, Answer]) -> Answers | None:
        """One lineup's part of an item's answers, if all of it is there."""
        if any(key not in found for keys in self.keys[index].values() for key in keys):
            return None
        return {name: [found[key] for key in keys] for name, keys in self.keys[index].items()}


def bundles(lineups: Mapping[int, Lineup]) -> Iterator[Bundle]:
    """Lineups are asked together if they show one model the same fields, and its questions are independent."""
    together: dict[object, list[int]] = {}
    for index, each in lineups.items():
        apart = None if each.provider.capabilities.independent_questions else index
        together.setdefault((each.provider.identity, each.definition.fields, apart), []).append(index)
    for indices in together.values():
        first = lineups[indices[0]]
        asked = {
            (index, name): (lineups[index].definition.classifier(name).model_copy(update={"id": f"{index}/{name}"}), c)
            for index in indices
            for name, c in lineups[index].contexts.items()
        }
        merged = first.definition.model_copy(update={"classifiers": [classifier for classifier, _ in asked.values()]})
        plan = Plan(merged, first.provider, [(classifier.id, context) for classifier, context in asked.values()])
        keys: dict[int, dict[str, list[str]]] = {index: {} for index in indices}
        for (index, name), group in zip(asked, plan.groups, strict=True):
            keys[index][name] = group
        yield Bundle(first.definition, first.provider, plan, keys)


def work_of(lineups: Sequence[Lineup], items: Sequence[Item]) -> list[Work]:
    """What `Survey.answers` would ask, for an estimate."""
    return [(each.definition, each.provider, each.plan, items) for each in bundles(dict(enumerate(lineups)))]


class Survey:
    """Use it in `async with`. `name` tells this job from the workspace's others, and stays the same when it resumes."""

    def __init__(self, commons: Commons, terms: Terms, name: str, on_item: Callable[[], None] | None = None) -> None:
        self._commons, self._terms, self._name, self._on_item = commons, terms, name, on_item
        self._answering: dict[object, Answering] = {}
        self._stack, self._now = AsyncExitStack(), timestamp()
        self.models: dict[str, set[str]] = {}
        """By provider, the versions that have answered."""

    async def __aenter__(self) -> Self:
        await start_all(self._commons.cache, self._commons.ceiling)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def answers(self, lineups: Sequence[Lineup], items: Sequence[Item]) -> list[list[Answers | None]]:
        """By lineup and item. None where the provider rejects the request for good.

        Any other failure is raised once the rest has been tried. All that was paid for is then in the cache.
        """
        found: list[list[Answers | None]] = [[None] * len(items) for _ in lineups]

        async def ask(indices: Sequence[int], rows: Sequence[int]) -> None:
            for bundle in bundles({index: lineups[index] for index in indices}) if rows else ():
                got = dict(zip(rows, await self._ask(bundle, [items[row] for row in rows]), strict=True))
                for index in bundle.keys:
                    for row, answers in got.items():
                        found[index][row] = bundle.pick(index, answers)
                rejected, (first, *others) = [row for row in rows if not got[row]], bundle.keys
                if rejected and others:
                    # One lineup's text must not fail the others. If the first fails alone, the item is to blame.
                    if first == 0:
                        await ask([0], rejected)
                        await ask(others, [row for row in rejected if found[0][row]])
                    else:
                        await ask([first, *others[: len(others) // 2]], rejected)
                        await ask(others[len(others) // 2 :], rejected)

        await ask(range(len(lineups)), range(len(items)))
        return found

    async def embed(self, lineup: Lineup, texts: Sequence[str]) -> NDArray[np.float16] | None:
        """None if this lineup's heads use no embeddings."""
        return await (await self._answering_for(lineup.definition, lineup.provider)).embed(texts)

    async def _ask(self, bundle: Bundle, items: Sequence[Item]) -> list[dict[str, Answer]]:
        inquiries = []
        for entry in (entry_of(bundle.definition, item) for item in items):
            about = (entry.state, entry.state_key, entry.text_key, entry.arrived_at or self._now)
            inquiries.append(inquiry := inquire(bundle.plan, None, about, None, "", self._terms, REPLAY))
            if self._on_item and inquiry.order:
                inquiry.order.notify(self._on_item)
        await (await self._answering_for(bundle.definition, bundle.provider)).get(inquiries)
        for inquiry in inquiries:
            if inquiry.error is None:
                self.models.setdefault(bundle.provider.identity, set()).add(inquiry.result()[0])
            elif not isinstance(inquiry.error, RequestRejected):
                raise inquiry.error
        return [{} if inquiry.error else inquiry.result()[1] for inquiry in inquiries]

    async def _answering_for(self, definition: CyclotronDefinition, provider: Provider) -> Answering:
        if (key := (provider.identity, definition.learning)) not in self._answering:
            commons, name = self._commons, f"{self._name}/{len(self._answering)}"
            hosts, encoders = await place_models(commons, definition, provider, self._stack)
            answering = Answering(Outlet(name, provider, commons.cache, commons.ceiling, hosts, encoders))
            self._stack.push_async_callback(provider.close)
            self._stack.push_async_callback(answering.purchaser.close)
            await answering.purchaser.start()
            self._answering[key] = answering
        return self._answering[key]
