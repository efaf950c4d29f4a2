"""Finds an item's answers: first in the store, then through the cache and the ceiling from the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..domain.budget import Terms
from ..domain.items import Values
from ..domain.questions import Answer
from ..domain.record import hash_json
from .model_host import HostPool
from .orders import Order, Supplier
from .plan import Plan
from .purchaser import Purchaser
from .wiring import Outlet, Wiring


@dataclass(slots=True)
class Inquiry:
    """One item's answers under one plan, known already or on order."""

    plan: Plan
    model: str
    known: Mapping[str, Answer]
    keys: list[str]
    order: Order | None

    @property
    def done(self) -> bool:
        return self.order is None or self.order.done

    @property
    def error(self) -> Exception | None:
        return self.order.error if self.order else None

    async def wait(self) -> None:
        if self.order:
            await self.order.wait()

    def result(self) -> tuple[str, dict[str, Answer]]:
        """The model version, and the answers by their keys in the store."""
        if self.order is None:
            return self.model, {key: self.known[key] for key in self.plan.stored}
        answers = self.order.answers
        return self.order.model, {stored: answers[key] for stored, key in zip(self.plan.stored, self.keys, strict=True)}


class Answering:
    def __init__(self, wiring: Wiring | Outlet) -> None:
        provider = wiring.provider
        ask = HostPool(wiring.model_hosts).ask if wiring.model_hosts else provider.ask
        supplier = Supplier(
            "requests", provider.identity, provider.capabilities, provider.split, provider.max_dollars, ask
        )
        self.purchaser = Purchaser(wiring.name, supplier, wiring.cache, wiring.ceiling)
        self._identity, self._cache = provider.identity, wiring.cache
        self._encoders = HostPool(wiring.encoders) if wiring.encoders else None

    @property
    def embeds(self) -> bool:
        return self._encoders is not None

    async def embed(self, texts: Sequence[str], *, cached: bool = True) -> NDArray[np.float16] | None:
        """Encoding a long text takes far longer than all else that is done with it, so vectors are cached too."""
        if not (self._encoders and texts):
            return None
        if not cached:
            return await self._encoders.embed(texts)
        keys = [hash_json([self._identity, text]) for text in texts]
        found = await self._cache.embeddings(keys)
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in found}:
            fresh = dict(zip(missing, map(bytes, await self._encoders.embed(list(missing.values()))), strict=True))
            await self._cache.keep_embeddings(list(fresh.items()))
            found |= fresh
        return np.frombuffer(b"".join([found[key] for key in keys]), np.float16).reshape(len(keys), -1)

    def submit(self, inquiries: Sequence[Inquiry]) -> None:
        self.purchaser.submit([inquiry.order for inquiry in inquiries if inquiry.order])

    async def withdraw(self, inquiries: Sequence[Inquiry]) -> None:
        await self.purchaser.withdraw([inquiry.order for inquiry in inquiries if inquiry.order])

    async def get(self, inquiries: Sequence[Inquiry]) -> None:
        """Wait for all. If the caller is cancelled, nothing more is sent for it."""
        self.submit(inquiries)
        try:
            for inquiry in inquiries:
                await inquiry.wait()
        finally:
            await self.withdraw([inquiry for inquiry in inquiries if not inquiry.done])


def inquire(
    plan: Plan,
    riders: Plan | None,
    item: tuple[Values, str, str, str],
    known: Mapping[str, Answer] | None,
    model: str,
    terms: Terms,
    priority: int,
) -> Inquiry:
    """`item` is its state, state key, text key and time of arrival. `known` is what the store has for it."""
    state, state_key, text_key, arrived_at = item
    known = known if known and terms.cache != "refresh" else {}
    if known and all(key in known for key in plan.stored):
        return Inquiry(plan, model, known, [], None)
    keys, questions = plan.questions_for(text_key, arrived_at)
    extra = riders.questions_for(text_key, arrived_at)[1] if riders else {}
    order = Order(plan.prefix + state_key, state, questions, extra, terms, priority, model)
    if known:
        order.answers = {key: known[stored] for stored, key in zip(plan.stored, keys, strict=True) if stored in known}
    return Inquiry(plan, model, known, keys, order)
