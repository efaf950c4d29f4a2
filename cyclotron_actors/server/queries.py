"""What can be read or followed. Nothing here calls a model."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator

import strawberry
from strawberry.scalars import JSON

from ..catalog import definitions, lists, runs
from ..domain.cluster import ClusterStatus
from ..domain.definition import CyclotronDefinition
from ..domain.validation import validate
from .context import Info
from .run_views import MAX_EVENTS, EventPage, Run, read_events
from .views import Change, ClassifierRevision, Cyclotron, CyclotronRevision, ItemList

POLL_SECONDS = 0.1


@strawberry.type
class Workspace:
    @strawberry.field(description="Whether the operator allows providers and optimizers that may cost money.")
    def live(self, info: Info) -> bool:
        return info.context.service.consent.live

    @strawberry.field(description="Nodes, actors (the cache among them), hosted runs, and budgets. It wakes none.")
    async def status(self, info: Info) -> ClusterStatus:
        return await info.context.service.hosting.cluster.status()


@strawberry.type
class CatalogQueries:
    @strawberry.field
    def workspace(self) -> Workspace:
        return Workspace()

    @strawberry.field
    async def cyclotrons(self, info: Info) -> list[Cyclotron]:
        return [*map(Cyclotron.of, await info.context.service.catalog.read(definitions.cyclotrons))]

    @strawberry.field
    async def cyclotron(self, info: Info, id: str) -> Cyclotron:
        return Cyclotron.of(await info.context.service.catalog.read(definitions.cyclotron, id))

    @strawberry.field
    async def cyclotron_revision(self, info: Info, id: str, revision: int) -> CyclotronRevision:
        return CyclotronRevision.of(await info.context.service.catalog.read(definitions.cyclotron, id, revision))

    @strawberry.field(description="From one revision to another. Either is by default the active one.")
    async def diff(self, info: Info, id: str, before: int | None = None, after: int | None = None) -> list[Change]:
        old, new = [await info.context.service.catalog.read(definitions.cyclotron, id, n) for n in (before, after)]
        return [*map(Change.of, definitions.diff(old.definition, new.definition))]

    @strawberry.field(description="Check a draft, and fill in its defaults. Nothing is saved.")
    def check_definition(self, definition: JSON) -> CyclotronDefinition:
        return validate(CyclotronDefinition, definition, "definition")

    @strawberry.field(description="The newest revision of each, or with `id` all revisions of one.")
    async def classifiers(self, info: Info, id: str | None = None) -> list[ClassifierRevision]:
        found = await info.context.service.catalog.read(definitions.classifier_revisions, id)
        return [*map(ClassifierRevision.of, found)]

    @strawberry.field
    async def item_lists(self, info: Info) -> list[ItemList]:
        return [*map(ItemList.of, await info.context.service.catalog.read(lists.item_lists))]

    @strawberry.field
    async def item_list(self, info: Info, id: str) -> ItemList:
        return ItemList.of(await info.context.service.catalog.read(lists.item_list, id))

    @strawberry.field(description="Newest first.")
    async def runs(self, info: Info) -> list[Run]:
        return [*map(Run.of, await info.context.service.catalog.read(runs.runs))]

    @strawberry.field
    async def run(self, info: Info, id: str) -> Run:
        return Run.of(await info.context.service.run(id))


@strawberry.type
class Subscription:
    @strawberry.subscription(description="Every event after the cursor, once and in order, and then each new one.")
    async def events(
        self, info: Info, run: str, after: int = 0, types: list[str] | None = None
    ) -> AsyncGenerator[EventPage, None]:
        service = info.context.service
        # Following the file, and not an actor, lets the run go idle or take a new edition meanwhile.
        async with service.store(await service.run(run)) as store:
            while True:
                page = await read_events(store, after, MAX_EVENTS, types)
                after = page.cursor
                if page.events:
                    yield page
                if not page.more:
                    await asyncio.sleep(POLL_SECONDS)
