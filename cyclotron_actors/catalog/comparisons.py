"""Matched comparisons of runs: approved once, frozen then, and resumed only when asked."""

from __future__ import annotations

import asyncio
import time
from pathlib import Path
from sqlite3 import Connection

from ..domain.budget import WORKSPACE, Terms, Usage
from ..domain.errors import Conflict, InvalidInput
from ..domain.record import Record
from ..domain.validation import validate
from ..jobs.compare import REPORT_FILE, run_comparison, write_whole
from ..jobs.compare_preflight import Preflight, Source, preflight
from ..jobs.compare_report import ComparisonReport
from .database import Command, json_rows
from .runs import Authority, Title
from .service import Service


class Comparison(Record):
    id: str
    name: Title
    at: float
    first: str
    second: str | None
    """None compares the first run as it began with what served in it at the approval."""
    fingerprint: str
    items: int
    authority: Authority

    @property
    def account(self) -> str:
        return f"grant:{self.id}"


def _save(db: Connection, saved: Comparison) -> None:
    sql = "INSERT INTO comparisons VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET body = excluded.body"
    db.execute(sql, (saved.id, saved.model_dump_json()))


def comparisons(db: Connection, name: str | None = None) -> list[Comparison]:
    """Newest first, or the one with this id."""
    rows = json_rows(db, "SELECT body FROM comparisons WHERE id = ifnull(?, id) ORDER BY rowid DESC", name)
    if name is not None and not rows:
        raise InvalidInput(f"there is no comparison {name[:100]!r}; use an id that `comparisons` lists")
    return [Comparison(**row) for row in rows]


class Comparing:
    def __init__(self, service: Service) -> None:
        self._service, self._catalog = service, service.catalog

    async def get(self, name: str) -> Comparison:
        return (await self._catalog.read(comparisons, name))[0]

    def report(self, name: str) -> ComparisonReport | None:
        path = self._file(name, REPORT_FILE)
        return ComparisonReport.model_validate_json(path.read_bytes()) if path.exists() else None

    def finished(self, name: str) -> bool:
        return self._file(name, REPORT_FILE).exists()

    async def usage(self, comparison: Comparison) -> Usage:
        return (await self._service.hosting.account(comparison.account)).usage

    async def preflight(self, first: str, second: str | None, limit: int) -> Preflight:
        a, b = await self._service.run(first), await self._service.run(second or first)
        names = (a.name, b.name if b.name != a.name else f"{b.name} ({b.id})") if second else ("first", "last")
        directory = self._service.hosting.directory
        for run in (a, b):
            self._service.consent.check_endpoints(run.definition, learns=False)
        sources = Source.folder(directory(a.id), names[0], first=not second), Source.folder(directory(b.id), names[1])
        return await preflight(*sources, limit=limit)

    async def create(
        self,
        command: Command,
        name: str | None,
        first: str,
        second: str | None,
        limit: int,
        fingerprint: str,
        authority: Authority,
    ) -> Comparison:
        async with self._service.turn(f"command:{command.id}"):
            if not await self._catalog.result_of(command):
                frozen = await self.preflight(first, second, limit)
                if frozen.fingerprint != fingerprint:
                    raise Conflict("a run has changed since that preflight; get a new one, and approve its fingerprint")
                self._check(frozen, authority)
                needed = (await frozen.estimate(self._service.hosting.cache)).requests
                if authority.max_requests is not None and authority.max_requests < needed:
                    raise InvalidInput(f"this comparison needs {needed:,} requests; raise maxRequests")
                title = name or " against ".join(side.name[:90] for side in frozen.sides)
                fields = {"id": command.name, "name": title, "at": time.time(), "first": first, "second": second}
                fields |= {"fingerprint": fingerprint, "items": len(frozen.cases), "authority": authority}
                comparison = validate(Comparison, fields, "comparison")
                (path := self._file(comparison.id)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                await asyncio.to_thread(write_whole, path, frozen.model_dump_json())
                await self._catalog.once(command, _save, comparison)
                self._start(comparison, frozen, False)
        return await self.get(command.name)

    async def resume(self, command: Command, name: str, authority: Authority, retry_failed: bool) -> Comparison:
        async with self._service.turn(name):
            if not await self._catalog.result_of(command):
                comparison = (await self.get(name)).model_copy(update={"authority": authority})
                if self.finished(name) or self._service.tasks.running(name):
                    raise Conflict(f"{comparison.name!r} is running or finished, so there is nothing to resume")
                self._check(frozen := Preflight.model_validate_json(self._file(name).read_bytes()), authority)
                await self._catalog.once(command, _save, comparison)
                self._start(comparison, frozen, retry_failed)
        return await self.get(name)

    def _check(self, frozen: Preflight, authority: Authority) -> None:
        for side in {side for sides, _ in frozen.lacking() for side in sides}:
            self._service.consent.check(frozen.sides[side].definition, authority, learns=False)

    def _start(self, comparison: Comparison, frozen: Preflight, retry_failed: bool) -> None:
        async def work() -> None:
            commons, terms = (
                self._service.hosting.commons,
                Terms((WORKSPACE, comparison.account), "reuse", retry_failed),
            )
            async with self._service.turn(f"comparison:{comparison.fingerprint}"):
                await commons.ceiling.set_limits(comparison.account, comparison.authority.limits)
                report = await run_comparison(frozen, commons, terms)
            report = report.model_copy(update={"requests": (await self.usage(comparison)).requests})
            write_whole(self._file(comparison.id, REPORT_FILE), report.model_dump_json())

        self._service.tasks.clear(comparison.id)
        self._service.tasks.start(comparison.id, work)

    def _file(self, comparison: str, name: str = "preflight.json") -> Path:
        return self._service.directory / "comparisons" / comparison / name
