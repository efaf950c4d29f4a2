"""The request ceiling: may we pay? Every attempt is on disk before it is sent."""

from __future__ import annotations

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..domain.budget import Account, Limits, Usage
from ..store.database import Database, insert, to_json
from ..store.migrations import LEDGER
from .lane import LEARNING, SILENCE_SECONDS, Lane

LEDGER_FILE = "ledger.sqlite3"
LEARNING_SHARE = 0.8
"""Background learning leaves the last fifth of a budget for decisions."""

Kind = Literal["requests", "optimizer_calls"]
Ending = Literal["answered", "refused", "failed", "unsent"]
"""`refused` was certainly not billed, `failed` may have been, and `unsent` never left, so it is not counted."""

Reservation = tuple[str, str, Sequence[str], float | None, Sequence[str], int, bool]
"""An attempt's id, state, questions, most dollars, accounts, priority, and whether it may repeat a failed one."""
Settlement = tuple[str, Ending, float, int | None, int | None, float | None]
"""An attempt's id, ending, seconds, input tokens, output tokens and dollars."""

GRANTED, LATER, IN_FLIGHT, IN_DOUBT = "granted", "later", "in flight", "in doubt"
"""Any other verdict is the sentence that says which ceiling was reached."""


class Exchange(NamedTuple):
    """One round trip of a purchaser: what has ended, and what it would like to send."""

    owner: str
    kind: Kind
    lane: str
    concurrency: int
    per_second: float | None
    priority: int
    slots: int
    using: int
    room: int
    """How many more attempts it takes, beyond one per slot that it is given. Negative while it holds many."""
    settlements: Sequence[Settlement]
    reservations: Sequence[Reservation]


class _Attempt(NamedTuple):
    owner: str
    """Empty once the attempt has failed, or its owner has restarted."""
    state: str
    questions: Sequence[str]
    dollars: float | None
    accounts: Sequence[str]


class RequestCeiling:
    """Every method can be repeated safely: attempts carry ids."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / LEDGER_FILE
        self._lanes: dict[str, Lane] = {}
        self._heard: dict[str, float] = {}
        self._lock = asyncio.Lock()
        self._started = time.monotonic()

    async def start(self) -> None:
        self._database = await Database.own(self._path, LEDGER)
        await self._load()

    async def _load(self) -> None:
        self._limits: dict[str, Limits] = {}
        self._usage: dict[str, Counter[str]] = {}
        self._unsettled: dict[str, _Attempt] = {}
        self._by_state: dict[str, set[str]] = {}
        for name, body in await self._database.json("SELECT json_array(id, json(body)) AS body FROM unsettled"):
            self._open(name, _Attempt(*body))

    async def close(self) -> None:
        await self._database.close()

    async def describe(self) -> dict[str, Any]:
        return {"unsettled_attempts": len(self._unsettled)}

    async def set_limits(self, name: str, limits: Limits) -> None:
        async with self._lock:
            await self._read_accounts([name])
            self._limits[name] = limits
            await self._write({name}, [], [], [])

    async def reset(self, name: str) -> None:
        """The account starts again, with no limits and nothing spent."""
        async with self._lock:
            self._limits[name], self._usage[name] = Limits(), Counter()
            await self._write({name}, [], [], [])

    async def accounts(self, names: Sequence[str]) -> list[Account]:
        async with self._lock:
            await self._read_accounts(names)
            return [Account(limits=self._limits[name], usage=Usage(**self._usage[name])) for name in names]

    async def forget(self, owner: str) -> None:
        """An owner has restarted or closed: its slots are free, and whatever it had in flight is in doubt."""
        async with self._lock:
            for lane in self._lanes.values():
                lane.demands.pop(owner, None)
            self._heard.pop(owner, None)
            if lost := [name for name, attempt in self._unsettled.items() if attempt.owner == owner]:
                self._unsettled |= {name: self._unsettled[name]._replace(owner="") for name in lost}
                await self._write(set(), lost, [], [])

    async def exchange(self, call: Exchange) -> tuple[int, list[str]]:
        """Returns the owner's slots, and verdicts on as many of its reservations as it could take, in order."""
        async with self._lock:
            ended = [(s, self._unsettled[s[0]]) for s in call.settlements if s[0] in self._unsettled]
            groups = {tuple(r[4]) for r in call.reservations} | {tuple(attempt.accounts) for _, attempt in ended}
            touched = {name for group in groups for name in group}
            await self._read_accounts(list(touched))
            now = self._heard[call.owner] = time.monotonic()
            changed: list[str] = []
            removed: list[str] = []
            history = self._settle(call.kind, ended, changed, removed)
            lane = self._lanes.setdefault(call.lane, Lane(now))
            slots = lane.lease(call.owner, call.priority, call.slots, call.using, call.concurrency, now)
            count = max(0, min(len(call.reservations), slots + call.room)) if slots else 0
            if call.per_second:
                count = lane.take(call.owner, count, call.per_second, now)
            verdicts = [self._reserve(call, r, now, changed, removed) for r in call.reservations[:count]]
            if changed or removed:
                await self._write(touched, changed, removed, history)
            return slots, verdicts

    def _settle(
        self, kind: Kind, ended: Sequence[tuple[Settlement, _Attempt]], changed: list[str], removed: list[str]
    ) -> list[tuple[object, ...]]:
        prefix = "" if kind == "requests" else "optimizer_"
        totals: dict[tuple[str, ...], Counter[str]] = {}
        history: list[tuple[object, ...]] = []
        at = round(time.time(), 3)
        for (name, ending, seconds, tokens_in, tokens_out, dollars), attempt in ended:
            if not attempt.owner:
                continue
            total: Any = totals.get(key := tuple(attempt.accounts)) or totals.setdefault(key, Counter({kind: 0}))
            if ending in ("refused", "unsent"):
                dollars = 0.0
            if dollars is not None:
                total["dollars"] += dollars - (attempt.dollars or 0)
                total["unpriced"] -= attempt.dollars is None
            total[prefix + "input_tokens"] += tokens_in or 0
            total[prefix + "output_tokens"] += tokens_out or 0
            if ending == "unsent":
                total[kind] -= 1
            elif ending != "answered":
                total["failed"] += 1
            elif not prefix:
                total["answered"] += 1
                total["seconds"] += seconds
            if ending == "failed":
                self._unsettled[name] = attempt._replace(owner="")
                changed.append(name)
            else:
                self._close(name, removed)
            history.append((name, at, attempt.state, ending, round(seconds, 4), tokens_in, tokens_out, dollars))
        for accounts, total in totals.items():
            for account in accounts:
                self._usage[account].update(total)
        return history

    def _reserve(self, call: Exchange, wanted: Reservation, now: float, changed: list[str], removed: list[str]) -> str:
        name, state, questions, dollars, accounts, priority, retry_failed = wanted
        if name in self._unsettled:
            return GRANTED
        repeats = [o for o in self._by_state.get(state, ()) if {*questions} & {*self._unsettled[o].questions}]
        if any(self._in_flight(self._unsettled[other], now) for other in repeats):
            return IN_FLIGHT
        if repeats and not retry_failed:
            return IN_DOUBT
        share = LEARNING_SHARE if priority == LEARNING else 1
        for account in accounts:
            # A step's budget is for learning alone.
            if refusal := self._refusal(account, call.kind, dollars, 1 if account.startswith("step:") else share, now):
                return refusal
        for other in repeats:
            self._close(other, removed)
        for account in accounts:
            usage: Any = self._usage[account]
            usage[call.kind] += 1
            usage["unpriced" if dollars is None else "dollars"] += 1 if dollars is None else dollars
        self._open(name, _Attempt(call.owner, state, questions, dollars, accounts))
        changed.append(name)
        return GRANTED

    def _refusal(self, account: str, kind: Kind, dollars: float | None, share: float, now: float) -> str | None:
        limits, usage = self._limits[account], self._usage[account]
        most = limits.max_requests if kind == "requests" else limits.max_optimizer_calls
        allowed = share if kind == "requests" else 1
        if most is not None and usage[kind] + 1 > most * allowed:
            return _reached(account, f"{most:,} {kind.replace('_', ' ')}", allowed)
        if limits.max_dollars is None:
            return None
        if dollars is None:
            return "a dollar ceiling is set, but this model's price is unknown; give its prices in the config"
        if usage["dollars"] + dollars <= limits.max_dollars * share:
            return None
        # Attempts in flight are counted at their most, so their settling may yet make room.
        if any(account in a.accounts and a.dollars and self._in_flight(a, now) for a in self._unsettled.values()):
            return LATER
        return _reached(account, f"${limits.max_dollars:g}", share)

    def _in_flight(self, attempt: _Attempt, now: float) -> bool:
        return bool(attempt.owner) and now - self._heard.get(attempt.owner, self._started) < SILENCE_SECONDS

    def _open(self, name: str, attempt: _Attempt) -> None:
        self._unsettled[name] = attempt
        self._by_state.setdefault(attempt.state, set()).add(name)

    def _close(self, name: str, removed: list[str]) -> None:
        state = self._unsettled.pop(name).state
        self._by_state[state].discard(name)
        if not self._by_state[state]:
            del self._by_state[state]
        removed.append(name)

    async def _read_accounts(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self._limits]:
            sql = """SELECT json_array(name, json(body)) AS body FROM accounts
                     WHERE name IN (SELECT value FROM json_each(?))"""
            saved = dict(await self._database.json(sql, to_json(missing)))
            for name in missing:
                limits, usage = saved.get(name, ({}, {}))
                self._limits[name], self._usage[name] = Limits(**limits), Counter(usage)

    async def _write(
        self, accounts: set[str], changed: list[str], removed: list[str], history: list[tuple[object, ...]]
    ) -> None:
        balances = [(name, to_json([dict(self._limits[name]), self._usage[name]])) for name in accounts]
        attempts = [(name, to_json(tuple(self._unsettled[name]))) for name in changed if name in self._unsettled]

        def write(connection: sqlite3.Connection) -> None:
            if removed:
                sql = "DELETE FROM unsettled WHERE id IN (SELECT value FROM json_each(?))"
                connection.execute(sql, (to_json(removed),))
            insert(connection, "unsettled", attempts, "REPLACE")
            insert(connection, "accounts", balances, "REPLACE")
            insert(connection, "settled", history)

        try:
            await self._database.transact(write)
        except BaseException:
            await self._load()
            raise


def _reached(account: str, limit: str, share: float) -> str:
    whose = "" if account.startswith(("grant:", "step:")) else f" on {account.replace(':', ' ')}"
    kept = "; what is left of it is kept for decisions" if share < 1 else ""
    return f"the ceiling of {limit}{whose} is reached{kept}"
