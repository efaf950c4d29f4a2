"""The GraphQL types of the catalog's records.

The product's own records, such as a `Decision`, are scalars: their JSON is the same here as in every other place.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Self

import strawberry
from strawberry.scalars import JSON

from ..catalog import definitions, lists, runs
from ..catalog.queue import cards_of
from ..domain.decisions import Decision
from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import CyclotronError
from ..domain.validation import validate
from .context import Info, within

MAX_ITEMS = 200


class View:
    @classmethod
    def of(cls, record: object, /, **given: Any) -> Self:
        """Takes each field that is not given from the record's attribute of that name."""
        names = [field.name for field in dataclasses.fields(cls) if field.init and field.name not in given]  # type: ignore[arg-type]
        return cls(**{name: getattr(record, name) for name in names}, **given)


@strawberry.type(description="Why work stopped. The code is an error's name, as in a GraphQL error's `extensions`.")
class Problem:
    code: str
    message: str

    @classmethod
    def of(cls, error: BaseException | None) -> Self | None:
        if isinstance(error, CyclotronError):
            return cls(code=type(error).__name__, message=str(error))
        return cls(code="Internal", message="the server failed; its log has the cause") if error else None


@strawberry.input(name="AuthorityInput", description="Consent to paid work. Ceilings are totals, over all attempts.")
class AuthorityInput:
    confirm_live: bool = False
    max_requests: int | None = None
    max_optimizer_calls: int | None = None
    max_dollars: float | None = None


def authority_of(given: AuthorityInput | None) -> runs.Authority:
    return validate(runs.Authority, vars(given) if given else {}, "authority")


@strawberry.type
class Authority(View):
    confirm_live: bool
    max_requests: int | None
    max_optimizer_calls: int | None
    max_dollars: float | None


@strawberry.type
class ClassifierRevision(View):
    id: str
    revision: int
    definition: ClassifierDefinition
    at: float
    promoted_from: str | None

    @strawberry.field(description="The cyclotrons whose active revision has this one.")
    async def used_by(self, info: Info) -> list[str]:
        return await info.context.service.catalog.read(definitions.used_by, self.id, self.revision)


@strawberry.type
class CyclotronRevision(View):
    id: str
    revision: int
    definition: CyclotronDefinition
    at: float
    members: strawberry.Private[dict[str, int]]

    @strawberry.field(description="The pinned revisions, in order.")
    async def classifiers(self, info: Info) -> list[ClassifierRevision]:
        read = info.context.service.catalog.read
        return [ClassifierRevision.of(await read(definitions.classifier, *pin)) for pin in self.members.items()]


@strawberry.type
class Activation(View):
    revision: int
    at: float


@strawberry.type
class Cyclotron:
    id: str
    active: CyclotronRevision

    @classmethod
    def of(cls, active: definitions.CyclotronRevision) -> Self:
        return cls(id=active.id, active=CyclotronRevision.of(active))

    @strawberry.field(description="Oldest first.")
    async def revisions(self, info: Info) -> list[CyclotronRevision]:
        found = await info.context.service.catalog.read(definitions.cyclotron_revisions, self.id)
        return [CyclotronRevision.of(each) for each in found]

    @strawberry.field(description="Oldest first.")
    async def activations(self, info: Info) -> list[Activation]:
        found = await info.context.service.catalog.read(definitions.activations, self.id)
        return [Activation.of(each) for each in found]


@strawberry.type(description="One difference between two definitions, at a dotted key.")
class Change(View):
    path: str
    kind: str = strawberry.field(description="added, removed, changed or reordered.")
    before: JSON | None
    after: JSON | None


@strawberry.type(description="An item's active label in a run. A null label is a skip.")
class Label(View):
    classifier: str
    label: str | None
    explanation: str | None
    review_id: str = strawberry.field(description="Give it as `expectedReviewId` to correct this label.")
    predicted: str


@strawberry.type(description="A decision with all that a reviewer needs of it.")
class Card(View):
    position: int
    decision: Decision
    values: JSON
    awaiting: list[str] = strawberry.field(description="The classifiers that a label is asked for.")
    labels: list[Label]


@strawberry.type(description="A label stored with an item. It teaches no live run. A null label is a withdrawal.")
class ListLabel(View):
    id: int
    item_revision: int
    classifier: str
    classifier_revision: int | None
    label: str | None
    explanation: str | None
    reviewer: str | None
    imported: bool
    at: float


@strawberry.type
class RunCard:
    run: str
    card: Card


@strawberry.type(description="One revision of an item.")
class ListItem(View):
    position: int
    id: str
    revision: int
    at: float
    arrived_at: str | None
    values: JSON
    labels: list[ListLabel] = strawberry.field(description="Those that stand.")


@strawberry.type
class ItemHistory:
    list_id: strawberry.Private[str]
    revisions: list[ListItem] = strawberry.field(description="Oldest first.")
    labels: list[ListLabel] = strawberry.field(description="Every label ever stored, oldest first.")

    @strawberry.field(description="Its latest decision, and its labels, in each run on this list.")
    async def runs(self, info: Info) -> list[RunCard]:
        service, found = info.context.service, []
        for run in await service.catalog.read(runs.runs):
            if run.items and run.items.id == self.list_id:
                async with service.store(run) as store:
                    latest = (await store.decisions_of([self.revisions[0].id]))[-1:]
                    found += [RunCard(run=run.id, card=Card.of(card)) for card in await cards_of(store, latest)]
        return found


@strawberry.type
class Import(View):
    source: str
    at: float
    added: int
    revised: int
    unchanged: int
    labels: int


@strawberry.type
class ItemList:
    id: str
    size: int
    frozen: strawberry.Private[lists.ItemList]

    @classmethod
    def of(cls, frozen: lists.ItemList) -> Self:
        return cls(id=frozen.id, size=frozen.size, frozen=frozen)

    @strawberry.field(description="From the position `start`, which counts from 0.")
    async def items(self, info: Info, start: int = 0, limit: int = 50) -> list[ListItem]:
        count = within("limit", limit, MAX_ITEMS)
        return [ListItem.of(i) for i in await info.context.service.catalog.read(lists.page, self.frozen, start, count)]

    @strawberry.field
    async def item(self, info: Info, id: str) -> ItemHistory:
        return await item_history(info, self.id, id)

    @strawberry.field(description="Oldest first.")
    async def imports(self, info: Info) -> list[Import]:
        return [Import.of(each) for each in await info.context.service.catalog.read(lists.imports, self.id)]


async def item_history(info: Info, list_id: str, item_id: str) -> ItemHistory:
    read = info.context.service.catalog.read
    revisions = await read(lists.revisions, list_id, item_id)
    labels = await read(lists.label_history, [each.seq for each in revisions])
    return ItemHistory(list_id=list_id, revisions=[*map(ListItem.of, revisions)], labels=[*map(ListLabel.of, labels)])
