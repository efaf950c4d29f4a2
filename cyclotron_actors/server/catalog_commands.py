"""The mutations that change definitions and item lists. None of them calls a model."""

from __future__ import annotations

import asyncio
import tempfile
import tomllib
from pathlib import Path
from sqlite3 import Connection

import orjson
import strawberry
from strawberry.scalars import JSON

from ..catalog import arxiv, definitions, lists
from ..catalog.importing import import_file
from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import InvalidInput
from .context import Info, checked, command_of
from .uploads import name_of
from .views import ClassifierRevision, Cyclotron, CyclotronRevision, Import, ItemHistory, item_history


@strawberry.type
class CatalogCommands:
    @strawberry.mutation(description="Save a definition, given as JSON or as the text of a config file.")
    async def save_cyclotron(
        self,
        info: Info,
        request_id: str,
        definition: JSON | None = None,
        toml: str | None = None,
        activate: bool = True,
    ) -> CyclotronRevision:
        if (definition is None) == (toml is None):
            raise InvalidInput("give either `definition` or `toml`")
        try:
            data = definition if toml is None else tomllib.loads(toml)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InvalidInput(f"the config is not valid TOML: {error}") from None
        given, catalog = checked(CyclotronDefinition, data, "definition"), info.context.service.catalog
        revision = await catalog.once(command_of(info), definitions.save_cyclotron, given, activate)
        return CyclotronRevision.of(await catalog.read(definitions.cyclotron, given.id, revision))

    @strawberry.mutation(
        description="Save a classifier, and a new active revision of each of `cyclotrons` that has it. "
        "By default they are those that use its newest revision. No run changes."
    )
    async def save_classifier(
        self, info: Info, request_id: str, classifier: JSON, cyclotrons: list[str] | None = None
    ) -> ClassifierRevision:
        given, catalog = checked(ClassifierDefinition, classifier, "classifier"), info.context.service.catalog
        revision = await catalog.once(command_of(info), definitions.edit_classifier, given, cyclotrons)
        return ClassifierRevision.of(await catalog.read(definitions.classifier, given.id, revision))

    @strawberry.mutation(description="Choose the revision that new runs start from.")
    async def activate_cyclotron(self, info: Info, request_id: str, id: str, revision: int) -> Cyclotron:
        catalog = info.context.service.catalog
        await catalog.once(command_of(info), definitions.activate, id, revision)
        return Cyclotron.of(await catalog.read(definitions.cyclotron, id))

    @strawberry.mutation(description="Activate the revision that was active before the present one.")
    async def revert_cyclotron(self, info: Info, request_id: str, id: str) -> Cyclotron:
        catalog = info.context.service.catalog
        await catalog.once(command_of(info), definitions.revert, id)
        return Cyclotron.of(await catalog.read(definitions.cyclotron, id))

    @strawberry.mutation(
        description="Add to a list, creating it if need be, from an upload or from `items` in the form of a data "
        "file's rows. With `cyclotron`, its classifiers' columns are read as labels. With `arxiv`, the rows are "
        "arXiv metadata records."
    )
    async def import_items(
        self,
        info: Info,
        request_id: str,
        item_list: str,
        upload: str | None = None,
        items: list[JSON] | None = None,
        cyclotron: str | None = None,
        arxiv: bool = False,
    ) -> Import:
        if (upload is None) == (items is None):
            raise InvalidInput("give either `upload` or `items`")

        def change(db: Connection) -> lists.Import:
            if upload is not None:
                return import_file(db, item_list, info.context.uploads.find(upload), name_of(upload), cyclotron, arxiv)
            with tempfile.TemporaryDirectory(dir=info.context.service.directory) as scratch:
                (path := Path(scratch, "items.jsonl")).write_bytes(b"\n".join(map(orjson.dumps, items or ())))
                return import_file(db, item_list, path, "items", cyclotron, arxiv)

        return Import(**await info.context.service.catalog.once(command_of(info), change))

    @strawberry.mutation(description="Import arXiv metadata from a public data set on the model hub.")
    async def import_arxiv(
        self, info: Info, request_id: str, item_list: str, dataset: str, filename: str, revision: str
    ) -> Import:
        catalog, command = info.context.service.catalog, command_of(info)
        if earlier := await catalog.result_of(command):
            return Import(**earlier[0])
        path, source = await asyncio.to_thread(arxiv.download, dataset, filename, revision, anonymous=True)
        return Import(**await catalog.once(command, import_file, item_list, path, source, arxiv=True))

    @strawberry.mutation(
        description="Store a label with an item's newest revision, or with null withdraw it. With `expectedLabelId`, "
        "only if that label still stands (0: none does)."
    )
    async def label_item(
        self,
        info: Info,
        request_id: str,
        item_list: str,
        item: str,
        classifier: str,
        label: str | None,
        explanation: str | None = None,
        classifier_revision: int | None = None,
        reviewer: str | None = None,
        expected_label_id: int | None = None,
    ) -> ItemHistory:
        fields = {"classifier": classifier, "classifier_revision": classifier_revision, "label": label}
        given = checked(lists.ListLabel, fields | {"explanation": explanation, "reviewer": reviewer}, "label")
        catalog = info.context.service.catalog
        await catalog.once(command_of(info), lists.set_label, item_list, item, given, expected_label_id)
        return await item_history(info, item_list, item)
