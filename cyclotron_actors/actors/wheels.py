"""The coordinator's side of its wheels: it keeps them in step with the store, and commits what they decide."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..domain.events import ReviewRateChanged
from ..domain.questions import Answer
from ..learning.head import Head
from ..learning.lag import effect_at
from ..learning.text import TextFeatures, text_features
from ..optimizer.job import Job
from ..optimizer.learner import Moment, Step
from ..store.transaction import Transaction
from .books import Books, PendingJob
from .wheel import OutOfStep, Transition

SMALL_BATCH = 16
"""Fewer items are scored here, which takes less than a call, and never waits for a wheel that is busy learning."""


class Wheels:
    """Call these inside a transaction, and `apply` at most once in each."""

    def __init__(self, books: Books) -> None:
        self._books = books
        self._heads: dict[str, tuple[str, Head]] = {}

    async def score(
        self, answers: Mapping[str, list[list[Answer]]], texts: Sequence[str], embeddings: NDArray[np.float16] | None
    ) -> dict[str, tuple[list[list[float]], list[int]]]:
        """Probabilities and labels from the classifiers in `answers`, which must have heads."""
        heads = {name: await self._head(name) for name in answers}
        ngrams = {name: head.uses_ngrams for name, head in heads.items()}
        text = text_features(texts if any(ngrams.values()) else None, embeddings)
        if len(texts) < SMALL_BATCH:
            return {name: heads[name].score(rows, text) for name, rows in answers.items()}
        plain = TextFeatures(embeddings=text.embeddings)
        calls = [self._call(name, "score", rows, text if ngrams[name] else plain) for name, rows in answers.items()]
        return dict(zip(answers, await asyncio.gather(*calls), strict=True))

    async def apply(self, transaction: Transaction, transitions: Mapping[str, Sequence[Transition]]) -> None:
        books, transaction.begun = self._books, True
        moment = Moment(books.checkpoint.position, books.checkpoint.labels, transaction.now)
        names = [name for name in books.portfolios if transitions.get(name)]
        calls = [self._call(name, "apply", moment, transitions[name]) for name in names]
        # Every call must end before the transaction does, or a late one would move a wheel that was loaded again.
        steps = await asyncio.gather(*calls, return_exceptions=True)
        for name, step in zip(names, steps, strict=True):
            if isinstance(step, BaseException):
                raise step
            books.revisions[name] += 1
            self._commit(transaction, name, step)

    async def _call(self, classifier: str, method: str, *arguments: object) -> Any:
        books = self._books
        wheel, revision = books.wiring.wheels[classifier], books.revisions[classifier]
        for _ in range(5):
            try:
                return await getattr(wheel, method)(revision, *arguments)
            except OutOfStep:
                portfolio = books.portfolios[classifier]
                head = await books.store.head(classifier, portfolio.active.head) if portfolio.active.head else None
                await wheel.load(revision, portfolio, books.schedules[classifier], head)
        raise OutOfStep(f"the wheel of {classifier!r} keeps restarting")

    async def _head(self, classifier: str) -> Head:
        name = self._books.portfolios[classifier].active.head or ""
        if classifier not in self._heads or self._heads[classifier][0] != name:
            self._heads[classifier] = (name, Head.from_bytes(await self._books.store.head(classifier, name)))
        return self._heads[classifier][1]

    def _commit(self, transaction: Transaction, classifier: str, step: Step) -> None:
        books = self._books
        books.schedules[classifier] = step.schedule
        transaction.save(f"schedule:{classifier}", step.schedule)
        transaction.rows["blobs"] += step.blobs.items()
        transaction.rows["heads"] += [(classifier, name, data) for name, data in step.heads.items()]
        for event in step.events:
            transaction.log(event)
        for job in step.jobs:
            self._add_job(transaction, job)
        if portfolio := step.portfolio:
            before, books.portfolios[classifier] = books.portfolios[classifier].active, portfolio
            active = portfolio.active
            transaction.save(f"portfolio:{classifier}", portfolio.model_dump_json())
            if active != before:
                transaction.rows["versions"].append((classifier, active.number, active.model_dump_json()))
            if active.number != before.number and (change := books.reviews[classifier].promoted(active.number)):
                transaction.log(ReviewRateChanged(classifier=classifier, summary=change))
            jobs = [pending.job for pending in books.jobs.values()]
            in_use = portfolio.heads.union(*(job.portfolio.heads for job in jobs if job.classifier == classifier))
            in_use |= {job.siblings[classifier].head or "" for job in jobs if classifier in job.siblings}
            transaction.prune_heads(classifier, in_use)

    def _add_job(self, transaction: Transaction, job: Job) -> None:
        books = self._books
        joint = not books.wiring.provider.capabilities.independent_questions
        names = books.portfolios.keys() - {job.classifier} if joint or job.kind not in ("refit", "evidence") else ()
        siblings = {name: portfolio.active for name, portfolio in books.portfolios.items() if name in names}
        job = job.model_copy(update={"siblings": siblings, "model": books.checkpoint.model})
        pending = PendingJob(job, effect_at(job.position, books.definition.learning.max_lag), books.checkpoint.answers)
        books.jobs[job.classifier, job.kind] = pending
        row = (job.classifier, job.kind, pending.effect_at, pending.answers, job.model_dump_json())
        transaction.rows["jobs"].append(row)
