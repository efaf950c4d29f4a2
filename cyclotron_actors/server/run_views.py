"""The GraphQL type of a run. Every field reads its store, and none wakes an actor or calls a model."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from enum import Enum
from typing import Any, Self, TypeVar

import orjson
import strawberry
from strawberry.scalars import JSON

from ..catalog import definitions, queue, replays, runs
from ..client.editions import read_editions
from ..client.learning import read_ledger
from ..domain.budget import Usage
from ..domain.definition import CyclotronDefinition
from ..domain.errors import InvalidInput, StorageError
from ..domain.ledger import BankedQuestion, Ledger
from ..domain.status import Status
from ..domain.versions import Version
from ..optimizer.ledger import feature_bank
from ..store.status import read_status, read_statuses
from ..store.store import Store
from .context import Info, within
from .trace_activity import Activity, read_activity
from .trace_details import Details, read_details
from .trace_outline import Outline, read_outline
from .views import MAX_ITEMS, Authority, Card, ItemList, Problem, View

T = TypeVar("T")
MAX_EVENTS = 2000


@strawberry.enum
class RunKind(Enum):
    LIVE = "live"
    REPLAY = "replay"
    RECORDED = "recorded"


@strawberry.enum
class RunState(Enum):
    OPEN = strawberry.enum_value("open", description="A live run.")
    PLAYING = "playing"
    PAUSED = "paused"
    FINISHED = "finished"


@strawberry.type
class EventPage:
    events: JSON = strawberry.field(description="A list of `Event` records, oldest first.")
    cursor: int = strawberry.field(description="Pass it as `after` to get the next ones.")
    more: bool


async def read_events(store: Store, after: int, limit: int, types: list[str] | None) -> EventPage:
    newest = (await store.checkpoint()).events
    events = orjson.loads(await store.events(after, within("limit", limit, MAX_EVENTS), types))
    last, more = events[-1]["seq"] if events else after, len(events) == limit
    return EventPage(events=events, cursor=last if more else max(last, newest), more=more)


@strawberry.type
class Edition(View):
    number: int
    definition: CyclotronDefinition
    summary: str
    at: float
    position: int = strawberry.field(description="How many decisions were made before it.")

    @strawberry.field(description="The cyclotron's revision in the catalog.")
    async def revision(self, info: Info) -> int | None:
        return await info.context.service.catalog.read(definitions.revision_of, "cyclotrons", self.definition)


@strawberry.type
class Progress:
    done: int = strawberry.field(description="Items replayed, or taken from a live run's list.")
    size: int
    decisions: int
    events: int = strawberry.field(description="The newest cursor.")
    awaiting: int = strawberry.field(description="Open decisions, for the classifier that has most.")
    rejected: int = strawberry.field(description="Items that can never be decided, and were passed over.")
    last_rejection: str | None


@strawberry.type
class Run(View):
    record: strawberry.Private[runs.Run]
    id: str
    name: str
    kind: RunKind
    at: float
    definition: CyclotronDefinition = strawberry.field(description="Of its active edition.")
    revision: int | None
    source: str | None = strawberry.field(description="The run whose feedback it replays.")
    authority: Authority

    @classmethod
    def of(cls, record: Any, /, **given: Any) -> Self:
        return super().of(record, record=record, kind=RunKind(record.kind))

    async def read(self, info: Info, query: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """The result of `query(store, *arguments)`."""
        async with info.context.service.store(self.record) as store:
            return await query(store, *arguments)

    def _classifier(self, name: str | None) -> str:
        return name or self.definition.classifier().id

    @strawberry.field(description="The list as it stood when the run began.")
    def item_list(self) -> ItemList | None:
        return ItemList.of(self.record.items) if self.record.items else None

    @strawberry.field
    async def state(self, info: Info) -> RunState:
        if self.kind is not RunKind.REPLAY:
            return RunState.OPEN if self.kind is RunKind.LIVE else RunState.FINISHED
        if info.context.service.tasks.running(self.id):
            return RunState.PLAYING
        return RunState.PAUSED if await self.read(info, replays.replayed_rows) < self.record.size else RunState.FINISHED

    @strawberry.field(description="Why its replay or queue last stopped.")
    def problem(self, info: Info) -> Problem | None:
        return Problem.of(info.context.service.tasks.problem(self.id))

    @strawberry.field
    async def progress(self, info: Info) -> Progress:
        checkpoint, run = await self.read(info, Store.checkpoint), self.record
        streams = checkpoint.streams.values()
        done = {"live": run.cursor, "replay": sum(stream.rows for stream in streams), "recorded": run.size}
        return Progress(
            done=done[run.kind],
            size=run.size,
            decisions=checkpoint.position,
            events=checkpoint.events,
            awaiting=max(checkpoint.awaiting.values(), default=0),
            rejected=run.rejected + sum(stream.failed for stream in streams),
            last_rejection=run.last_rejection,
        )

    @strawberry.field(description="Over the run's whole life.")
    async def usage(self, info: Info) -> Usage:
        if self.kind is RunKind.RECORDED:
            return (await self.read(info, Store.checkpoint)).earlier_usage or Usage()
        return await info.context.service.hosting.usage(self.id)

    @strawberry.field(description="By default the first classifier's.")
    async def status(self, info: Info, classifier: str | None = None) -> Status:
        return await self.read(info, read_status, classifier)

    @strawberry.field
    async def statuses(self, info: Info) -> list[Status]:
        return await self.read(info, read_statuses)

    @strawberry.field(description="Oldest first, so the active one is last.")
    async def editions(self, info: Info) -> list[Edition]:
        return [Edition.of(each) for each in await self.read(info, read_editions)]

    @strawberry.field(description="Oldest first, so the active one is last.")
    async def versions(self, info: Info, classifier: str | None = None) -> list[Version]:
        return await self.read(info, Store.versions, self._classifier(classifier))

    @strawberry.field
    async def ideas(self, info: Info, classifier: str | None = None) -> Ledger:
        return await self.read(info, read_ledger, self._classifier(classifier))

    @strawberry.field(description="Every wording of every supporting question so far.")
    async def feature_bank(self, info: Info, classifier: str | None = None) -> list[BankedQuestion]:
        own = self.definition.classifier(classifier)
        active = await self.read(info, Store.version, own.id)
        return feature_bank(await self.read(info, read_ledger, own.id), own.context, (active or own).context)

    @strawberry.field
    async def events(self, info: Info, after: int = 0, limit: int = 1000, types: list[str] | None = None) -> EventPage:
        return await self.read(info, read_events, after, limit, types)

    @strawberry.field(description="What an event refers to by its hash: a context, definition, prompt or reply.")
    async def blob(self, info: Info, hash: str) -> JSON:
        try:
            content: JSON = orjson.loads(await self.read(info, Store.blob, hash))
        except (StorageError, orjson.JSONDecodeError):
            raise InvalidInput(f"this run holds no JSON named {hash[:100]!r}") from None
        return content

    @strawberry.field(description="What the trace explorer draws of one classifier, from the events after a cursor.")
    async def outline(self, info: Info, classifier: str | None = None, after: int = 0) -> Outline:
        return await self.read(info, read_outline, classifier, after)

    @strawberry.field(description="These events, with each decision's exchange and weights and each idea's citations.")
    async def details(self, info: Info, seqs: list[int]) -> Details:
        return await self.read(info, read_details, seqs)

    @strawberry.field(description="The learning that is under way, and the latest outcomes.")
    async def activity(self, info: Info) -> Activity:
        return await self.read(info, read_activity)

    async def read_card(self, info: Info, decision: str) -> Card:
        found = await self.read(info, Store.decision, decision)
        return Card.of((await self.read(info, queue.cards_of, [found]))[0])

    card = strawberry.field(read_card)

    @strawberry.field(description="The open decisions, oldest first. `nextItems` also decides more.")
    async def queue(self, info: Info, limit: int = 20) -> list[Card]:
        names = [classifier.id for classifier in self.definition.classifiers]
        return [*map(Card.of, await self.read(info, queue.open_cards, names, within("limit", limit, MAX_ITEMS)))]

    @strawberry.field(description="Labelled and skipped decisions, newest first. Page with the last `position`.")
    async def reviewed(self, info: Info, before: int | None = None, limit: int = 20) -> list[Card]:
        return [*map(Card.of, await self.read(info, queue.reviewed_cards, before, within("limit", limit, MAX_ITEMS)))]
