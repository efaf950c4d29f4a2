"""Keeps a run going for each pending job, and adopts the results: at once when live, at fixed positions in a replay."""

from __future__ import annotations

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..domain.budget import Terms
from ..domain.errors import Paused
from ..domain.learning_events import JobStopped
from ..optimizer.job import Job, Outcome
from .answering import Answering
from .books import Books, PendingJob
from .consulting import Consulting
from .job_view import JobView
from .wheels import Wheels

RETRY_SECONDS = 60
"""A live job that stopped is tried again after this long. Nothing that may have been billed is repeated by that."""


@dataclass(slots=True)
class Run:
    name: str
    view: JobView
    task: asyncio.Task[Outcome | Exception]
    stopped_at: float | None = None

    @property
    def result(self) -> Outcome | Exception | None:
        return self.task.result() if self.task.done() else None


class Jobs:
    """Idle until told to go live or to follow a replay, so that opening a paused replay adopts nothing early."""

    def __init__(self, books: Books, wheels: Wheels, answering: Answering, consulting: Consulting) -> None:
        self._books, self._wheels, self._answering, self._consulting = books, wheels, answering, consulting
        self.runs: dict[PendingJob, Run] = {}
        self._views: dict[str, JobView] = {}
        self._terms = books.wiring.terms
        self._special_terms: dict[tuple[str, str], Terms] = {}
        self._logged: dict[tuple[str, str], str] = {}
        self._live = False
        self._until = -1.0
        self.on_result: Callable[[], None] = lambda: None
        books.on_commit = self._reconcile

    def go_live(self) -> None:
        if not self._live:
            self._follow(True, float("inf"), self._books.wiring.terms)

    def follow_replay(self, end: int, terms: Terms) -> None:
        """Jobs that would take effect after position `end` stay pending, and cost nothing."""
        self._follow(False, end, terms)

    def idle(self) -> None:
        self._follow(False, -1, self._terms)

    def _follow(self, live: bool, until: float, terms: Terms) -> None:
        for pending in list(self.runs):
            self._end(pending)
        self._live, self._until, self._terms = live, until, terms
        self._reconcile()

    def _reconcile(self) -> None:
        wanted = dict.fromkeys(pending for pending in self._books.jobs.values() if pending.effect_at <= self._until)
        overdue = time.monotonic() - RETRY_SECONDS
        for pending, run in list(self.runs.items()):
            if pending not in wanted or (run.stopped_at is not None and run.stopped_at < overdue):
                self._end(pending)
        for pending in wanted:
            if pending not in self.runs:
                terms = self._special_terms.get((pending.job.classifier, pending.job.kind), self._terms)
                name, view = self._view(pending, terms)
                self.runs[pending] = Run(name, view, asyncio.create_task(self._run(pending, name)))

    def _view(self, pending: PendingJob, terms: Terms) -> tuple[str, JobView]:
        name = secrets.token_hex(8)
        # Refreshing is for decisions. Learning that asked everything again would only pay more.
        terms = terms._replace(cache="reuse") if terms.cache == "refresh" else terms
        if account := pending.job.account:
            terms = terms._replace(accounts=(*terms.accounts, account))
        self._views[name] = JobView(self._books, self._answering, self._consulting, pending, terms, self._live)
        return name, self._views[name]

    def _end(self, pending: PendingJob) -> None:
        self._views.pop(self.runs.pop(pending).name).stop()

    async def serve(self, run: str, name: str, arguments: Sequence[object]) -> Any:
        if run not in self._views:
            raise Paused("the job was stopped")
        return await getattr(self._views[run], name)(*arguments)

    async def _run(self, pending: PendingJob, name: str) -> Outcome | Exception:
        job = pending.job
        try:
            outcome = await self._books.wiring.wheels[job.classifier].run(job, name)
            if self._live and name in self._views:
                await self._adopt([(pending, outcome, self._views[name])])
        except Exception as error:
            if self._live and name in self._views:
                self.runs[pending].stopped_at = time.monotonic()
                await self._log_stop(job, error)
            return error
        finally:
            asyncio.get_running_loop().call_soon(lambda: self.on_result())
        return outcome

    async def _log_stop(self, job: Job, error: Exception) -> None:
        reason = str(error) or type(error).__name__
        if self._logged.get((job.classifier, job.kind)) != reason:
            self._logged[job.classifier, job.kind] = reason
            stopped = JobStopped(
                classifier=job.classifier, kind=job.kind, paused=isinstance(error, Paused), reason=reason
            )
            async with self._books.transaction() as transaction:
                transaction.log(stopped)

    async def _adopt(self, finished: Sequence[tuple[PendingJob, Outcome, JobView]]) -> None:
        books, transitions = self._books, {}
        async with books.transaction() as transaction:
            for pending, outcome, view in finished:
                if books.jobs.get(key := (pending.job.classifier, pending.job.kind)) is pending:
                    del books.jobs[key]
                    self._special_terms.pop(key, None)
                    self._logged.pop(key, None)
                    transaction.end_job(*key)
                    for item, answers in sorted(view.bought.items()):
                        transaction.keep_answers(item, -1, view.model, answers)
                    transitions[pending.job.classifier] = [("adopt", (pending.job, outcome))]
            await self._wheels.apply(transaction, transitions)

    def next_due(self) -> list[PendingJob]:
        """The jobs that a replay must adopt before it decides another item: each classifier's oldest."""
        books, oldest = self._books, dict[str, PendingJob]()
        due = [pending for pending in books.jobs.values() if pending.effect_at <= books.checkpoint.position]
        for pending in sorted(due, key=lambda p: (p.job.position, p.job.classifier, p.job.kind)):
            oldest.setdefault(pending.job.classifier, pending)
        return list(oldest.values())

    async def adopt(self, due: Sequence[PendingJob]) -> None:
        """All in one transaction, or none if any has stopped short."""
        finished = []
        for pending in due:
            if isinstance(result := await self.runs[pending].task, Exception):
                raise result
            finished.append((pending, result, self.runs[pending].view))
        await self._adopt(finished)

    async def settle(self, kinds: Sequence[str] | None = None, classifier: str | None = None) -> list[Exception]:
        """Wait until no live job of these kinds is running. Returns why those that are still pending stopped."""
        while True:
            runs = [
                run
                for pending, run in self.runs.items()
                if (kinds is None or pending.job.kind in kinds) and classifier in (None, pending.job.classifier)
            ]
            if not (running := [run.task for run in runs if not run.task.done()]):
                return [run.result for run in runs if isinstance(run.result, Exception)]
            await asyncio.wait(running)

    def charge(self, classifier: str, kind: str, terms: Terms) -> None:
        """The pending or next job of this kind runs on `terms`. If it had stopped, it resumes now."""
        self._special_terms[classifier, kind] = terms
        pending = self._books.jobs.get((classifier, kind))
        if pending in self.runs and self.runs[pending].task.done():
            self._end(pending)
            self._reconcile()

    async def look(self, job: Job, function: Any) -> Any:
        """Run `function(definition, job, services)` in the job's wheel, on today's store. It can buy nothing."""
        pending = PendingJob(job, 0, self._books.checkpoint.answers)
        name, _ = self._view(pending, self._terms._replace(cache="cache_only"))
        try:
            return await self._books.wiring.wheels[job.classifier].run(job, name, function)
        finally:
            del self._views[name]
