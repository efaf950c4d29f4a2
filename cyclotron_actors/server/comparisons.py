"""The GraphQL fields for matched comparisons."""

from __future__ import annotations

from enum import Enum

import strawberry
from strawberry.scalars import JSON

from ..catalog import comparisons
from ..catalog.comparisons import Comparing
from ..domain.budget import Usage
from ..jobs.compare_preflight import DEFAULT_ITEMS
from ..jobs.compare_report import ComparisonReport
from .context import Info, command_of, within
from .views import Authority, AuthorityInput, Problem, View, authority_of

MAX_COMPARED = 10_000


@strawberry.type
class ComparedSide:
    name: str
    versions: JSON = strawberry.field(description="The version number of each compared classifier.")


@strawberry.type(description="What a comparison would use and cost.")
class Preflight(View):
    fingerprint: str = strawberry.field(description="Give it to `createComparison`, to approve exactly this.")
    sides: list[ComparedSide]
    classifiers: list[str]
    items: int
    eligible: int
    counts: JSON = strawberry.field(description="The selected items, by classifier and label.")
    excluded: JSON = strawberry.field(description="Protected items that could not be used, by the reason.")
    requests: int = strawberry.field(description="New ones, if none fails.")
    max_dollars: float | None


@strawberry.enum
class ComparisonState(Enum):
    RUNNING = "running"
    STOPPED = "stopped"
    FINISHED = "finished"


@strawberry.type
class Comparison(View):
    record: strawberry.Private[comparisons.Comparison]
    id: str
    name: str
    at: float
    first: str
    second: str | None
    fingerprint: str
    items: int
    authority: Authority

    @strawberry.field
    def state(self, info: Info) -> ComparisonState:
        if Comparing(service := info.context.service).finished(self.id):
            return ComparisonState.FINISHED
        return ComparisonState.RUNNING if service.tasks.running(self.id) else ComparisonState.STOPPED

    @strawberry.field(description="Why it stopped. Null if the server was restarted meanwhile.")
    def problem(self, info: Info) -> Problem | None:
        return Problem.of(info.context.service.tasks.problem(self.id))

    @strawberry.field(description="All its attempts so far, which is what its ceilings count.")
    async def usage(self, info: Info) -> Usage:
        return await Comparing(info.context.service).usage(self.record)

    @strawberry.field
    def report(self, info: Info) -> ComparisonReport | None:
        return Comparing(info.context.service).report(self.id)


def _view(record: comparisons.Comparison) -> Comparison:
    return Comparison.of(record, record=record)


@strawberry.type
class ComparisonQueries:
    @strawberry.field(description="Free. Without `second`, it sets a run's first version against its last.")
    async def preflight(
        self, info: Info, first: str, second: str | None = None, limit: int = DEFAULT_ITEMS
    ) -> Preflight:
        service = info.context.service
        frozen = await Comparing(service).preflight(first, second, within("limit", limit, MAX_COMPARED))
        estimate = await frozen.estimate(service.hosting.cache)
        sides = [
            ComparedSide(
                name=side.name, versions=JSON({name: side.versions[name].number for name in frozen.classifiers})
            )
            for side in frozen.sides
        ]
        costs = {"requests": estimate.requests, "max_dollars": estimate.max_dollars}
        return Preflight.of(frozen, sides=sides, items=len(frozen.cases), **costs)

    @strawberry.field(description="Newest first.")
    async def comparisons(self, info: Info) -> list[Comparison]:
        return [*map(_view, await info.context.service.catalog.read(comparisons.comparisons))]

    @strawberry.field
    async def comparison(self, info: Info, id: str) -> Comparison:
        return _view(await Comparing(info.context.service).get(id))


@strawberry.type
class ComparisonCommands:
    @strawberry.mutation(description="Approve a preflight, freeze its inputs, and start. It returns at once.")
    async def create_comparison(
        self,
        info: Info,
        request_id: str,
        first: str,
        fingerprint: str,
        second: str | None = None,
        limit: int = DEFAULT_ITEMS,
        name: str | None = None,
        authority: AuthorityInput | None = None,
    ) -> Comparison:
        given = (name, first, second, within("limit", limit, MAX_COMPARED), fingerprint, authority_of(authority))
        return _view(await Comparing(info.context.service).create(command_of(info), *given))

    @strawberry.mutation(description="Go on with a stopped one. Only `retryFailed` repeats what may have been billed.")
    async def resume_comparison(
        self, info: Info, request_id: str, id: str, authority: AuthorityInput | None = None, retry_failed: bool = False
    ) -> Comparison:
        comparing = Comparing(info.context.service)
        return _view(await comparing.resume(command_of(info), id, authority_of(authority), retry_failed))
