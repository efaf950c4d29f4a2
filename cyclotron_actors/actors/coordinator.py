"""The coordinator: a cyclotron's only writer, and the actor that its callers talk to."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from ..domain.budget import Limits, Terms, budget_left
from ..domain.decisions import Review
from ..domain.definition import CyclotronDefinition
from ..domain.errors import Conflict, InvalidInput
from ..domain.events import ReviewRateChanged
from ..domain.learning_events import JobKind
from ..domain.record import hash_json
from ..optimizer.job import Job
from ..store.checkpoint import StreamCursor
from ..store.store import Store
from .answering import Answering
from .books import Books
from .consulting import Consulting
from .deciding import Deciding, Outcome, timestamp
from .editions import adopt_definition
from .entries import Entry
from .jobs import Jobs
from .recording import Recording
from .replaying import FILE_STREAM, Progress, Replaying, Stream
from .reviewing import Reviewing, done_before, mark_done
from .wheel import Transition
from .wheels import Wheels
from .wiring import Wiring

T = TypeVar("T")


class Coordinator:
    """When a call returns, its events are durable. When it raises, or the actor dies, it can be sent again."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._replay: Replaying | None = None

    async def start(self) -> None:
        self._store = await Store.own(self._wiring.directory)
        try:
            books = self._books = Books(self._wiring, self._store)
            await books.load()
            self._wheels, self._answering = Wheels(books), Answering(self._wiring)
            consulting = Consulting(books)
            self._purchasers = [p for p in (self._answering.purchaser, consulting.purchaser) if p]
            self._recording = Recording(books, self._wheels)
            self._deciding = Deciding(books, self._answering, self._recording)
            self._reviewing = Reviewing(books, self._wheels, self._recording)
            self._jobs = Jobs(books, self._wheels, self._answering, consulting)
            await asyncio.gather(*(purchaser.start() for purchaser in self._purchasers))
            await adopt_definition(books, self._wheels)
        except BaseException:
            await self._store.database.close()
            raise

    async def close(self) -> None:
        """Finishes refits, which are short and free, and keeps what is in flight. Other jobs stay pending."""
        try:
            if self._replay:
                await self._replay.stop()
            await self.finish_refits()
            self._jobs.idle()
            await asyncio.gather(*(purchaser.close() for purchaser in self._purchasers))
            await self._wiring.provider.close()
        finally:
            await self._books.close()

    async def finish_refits(self) -> None:
        await self._jobs.settle(["refit"])

    @property
    def stage(self) -> str | None:
        running = sorted({pending.job.kind for pending, run in self._jobs.runs.items() if not run.task.done()})
        return ", ".join(["replay"] * self._replaying + running) or None

    async def describe(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "store": str(self._wiring.directory),
            "decisions": self._books.checkpoint.position,
            "open_requests": sum(purchaser.open_orders for purchaser in self._purchasers),
        }

    async def budget(self) -> Limits:
        return budget_left(await self._wiring.ceiling.accounts(self._wiring.terms.accounts))

    async def definition(self) -> CyclotronDefinition:
        return self._wiring.definition

    async def decide(self, entries: Sequence[Entry], terms: Terms) -> list[Outcome]:
        self._go_live()
        return await self._deciding.decide(entries, terms)

    async def review(self, review: Review, expected: Mapping[str, str] | None) -> Review:
        """After a correction, it returns when the old label has left the head."""
        self._go_live()
        review = await self._reviewing.review(review, expected)
        if review.corrects:
            await self.finish_refits()
        return review

    async def undo_review(
        self, command_id: str, decision_id: str, classifier: str | None, wait: bool
    ) -> tuple[str, ...]:
        self._go_live()
        classifiers = await self._reviewing.undo(command_id, decision_id, classifier)
        if wait:
            await self.finish_refits()
        return classifiers

    async def set_review_rate(
        self, command_id: str, classifiers: Sequence[str], rate: float | None, set_by: str, expires_at: float | None
    ) -> None:
        async with self._books.transaction() as transaction:
            if await done_before(self._books, command_id, rate):
                return
            change = (
                "handed the review rate back to the program" if rate is None else f"set the review rate to {rate:.0%}"
            )
            for name in classifiers:
                self._books.reviews[name].override(rate, set_by, expires_at, transaction.now)
                transaction.log(ReviewRateChanged(classifier=name, summary=f"{set_by} {change}."))
            mark_done(transaction, command_id, rate)

    async def apply(self, command_id: str, classifier: str, transition: Transition, result: str = "done") -> None:
        """Make one transition of a classifier's `Learner`, once."""
        self._go_live()
        async with self._books.transaction() as transaction:
            if not await done_before(self._books, command_id, transition[0]):
                await self._wheels.apply(transaction, {classifier: [transition]})
                mark_done(transaction, command_id, transition[0], result)

    async def charge(self, classifier: str, kind: JobKind, terms: Terms) -> None:
        """Run the pending or next job of this kind on `terms`, resuming it if it had stopped."""
        self._jobs.charge(classifier, kind, terms)
        self._go_live()

    async def settle(self, kinds: Sequence[JobKind] | None = None, classifier: str | None = None) -> list[Exception]:
        """Run pending jobs until none is left. Returns why any stopped short."""
        self._go_live(always=True)
        return await self._jobs.settle(kinds, classifier)

    async def look(self, classifier: str, kind: JobKind, function: Callable[..., Awaitable[T]]) -> T:
        """The result of `function(definition, job, services)` for a job that would start now. Nothing is paid."""
        books, checkpoint = self._books, self._books.checkpoint
        job = Job(
            classifier=classifier,
            kind=kind,
            reason="a look",
            position=checkpoint.position,
            labels=checkpoint.labels,
            portfolio=books.portfolios[classifier],
            siblings={name: other.active for name, other in books.portfolios.items() if name != classifier},
            model=checkpoint.model,
        )
        result: T = await self._jobs.look(job, function)
        return result

    async def serve_job(self, run: str, name: str, arguments: Sequence[object]) -> Any:
        return await self._jobs.serve(run, name, arguments)

    async def read(self, query: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """The result of `query(store, *arguments)`, run where the store is."""
        return await query(self._store, *arguments)

    async def keep(self, key: str, body: str) -> None:
        """Save a caller's own text, which `Store.saved` gives back and a snapshot holds."""
        async with self._books.transaction() as transaction:
            transaction.save(key, body)

    async def events(self, after: int, limit: int, types: Sequence[str] | None, wait: float) -> tuple[bytes, int]:
        """A page of events as JSON, and the newest `seq` that was looked at. Waits up to `wait` seconds for one."""
        deadline = asyncio.get_running_loop().time() + wait
        while True:
            async with self._books.transaction():
                newest = self._books.checkpoint.events
                page = await self._store.events(after, limit, types)
            if page != b"[]" or (left := deadline - asyncio.get_running_loop().time()) <= 0:
                return page, newest
            await self._books.next_commit(left)
            if self._books.closed:
                return page, newest

    async def stream_cursor(self, name: str) -> StreamCursor | None:
        async with self._books.transaction():
            cursor = self._books.checkpoint.streams.get(name)
            return cursor and cursor.model_copy()

    async def start_replay(self, stream: Stream) -> int:
        """Takes over from an earlier replay of the same stream. Returns the index of the first row to feed."""
        if self._replay and self._replaying and self._replay.stream.name != stream.name:
            raise Conflict("another replay is running on this cyclotron; wait for it to end")
        await self.stop_replay(stream.name)
        books = self._books
        fingerprint = hash_json([books.definition.fingerprint, stream.review])
        async with books.transaction() as transaction:
            cursor = books.checkpoint.streams.get(stream.name)
            if cursor and cursor.rows and cursor.fingerprint != fingerprint:
                raise InvalidInput("this replay began with another config or kind of review; use another folder")
            if not cursor or not cursor.rows:
                # Only a file's replay is resumed by name, so the checkpoint need not remember the others.
                books.checkpoint.streams = {n: c for n, c in books.checkpoint.streams.items() if n == FILE_STREAM}
                cursor = books.checkpoint.streams[stream.name] = StreamCursor(
                    fingerprint=fingerprint, started_at=timestamp()
                )
                transaction.touch()
        self._replay = Replaying(books, self._wheels, self._answering, self._recording, self._jobs, stream)
        return cursor.rows

    async def feed(self, name: str, start: int, entries: Sequence[Entry]) -> Progress | None:
        """None if the coordinator has restarted, so that the replay must be started again."""
        if not self._replay or self._replay.stream.name != name:
            return None
        return await self._replay.feed(start, entries)

    async def stop_replay(self, name: str) -> None:
        if self._replay and self._replay.stream.name == name:
            await self._replay.stop()

    @property
    def _replaying(self) -> bool:
        return self._replay is not None and not self._replay.task.done()

    def _go_live(self, always: bool = False) -> None:
        if self._replaying:
            raise Conflict("a replay is running on this cyclotron; wait for it to end")
        if always or self._wiring.background:
            self._jobs.go_live()
