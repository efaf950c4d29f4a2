"""Gets answers for as little as possible: claim, reserve, send, cache, settle.

One loop talks to the cache and the ceiling, in batches that grow with the load. Senders run beside it on attempts
that were reserved a little ahead, so that a free slot never waits for a round trip.
"""

from __future__ import annotations

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, count, islice

from ..domain.errors import (
    AttemptFailed,
    CacheMiss,
    CeilingReached,
    Paused,
    ProviderBusy,
    ProviderDown,
    ProviderError,
    RequestRejected,
)
from ..domain.questions import Spend
from ..store.database import to_json
from .backoff import MAX_ROUNDS, Backoff
from .cache import RequestCache
from .ceiling import GRANTED, IN_DOUBT, IN_FLIGHT, LATER, Exchange, RequestCeiling, Reservation, Settlement
from .lane import LEARNING, LIVE, REPLAY
from .orders import Attempt, Order, Supplier

MAX_AHEAD = 256
"""Attempts reserved but not yet sent. A crash leaves them in doubt, so there are only as many as the pace needs."""
MAX_CLAIMS = 1024
HEARTBEAT_SECONDS = 1.0
GATHER_SECONDS = 0.05
RETRIES = 2
_UNKNOWN = Spend()


class Purchaser:
    def __init__(self, name: str, supplier: Supplier, cache: RequestCache, ceiling: RequestCeiling) -> None:
        self._owner = f"{name}/{supplier.kind}"
        self._supplier, self._cache, self._ceiling = supplier, cache, ceiling
        self._ids = map(f"{secrets.token_hex(6)}-{{:09}}".format, count())
        # An order moves from new, to claimed (or watched, or following an equal one), to attempts that are
        # queued, permitted, in flight and ended. The queues have one deque per priority.
        self._new: list[deque[Order]] = [deque() for _ in (LIVE, REPLAY, LEARNING)]
        self._queued: list[deque[Attempt]] = [deque() for _ in self._new]
        self._permitted: list[deque[Attempt]] = [deque() for _ in self._new]
        self._watched: dict[str, Order] = {}
        self._followers: dict[str, list[Order]] = {}
        self._ended: list[Attempt] = []
        self._senders: set[asyncio.Task[None]] = set()
        self._in_flight = self._slots = 0
        self._leased = False
        self._backoff = Backoff()
        self._wake = asyncio.Event()
        self._pump: asyncio.Task[None] | None = None

    @property
    def open_orders(self) -> int:
        return len(self._followers)

    async def start(self) -> None:
        await asyncio.gather(self._cache.forget(self._owner), self._ceiling.forget(self._owner))

    def submit(self, orders: Iterable[Order]) -> None:
        for order in orders:
            if (followers := self._followers.get(order.key)) is not None:
                followers.append(order)
            else:
                self._followers[order.key] = []
                self._new[order.priority].append(order)
        self._wake.set()
        if self._followers and (self._pump is None or self._pump.done()):
            self._pump = asyncio.create_task(self._run())

    async def withdraw(self, orders: Sequence[Order]) -> None:
        """Send nothing more for these orders, and wait until what was already sent is paid for and kept."""
        for order in orders:
            if not order.done:
                order.error = order.error or Paused("the work was stopped")
        self._wake.set()
        for order in orders:
            await order.wait()

    async def close(self) -> None:
        self._stop_all(Paused("the cyclotron was closed"))
        if self._pump:
            await self._pump

    async def _run(self) -> None:
        looked = time.monotonic()
        while self._followers or self._ended or self._leased:
            self._wake.clear()
            if due := time.monotonic() - looked > HEARTBEAT_SECONDS:
                looked = time.monotonic()
                self._look_again(list(self._watched))
            try:
                await self._claim()
                await self._exchange(heartbeat=due)
            except Exception as error:
                # The cache or the ceiling is lost, so nothing more may be sent.
                self._stop_all(error)
                self._leased = False
                await asyncio.sleep(0.01)
            if not self._wake.is_set() and self._followers:
                # A lease, a share of the rate or another's answer can only be learned of by asking again.
                blocked = self._watched or (any(self._queued) and not any(self._permitted)) or not self._in_flight
                timer = asyncio.get_running_loop().call_later(0.025 if blocked else HEARTBEAT_SECONDS, self._wake.set)
                await self._wake.wait()
                timer.cancel()

    async def _claim(self) -> None:
        orders: list[Order] = []
        for queue in self._new:
            while queue and len(orders) < MAX_CLAIMS:
                order = queue.popleft()
                self._finish(order) if order.error else orders.append(order)
        if any(self._new):
            self._wake.set()
        if not orders:
            return
        wants = [(o.key, tuple(o.questions), tuple(o.riders), o.model, o.terms.cache) for o in orders]
        try:
            found = await self._cache.claim(self._owner, wants)
        except Exception as error:
            for order in orders:
                order.error = error
                self._finish(order)
            return
        for order, (known, model, claimed) in zip(orders, found, strict=True):
            order.answers, order.model = known | order.answers, model
            if claimed:
                self._plan(order)
            elif order.questions.keys() <= order.answers.keys():
                self._finish(order)
            elif order.terms.cache == "cache_only":
                order.error = CacheMiss("an answer is not in the cache, and cache_only forbids asking for it")
                self._finish(order)
            else:
                self._watched[order.key] = order

    def _plan(self, order: Order) -> None:
        """Queue the requests of a claimed order. Riders never add a request, nor stop one."""
        missing = {key: question for key, question in order.questions.items() if key not in order.answers}
        split = self._supplier.split
        if riders := {
            key: question for key, question in order.riders.items() if key not in order.answers and key not in missing
        }:
            with suppress(ProviderError):
                if len(split(order.state, [*missing.values(), *riders.values()])) == 1:
                    missing |= riders
        keys = iter(missing)
        try:
            groups = split(order.state, list(missing.values())) if missing else []
        except Exception as error:
            order.error, groups = error, []
        for group in groups:
            self._queue(Attempt(next(self._ids), order, list(islice(keys, len(group))), group))
        if not groups:
            self._drop(Attempt("", order, [], []), new=True)

    def _queue(self, attempt: Attempt) -> None:
        attempt.order.attempts += 1
        self._queued[attempt.order.priority].append(attempt)

    def _drop(self, attempt: Attempt, new: bool = False) -> None:
        """End an attempt that was never reserved. It goes the way of the others, so that its claim is released."""
        attempt.id = ""
        attempt.order.attempts += new
        self._ended.append(attempt)
        self._wake.set()

    async def _exchange(self, heartbeat: bool) -> None:
        ended, self._ended = self._ended, []
        closing: list[Order] = []
        try:
            await self._keep(ended, closing, heartbeat)
            await self._settle_and_reserve(ended, heartbeat)
        except Exception as error:
            for attempt in ended:
                attempt.order.error = error
            raise
        finally:
            for order in closing:
                self._finish(order)

    async def _keep(self, ended: list[Attempt], closing: list[Order], heartbeat: bool) -> None:
        replies = []
        for attempt in ended:
            order = attempt.order
            order.attempts -= 1
            if reply := attempt.reply:
                answers = dict(zip(attempt.keys, reply.answers, strict=True))
                replies.append((order.key, to_json([order.key, reply.model, answers])))
                # Answers from two versions of a model never mix: the older are asked again.
                order.answers = order.answers | answers if reply.model == order.model else answers
                order.model = reply.model
            elif attempt.error and not order.error:
                self._recover(attempt, attempt.error)
            if not order.attempts:
                closing.append(order)
        if replies or closing or self._watched or heartbeat:
            self._look_again(await self._cache.put(self._owner, replies, [order.key for order in closing]))

    def _recover(self, attempt: Attempt, error: Exception) -> None:
        order = attempt.order
        order.setbacks += 1
        if isinstance(error, RequestRejected) and not order.questions.keys() >= {*attempt.keys}:
            order.riders = {}
            return
        free = not self._supplier.capabilities.billable
        repeatable = isinstance(error, AttemptFailed) and (free or order.terms.retry_failed)
        if order.setbacks <= (2 * MAX_ROUNDS if isinstance(error, ProviderBusy) or free else RETRIES) and (
            repeatable or isinstance(error, ProviderBusy)
        ):
            self._queue(Attempt(next(self._ids), order, attempt.keys, attempt.questions))
        elif isinstance(error, ProviderBusy):
            order.error = ProviderDown(f"the provider keeps refusing a request: {error}")
        else:
            order.error = error

    async def _settle_and_reserve(self, ended: list[Attempt], heartbeat: bool) -> None:
        supplier, capabilities = self._supplier, self._supplier.capabilities
        permitted, waiting = sum(map(len, self._permitted)), time.monotonic() < self._backoff.until
        capacity = 1 if self._backoff.probing else capabilities.concurrency
        paced = capabilities.requests_per_second or self._backoff.probing
        room = (0 if paced else min(MAX_AHEAD, max(2 * len(ended), capacity // 2))) - self._in_flight - permitted
        if self._queued[LIVE] and not paced:
            room = max(room, min(len(self._queued[LIVE]), capacity) - capacity - len(self._permitted[LIVE]))
        wanted = self._take_queued(0 if waiting else capacity + room)
        demand = min(capacity, self._in_flight + permitted + len(wanted))
        settlements = [self._settlement(attempt) for attempt in ended if attempt.id]
        self._slots = min(self._slots, demand)
        if not (settlements or wanted or (self._leased and (heartbeat or not demand)) or self._slots < demand):
            return
        call = Exchange(
            owner=self._owner,
            kind=supplier.kind,
            lane=supplier.identity,
            concurrency=capabilities.concurrency,
            per_second=capabilities.requests_per_second,
            priority=min((a.order.priority for a in chain(wanted[:1], *self._permitted)), default=LEARNING),
            slots=demand,
            using=max(self._slots, self._in_flight),
            room=room,
            settlements=settlements,
            reservations=[self._reservation(attempt) for attempt in wanted],
        )
        verdicts: list[str] = []
        try:
            self._slots, verdicts = await self._ceiling.exchange(call)
            self._leased = bool(demand)
        finally:
            later = [a for a, verdict in zip(wanted, verdicts, strict=False) if not self._follow(a, verdict)]
            for attempt in reversed(later + wanted[len(verdicts) :]):
                self._queued[attempt.order.priority].appendleft(attempt)
        for _ in range(min(self._slots - len(self._senders), sum(map(len, self._permitted)))):
            self._senders.add(asyncio.create_task(self._send()))

    def _take_queued(self, limit: int) -> list[Attempt]:
        taken: list[Attempt] = []
        for queue in self._queued:
            while queue and (len(taken) < limit or queue[0].order.error):
                attempt = queue.popleft()
                self._drop(attempt) if attempt.order.error else taken.append(attempt)
        return taken

    def _reservation(self, attempt: Attempt) -> Reservation:
        order = attempt.order
        dollars = self._supplier.max_dollars(order.state, attempt.questions)
        repeat = order.terms.retry_failed or not self._supplier.capabilities.billable
        return attempt.id, order.key, attempt.keys, dollars, order.terms.accounts, order.priority, repeat

    def _settlement(self, attempt: Attempt) -> Settlement:
        spend = attempt.reply.spend if attempt.reply else getattr(attempt.error, "spend", None) or _UNKNOWN
        return attempt.id, attempt.ending, attempt.seconds, spend.input_tokens, spend.output_tokens, spend.dollars

    def _follow(self, attempt: Attempt, verdict: str) -> bool:
        """Act on the ceiling's verdict. False if the attempt should be offered again."""
        order = attempt.order
        if verdict == GRANTED:
            self._permitted[order.priority].append(attempt)
            return True
        if verdict == LATER:
            return False
        if verdict == IN_DOUBT:
            order.error = AttemptFailed(
                "an earlier attempt at this request failed or was interrupted, and may have been billed; "
                "it is repeated only with retry_failed (--retry-failed)"
            )
        elif verdict != IN_FLIGHT:
            order.error = CeilingReached(verdict)
        self._drop(attempt)
        return True

    async def _send(self) -> None:
        try:
            while len(self._senders) <= self._slots and (queue := next(filter(None, self._permitted), None)):
                attempt = queue.popleft()
                if not attempt.order.error:
                    await self._attempt(attempt)
                self._ended.append(attempt)
                self._gather(attempt)
        finally:
            self._senders.discard(asyncio.current_task())

    def _gather(self, ended: Attempt) -> None:
        """A round trip costs as much as twenty requests, so it waits for more while no caller or sender does."""
        if ended.order.priority == LIVE or not ended.reply or len(self._ended) >= sum(map(len, self._permitted)):
            self._wake.set()
        elif len(self._ended) == 1:
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self._wake.set)

    async def _attempt(self, attempt: Attempt) -> None:
        started = time.monotonic()
        if started < self._backoff.until:
            # Its reservation is handed back, and the order is planned again once the wait is over.
            attempt.order.setbacks -= 1
            attempt.error = ProviderBusy("waiting")
            return
        outage: Exception | None = None
        self._in_flight += 1
        try:
            attempt.reply = await self._supplier.ask(attempt.order.state, attempt.questions)
            attempt.ending = "answered"
            self._backoff.answered()
        except ProviderBusy as error:
            attempt.ending, attempt.error = "refused", error
            outage = self._backoff.busy(error, time.monotonic())
        except (RequestRejected, ProviderDown) as error:
            attempt.ending, attempt.error = "refused", error
            outage = error if isinstance(error, ProviderDown) else None
        except Exception as error:
            failure = error if isinstance(error, AttemptFailed) else AttemptFailed(f"{type(error).__name__}: {error}")
            attempt.ending, attempt.error = "failed", failure
            outage = self._backoff.failed(failure)
        finally:
            self._in_flight -= 1
            attempt.seconds = time.monotonic() - started
        if outage:
            attempt.order.error = attempt.error if isinstance(attempt.error, AttemptFailed) else outage
            self._stop_all(outage)

    def _stop_all(self, error: Exception) -> None:
        """Fail every order that has nothing in flight, and hand back what was reserved for them."""
        attempts = [*chain(*self._queued, *self._permitted)]
        for order in chain(*self._new, self._watched.values(), *self._followers.values(), (a.order for a in attempts)):
            order.error = order.error or error
        self._look_again(list(self._watched))
        self._take_queued(0)
        for queue in self._permitted:
            self._ended += queue
            queue.clear()
        self._wake.set()

    def _look_again(self, keys: Iterable[str]) -> None:
        for key in keys:
            if order := self._watched.pop(key, None):
                self._new[order.priority].append(order)
                self._wake.set()

    def _finish(self, order: Order) -> None:
        if order.questions.keys() <= order.answers.keys() and isinstance(order.error, Paused | None):
            order.error = None
        elif not order.error:
            # Its riders were rejected, the model changed, or another is asking: it starts over at the cache.
            self._watched[order.key] = order
            if order.setbacks or order.answers:
                self._look_again([order.key])
            return
        order.finish()
        if followers := self._followers.pop(order.key):
            self.submit(followers)
