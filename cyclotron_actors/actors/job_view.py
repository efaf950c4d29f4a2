"""One run of a job, as the coordinator serves it: the store frozen at the job's start, and what the job has bought."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..domain.budget import Terms
from ..domain.errors import AttemptFailed, Paused, ProviderError, RequestRejected
from ..domain.items import Partition, text_of
from ..domain.labels import Row
from ..domain.questions import Answer, Context
from ..domain.record import hash_json
from ..learning.training import TrainingSet
from ..optimizer.services import Answers
from ..optimizer.transports import Completion, Messages
from ..store.store import StoredDecision
from .answering import Answering, Inquiry, inquire
from .books import Books, PendingJob
from .consulting import Consulting
from .lane import LEARNING, REPLAY
from .orders import Order
from .plan import Plan
from .rows import rows_of, states_of


class JobView:
    """What the job buys enters the store only when it is adopted, so no job sees how far another has come."""

    def __init__(
        self, books: Books, answering: Answering, consulting: Consulting, pending: PendingJob, terms: Terms, live: bool
    ) -> None:
        self._books, self._answering, self._consulting = books, answering, consulting
        self._pending, self._job, self._terms, self._live = pending, pending.job, terms, live
        self._priority = LEARNING if live else REPLAY
        self.model = pending.job.model
        self.bought: dict[int, dict[str, Answer]] = {}
        self._orders: set[Order] = set()

    async def begin(self) -> bool:
        """Returns whether there are embeddings. After a restart, a wheel's job must see what it saw the first time."""
        self.bought = {}
        return self._answering.embeds

    def stop(self) -> None:
        """Send nothing more. What is in flight still reaches the cache."""
        for order in self._orders:
            order.error = order.error or Paused("the job was stopped")

    async def rows(self, partitions: Sequence[Partition], limit: int, after: int, classifier: str | None) -> list[Row]:
        books = self._books
        definition = books.definition.classifier(classifier or self._job.classifier)
        allowed = [partition for partition in partitions if partition != "holdout"]
        labels = await books.store.newest_labels(
            definition.id, definition.labels, allowed, limit, after=after, seen=self._job.labels
        )
        return await rows_of(books, labels)

    async def answers(
        self, positions: Sequence[int], contexts: Sequence[Context], ask: bool, sibling: str | None
    ) -> list[list[Answers]]:
        books, job = self._books, self._job
        decisions = await self._decisions(positions)
        items = [decision.item for decision in decisions]
        known = await books.shared.answers(tuple(items), job.model, job.position, self._pending.answers)
        if books.wiring.provider.capabilities.independent_questions:
            asked = [(sibling, job.siblings[sibling].context) if sibling else (job.classifier, c) for c in contexts]
            plans = [Plan(books.definition, books.wiring.provider, asked)]
            groups = plans[0].groups
        else:
            names = list(books.portfolios)
            frozen = {name: version.context for name, version in job.siblings.items()}
            joint = [[(name, frozen.get(name, context)) for name in names] for context in contexts]
            plans = [Plan(books.definition, books.wiring.provider, asked) for asked in joint]
            groups = [plan.groups[names.index(sibling or job.classifier)] for plan in plans]
        for plan in plans if ask else ():
            await self._buy(plan, decisions, known)
        found = [known.get(item, {}) | self.bought.get(item, {}) for item in items]
        return [[[has[key] for key in keys] if has.keys() >= {*keys} else None for has in found] for keys in groups]

    async def _buy(self, plan: Plan, decisions: Sequence[StoredDecision], known: dict[int, dict[str, Answer]]) -> None:
        bought = self.bought
        has = {d.item: known.get(d.item, {}) | bought.get(d.item, {}) for d in decisions}
        lacking = {d.item: d for d in decisions if not has[d.item].keys() >= {*plan.stored}}
        inquiries: dict[int, Inquiry] = {}
        for item, state in (await states_of(self._books, list(lacking))).items():
            about = (state, hash_json(state), lacking[item].text_key, lacking[item].arrived_at)
            inquiries[item] = inquire(plan, None, about, has[item], self.model, self._terms, self._priority)
        orders = {inquiry.order for inquiry in inquiries.values() if inquiry.order}
        self._orders |= orders
        await self._answering.get(list(inquiries.values()))
        self._orders -= orders
        for item, inquiry in inquiries.items():
            if (error := inquiry.error) is None:
                model, answers = inquiry.result()
                self.model = self.model or model
                if model == self.model:
                    bought.setdefault(item, {}).update({k: a for k, a in answers.items() if k not in has[item]})
            elif not self._does_without(error):
                raise error

    def _does_without(self, error: Exception) -> bool:
        """A replay must pause, or it would learn something else. Live, a refit is too useful to hold up."""
        passable = Paused if self._job.kind == "refit" else AttemptFailed
        return isinstance(error, RequestRejected) or (self._live and isinstance(error, passable))

    async def embeddings(self, positions: Sequence[int]) -> NDArray[np.float16] | None:
        if not self._answering.embeds or not positions:
            return None
        items = [decision.item for decision in await self._decisions(positions)]
        stored = await self._books.shared.embeddings(tuple(items))
        vectors = {item: np.frombuffer(data, np.float16) for item, data in stored.items()}
        states = await states_of(self._books, [item for item in items if item not in vectors])
        if (fresh := await self.embed([text_of(state) for state in states.values()])) is not None:
            vectors.update(zip(states, fresh, strict=True))
        return np.stack([vectors[item] for item in items])

    async def embed(self, texts: Sequence[str]) -> NDArray[np.float16] | None:
        return await self._answering.embed(texts)

    async def fit(self, training: TrainingSet) -> bytes | None:
        return await self._books.fitter.fit(training)

    async def head(self, name: str) -> bytes:
        owners = (sibling for sibling, version in self._job.siblings.items() if version.head == name)
        return await self._books.store.head(next(owners, self._job.classifier), name)

    async def blob(self, name: str) -> bytes:
        return await self._books.store.blob(name)

    async def complete(self, messages: Messages, purpose: str) -> Completion:
        self._orders.add(order := self._consulting.order(messages, self._terms, self._priority))
        try:
            return await self._consulting.receive(order, self._job, purpose)
        except AttemptFailed as error:
            if self._live:
                # Pausing would hold this stage for ever, and its next prompt will be another one.
                raise ProviderError(str(error)) from None
            raise
        finally:
            self._orders.discard(order)

    async def _decisions(self, positions: Sequence[int]) -> list[StoredDecision]:
        found = {d.position: d for d in await self._books.shared.decisions_at(tuple(positions))}
        return [found[position] for position in positions]
