"""Calls to the optimizer LLM. They pass the same cache and ceiling as decision requests, and are all recorded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import orjson

from ..domain.budget import Terms
from ..domain.errors import CeilingReached, InvalidInput
from ..domain.events import OptimizerExchange
from ..domain.keys import mask
from ..domain.questions import Reply, Spend
from ..domain.record import hash_json
from ..optimizer.job import Job
from ..optimizer.transports import Completion, Messages
from ..providers.base import Capabilities
from .books import Books
from .orders import Order, Supplier
from .purchaser import Purchaser

CONCURRENCY = 8


class Consulting:
    def __init__(self, books: Books) -> None:
        self._books, wiring = books, books.wiring
        self.purchaser: Purchaser | None = None
        if transport := wiring.transport:
            supplier = Supplier(
                kind="optimizer_calls",
                identity=transport.identity,
                capabilities=Capabilities(concurrency=CONCURRENCY),
                split=lambda _, questions: [questions],
                max_dollars=lambda messages, _: transport.max_dollars(messages),
                ask=self._ask,
            )
            self.purchaser = Purchaser(wiring.name, supplier, wiring.cache, wiring.ceiling)

    def order(self, messages: Messages, terms: Terms, priority: int) -> Order:
        if not (self.purchaser and (transport := self._books.wiring.transport)):
            raise InvalidInput('this needs an optimizer LLM; set transport = "openai" or "litellm" under [optimizer]')
        order = Order(hash_json([transport.identity, messages]), messages, {"reply": None}, {}, terms, priority, "")
        self.purchaser.submit([order])
        return order

    async def receive(self, order: Order, job: Job, purpose: str) -> Completion:
        await order.wait()
        reply = order.answers.get("reply")
        if not isinstance(order.error, CeilingReached):
            await self._record(order, reply, job, purpose)
        if order.error or not reply:
            raise order.error or AssertionError
        return Completion(**reply | {"spend": Spend(**reply["spend"])})

    async def _ask(self, messages: Messages, _: Sequence[Any]) -> Reply:
        wiring = self._books.wiring
        assert wiring.optimizer
        completion = await wiring.optimizer.complete(messages)
        masked = orjson.loads(mask(orjson.dumps(asdict(completion)).decode(), wiring.secrets))
        return Reply([masked], spend=completion.spend)

    async def _record(self, order: Order, reply: object, job: Job, purpose: str) -> None:
        # A job that runs again finds its replies in the cache, and must not log them twice.
        name = f"exchange:{hash_json([order.key, job.classifier, job.labels, reply is None])}"
        async with self._books.transaction() as transaction:
            if await self._books.store.command(name):
                return
            transaction.rows["commands"].append((name, "", ""))
            event = OptimizerExchange(
                classifier=job.classifier,
                position=job.position,
                kind=job.kind,
                purpose=purpose,
                prompt=transaction.keep_blob(orjson.dumps(order.state)),
                reply=None if reply is None else transaction.keep_blob(orjson.dumps(reply)),
                error=order.error and mask(str(order.error), self._books.wiring.secrets),
            )
            transaction.log(event)
