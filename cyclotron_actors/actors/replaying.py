"""A replay: decide, reveal, learn, item by item, with many requests in flight and none wasted.

What happens at each position depends only on the positions before it. Batches and asking ahead are limited by two
horizons: how far the heads are settled, and how far the questions are.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from ..domain.budget import Terms
from ..domain.errors import Paused, ProviderDown, RequestRejected
from ..domain.events import ItemFailed
from ..domain.items import text_of
from ..learning.lag import effect_at
from ..optimizer.job import Outcome
from ..store.checkpoint import StreamCursor
from ..store.store import StoredLabel
from ..store.transaction import Transaction
from .answering import Answering, Inquiry
from .books import Books
from .deciding import inquire_about
from .entries import Entry
from .jobs import Jobs
from .lane import REPLAY
from .recording import GIVEN, Answered, Recording, Route
from .wheels import Wheels

FILE_STREAM = "file"
MAX_BATCH = 512
AHEAD = 2048
AHEAD_OF_FITS = 8192
"""While a replay waits for a fit its requests go on, up to this many items ahead."""
AHEAD_BYTES = 64_000_000
COMMIT_SECONDS = 0.25
ALL_REJECTED = 20
"""If the provider rejects this many items and accepts none, the fault is the config's and not theirs."""

ReviewMode = Literal["all", "program"]


class Stream(NamedTuple):
    name: str
    rows: int
    """Where this invocation stops."""
    review: ReviewMode
    terms: Terms


class Progress(NamedTuple):
    rows: int
    failed: int
    fed: int
    """The index of the next row to feed."""
    room: bool
    finished: bool
    error: Exception | None


class Replaying:
    def __init__(
        self, books: Books, wheels: Wheels, answering: Answering, recording: Recording, jobs: Jobs, stream: Stream
    ) -> None:
        self._books, self._wheels, self._answering, self._recording = books, wheels, answering, recording
        self._jobs, self.stream = jobs, stream
        self._fed, self._bytes = self._cursor.rows, 0
        self._waiting: deque[Entry] = deque()
        self._window: deque[tuple[Entry, Inquiry]] = deque()
        self._wake, self._moved = asyncio.Event(), asyncio.Event()
        self._heard = time.monotonic()
        self._stopping = False
        self._error: Exception | None = None
        self.task = asyncio.create_task(self._run())

    @property
    def _cursor(self) -> StreamCursor:
        return self._books.checkpoint.streams[self.stream.name]

    async def feed(self, start: int, entries: Sequence[Entry]) -> Progress:
        """Rows that were fed before are ignored. Returns when there is news."""
        self._heard = time.monotonic()
        if start == self._fed and entries:
            self._waiting += entries
            self._fed += len(entries)
            self._bytes += sum([len(entry.content) for entry in entries])
            self._wake.set()
        if not self.task.done() and not self._has_room():
            self._moved.clear()
            timer = asyncio.get_running_loop().call_later(1, self._moved.set)
            await self._moved.wait()
            timer.cancel()
        cursor = self._cursor
        return Progress(cursor.rows, cursor.failed, self._fed, self._has_room(), self.task.done(), self._error)

    async def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        await self.task

    def _has_room(self) -> bool:
        return self._fed < self.stream.rows and len(self._waiting) < AHEAD // 2 and self._bytes < AHEAD_BYTES

    async def _run(self) -> None:
        books, jobs = self._books, self._jobs
        jobs.follow_replay(books.checkpoint.position + self.stream.rows - self._cursor.rows, self.stream.terms)
        jobs.on_result = self._wake.set
        try:
            await self._replay()
        except Exception as error:
            self._error = error
        finally:
            jobs.idle()
            await self._answering.withdraw([inquiry for _, inquiry in self._window])
            asyncio.get_running_loop().call_soon(self._moved.set)

    async def _replay(self) -> None:
        committed = time.monotonic()
        while True:
            self._wake.clear()
            # A driver that has died feeds no more, and a hosted cyclotron must not wait for it.
            if self._stopping or time.monotonic() - self._heard > 60:
                raise Paused("the replay was stopped")
            due = self._jobs.next_due()
            if due and all(self._jobs.runs[pending].task.done() for pending in due):
                await self._jobs.adopt(due)
                continue
            if not due and self._cursor.rows >= self.stream.rows:
                return
            await self._ask_ahead()
            # Half of the window is answered while the other half is being committed.
            wanted = 0 if due else min(self._settled_heads(), MAX_BATCH, len(self._window))
            enough = min(wanted, max(len(self._window) // 2, 1))
            ready = list(takewhile(lambda pair: pair[1].done, islice(self._window, wanted)))
            overdue = time.monotonic() - committed > COMMIT_SECONDS
            if ready and (len(ready) >= enough or overdue):
                await self._commit(ready)
                committed = time.monotonic()
                self._moved.set()
            else:
                await self._wait([inquiry for _, inquiry in islice(self._window, len(ready), enough)], overdue)

    async def _wait(self, inquiries: Sequence[Inquiry], overdue: bool) -> None:
        pending = [inquiry.order for inquiry in inquiries if inquiry.order and not inquiry.done]
        if pending:
            pending[0 if overdue else -1].notify(self._wake.set)
        timer = asyncio.get_running_loop().call_later(COMMIT_SECONDS, self._wake.set)
        await self._wake.wait()
        timer.cancel()

    def _settled_heads(self) -> int:
        """How many more items can be decided before any learning, begun or not, can take effect."""
        books = self._books
        position, learning = books.checkpoint.position, books.definition.learning
        unbegun = effect_at(position + 1, learning.max_lag) if learning.enabled else position + AHEAD
        return min([unbegun, *(pending.effect_at for pending in books.jobs.values())]) - position

    def _settled_questions(self) -> int:
        """How many more items will be asked today's questions."""
        books = self._books
        position, definition = books.checkpoint.position, books.definition
        # Until one item has been answered, the config itself is in doubt.
        first = max(ALL_REJECTED, 2 * books.wiring.provider.capabilities.concurrency)
        ahead = AHEAD_OF_FITS if definition.learning.enabled else AHEAD
        horizons = [position + ahead if position else first]
        proposing = definition.optimizer.transport != "none" or any(p.kept for p in books.portfolios.values())
        if definition.learning.enabled and proposing:
            horizons.append(effect_at(position + 1, definition.learning.max_lag))
        for pending in books.jobs.values():
            result = self._jobs.runs[pending].result if pending in self._jobs.runs else None
            if pending.job.kind != "refit" and not (isinstance(result, Outcome) and not result.changes_questions):
                horizons.append(pending.effect_at)
        return min(horizons) - position

    async def _ask_ahead(self) -> None:
        books = self._books
        count = min(self._settled_questions() - len(self._window), len(self._waiting), self.stream.rows)
        if count <= 0:
            return
        entries = [self._waiting.popleft() for _ in range(count)]
        now, position = time.time(), books.checkpoint.position + len(self._window)
        ride = self.stream.review == "all" or any(state.reviews_everything(now) for state in books.reviews.values())
        started_at = self._cursor.started_at
        inquiries = await inquire_about(books, entries, started_at, self.stream.terms, REPLAY, ride, position)
        self._answering.submit(inquiries)
        self._window += zip(entries, inquiries, strict=True)
        self._moved.set()

    async def _commit(self, ready: list[tuple[Entry, Inquiry]]) -> None:
        books, first = self._books, ready[0][1]
        if isinstance(first.error, RequestRejected):
            return await self._skip(first.error)
        if first.error:
            raise first.error
        if first.result()[0] != books.checkpoint.model:
            await self._recording.follow_model(first)
        plan, model, started_at = books.plan, books.checkpoint.model, self._cursor.started_at
        batch = []
        for entry, inquiry in ready:
            if inquiry.error or inquiry.plan is not plan or (result := inquiry.result())[0] != model:
                break
            batch.append(Answered(entry, entry.arrived_at or started_at, result[1]))
        if not batch:
            return await self._ask_again()
        embeddings = (
            await self._answering.embed([text_of(item.entry.state) for item in batch])
            if self._answering.embeds
            else None
        )
        async with books.transaction() as transaction:
            await self._recording.score(transaction, batch, embeddings)
            labels = [label for item in batch for label in self._reveal(transaction, item)]
            await self._wheels.apply(transaction, self._recording.observations(labels))
        self._leave_window(len(batch))
        return None

    async def _ask_again(self) -> None:
        """The model changed under the window. What it has that still counts is in the cache."""
        window, self._window = self._window, deque()
        await self._answering.withdraw([inquiry for _, inquiry in window])
        self._waiting.extendleft(entry for entry, _ in reversed(window))

    async def _skip(self, error: RequestRejected) -> None:
        entry = self._window[0][0]
        if not self._books.checkpoint.position and self._cursor.failed + 1 >= ALL_REJECTED:
            async with self._books.transaction() as transaction:
                # Nothing was decided, so a corrected config can start from the first row.
                self._cursor.rows, self._cursor.failed, self._cursor.chain = 0, 0, ""
                transaction.touch()
            raise ProviderDown(f"the provider rejected each of the first {ALL_REJECTED} items: {error}")
        async with self._books.transaction() as transaction:
            cursor = self._cursor
            transaction.log(ItemFailed(item_id=entry.id, row=cursor.rows, reason=str(error)))
            cursor.rows, cursor.failed, cursor.chain = cursor.rows + 1, cursor.failed + 1, entry.chain
        self._leave_window(1)

    def _leave_window(self, count: int) -> None:
        self._bytes -= sum([len(self._window.popleft()[0].content) for _ in range(count)])

    def _reveal(self, transaction: Transaction, item: Answered) -> list[tuple[int, StoredLabel]]:
        """Record the decision, and then its labels if it is reviewed."""
        recording, checkpoint, cursor, entry = self._recording, self._books.checkpoint, self._cursor, item.entry
        routed: Route
        if self.stream.review == "program":
            routed = recording.route(transaction, item)
        else:
            routed = (False, None, 0.0, "A reviewer chose it.")
            if entry.propensity:
                routed = (True, "program", entry.propensity, "The replay reveals every label.")
        revealed = entry.labels if routed[0] or self.stream.review == "all" else {}
        awaiting = [name for name in item.results if name not in revealed] if routed[0] else []
        decision, partition = recording.decision(transaction, item, routed, awaiting, cursor.rows)
        cursor.rows, cursor.chain = cursor.rows + 1, entry.chain
        if not revealed:
            return []
        review_id = f"{GIVEN if self.stream.review == 'all' else 'replay:'}{checkpoint.position}"
        explanations = entry.explanations
        review = {"review_id": review_id, "decision_id": decision["decision_id"], "labels": revealed}
        review |= {"explanations": explanations, "selected_by": "cyclotron" if routed[0] else "reviewer"}
        transaction.log_plain("review", {"review": review})
        labels = []
        for name, given in revealed.items():
            result = item.results[name]
            label = StoredLabel(
                name, checkpoint.labels + 1, checkpoint.position - 1, given, result["label"], result["confidence"],
                result["version"], partition, routed[2] or None, explanations.get(name), review_id,
            )  # fmt: skip
            recording.label(transaction, label)
            labels.append((checkpoint.position, label))
        return labels
