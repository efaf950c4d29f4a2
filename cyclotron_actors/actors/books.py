"""The coordinator's working copy of the store's checkpoints, and the one way to change both."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from ..domain.errors import StorageError, Unavailable
from ..domain.items import Partition
from ..domain.versions import Version
from ..learning.partitions import EARLY_ITEMS, partition_of
from ..learning.review import ReviewState
from ..optimizer.job import Job
from ..optimizer.portfolio import Portfolio
from ..store.shared_reads import SharedReads
from ..store.store import Store
from ..store.transaction import Transaction
from .fitter import Fitter
from .plan import Asked, Plan
from .wiring import Wiring


@dataclass(frozen=True, slots=True, eq=False)
class PendingJob:
    job: Job
    effect_at: int
    """The position from which a replay lets its result serve."""
    answers: int
    """The newest stored answer that it may see."""


class Books:
    """Outside `transaction`, what is read here may be about to change, or about to be rolled back."""

    def __init__(self, wiring: Wiring, store: Store) -> None:
        self.wiring, self.store, self.definition = wiring, store, wiring.definition
        self.fitter, self.shared = Fitter(wiring.run_task), SharedReads(store)
        self.on_commit: Callable[[], None] = lambda: None
        self._lock = asyncio.Lock()
        self._committed = asyncio.Event()
        self._plans: dict[bool, tuple[list[Asked], Plan]] = {}
        self._loaded = self.closed = False

    async def load(self) -> None:
        store, classifiers = self.store, self.definition.classifiers
        checkpoint = await store.checkpoint()
        protected = await store.protected_texts(EARLY_ITEMS)
        saved = {
            c.id: (await store.saved(f"portfolio:{c.id}"), await store.saved(f"schedule:{c.id}")) for c in classifiers
        }
        jobs = [PendingJob(Job.model_validate_json(body), at, answers) for at, answers, body in await store.jobs()]
        self.checkpoint, self._protected = checkpoint, protected
        self.portfolios = {
            c.id: Portfolio.model_validate_json(body)
            if (body := saved[c.id][0])
            else Portfolio(active=Version(context=c.context))
            for c in classifiers
        }
        self.schedules = {name: schedule for name, (_, schedule) in saved.items()}
        self.jobs: dict[tuple[str, str], PendingJob] = {(p.job.classifier, p.job.kind): p for p in jobs}
        self.reviews = {c.id: ReviewState(self.definition.review, checkpoint.review.get(c.id)) for c in classifiers}
        # No wheel is at these revisions, so each will be loaded on its next call.
        self.revisions = dict.fromkeys(self.portfolios, secrets.randbits(62))
        self._loaded = True

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Commands take turns here. On leaving, all is durable; after an error, nothing has happened.

        Check a command before changing anything, since undoing changes means reading the checkpoints again.
        """
        async with self._lock:
            if self.closed:
                raise Unavailable("the cyclotron is closed")
            if not self._loaded:
                await self.load()
            transaction = Transaction(self.checkpoint)
            try:
                yield transaction
                if transaction.rows:
                    self.checkpoint.review |= {name: state.dump() for name, state in self.reviews.items()}
                    await self.store.commit(transaction)
            except BaseException:
                if transaction.rows or transaction.begun:
                    self._loaded = False
                    with suppress(StorageError):
                        await self.load()
                raise
            finally:
                self.on_commit()
            if transaction.rows:
                self._committed.set()
                self._committed = asyncio.Event()

    async def close(self) -> None:
        async with self._lock:
            self.closed = True
            self._committed.set()
            await self.store.database.close()

    async def next_commit(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._committed.wait()

    @property
    def plan(self) -> Plan:
        """What serves. It stays the same object until a context changes."""
        return self._plan(False, [(name, portfolio.active.context) for name, portfolio in self.portfolios.items()])

    @property
    def riders(self) -> Plan | None:
        """The live ideas' questions, where asking them beside the serving ones changes no answer."""
        asked = [(name, context) for name, portfolio in self.portfolios.items() for context in portfolio.shadows]
        return self._plan(True, asked) if asked and self.wiring.provider.capabilities.independent_questions else None

    def _plan(self, riders: bool, asked: list[Asked]) -> Plan:
        if riders not in self._plans or self._plans[riders][0] != asked:
            self._plans[riders] = (asked, Plan(self.definition, self.wiring.provider, asked))
        # Equal contexts take long to compare, and identical ones no time, so the latest objects are kept.
        self._plans[riders] = (asked, self._plans[riders][1])
        return self._plans[riders][1]

    def partition(self, text_key: str, position: int) -> Partition:
        """A text keeps the partition that it first had, also when it returns after the early items."""
        return self._protected.get(text_key) or partition_of(text_key, position, self.definition.seed)

    def assign_partition(self, text_key: str, position: int) -> Partition:
        partition = self.partition(text_key, position)
        if position < EARLY_ITEMS and partition != "training":
            self._protected[text_key] = partition
        return partition
