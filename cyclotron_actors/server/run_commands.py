"""The mutations that create runs, give them editions, and play them."""

from __future__ import annotations

import strawberry
from strawberry.scalars import JSON

from ..catalog import definitions, runs
from ..client.editions import extended, read_editions, read_promoted
from ..domain.definition import ClassifierDefinition, CyclotronDefinition
from ..domain.errors import InvalidInput
from .context import Info, checked, command_of, within
from .run_views import Run
from .views import AuthorityInput, authority_of

MAX_STEPS = 1000


@strawberry.type
class RunCommands:
    @strawberry.mutation(description="Freeze a revision and a list, and start a live run on them. No model is called.")
    async def create_run(
        self,
        info: Info,
        request_id: str,
        name: str,
        cyclotron: str,
        revision: int | None = None,
        item_list: str | None = None,
        authority: AuthorityInput | None = None,
    ) -> Run:
        given = (name, cyclotron, revision, item_list, authority_of(authority))
        return Run.of(await info.context.service.create_run(command_of(info), *given))

    @strawberry.mutation(
        description="Freeze the feedback of the run `source`, or the labels of a list, to learn from them anew. "
        "The definition is the source's unless `cyclotron` is given. It starts paused."
    )
    async def create_replay(
        self,
        info: Info,
        request_id: str,
        name: str,
        source: str | None = None,
        item_list: str | None = None,
        cyclotron: str | None = None,
        revision: int | None = None,
        authority: AuthorityInput | None = None,
    ) -> Run:
        given = (name, source, item_list, cyclotron, revision, authority_of(authority))
        return Run.of(await info.context.service.create_replay(command_of(info), *given))

    @strawberry.mutation(description="Add an uploaded snapshot as a recorded run, to read, replay or compare.")
    async def import_snapshot(self, info: Info, request_id: str, name: str, upload: str) -> Run:
        context = info.context
        return Run.of(
            await context.service.import_snapshot(command_of(info), name, lambda: context.uploads.find(upload))
        )

    @strawberry.mutation(description="Replace a run's ceilings.")
    async def authorize_run(self, info: Info, request_id: str, run: str, authority: AuthorityInput) -> Run:
        return Run.of(await info.context.service.authorize(command_of(info), run, authority_of(authority)))

    @strawberry.mutation(description="Replay `count` more items and wait for them. `problem` says if it stopped short.")
    async def step_replay(
        self, info: Info, request_id: str, run: str, count: int = 1, retry_failed: bool = False
    ) -> Run:
        steps = within("count", count, MAX_STEPS)
        return Run.of(await info.context.service.play(command_of(info), run, steps, retry_failed))

    @strawberry.mutation(description="Start playing to the end, and return at once.")
    async def play_replay(self, info: Info, request_id: str, run: str, retry_failed: bool = False) -> Run:
        return Run.of(await info.context.service.play(command_of(info), run, None, retry_failed))

    @strawberry.mutation
    async def pause_replay(self, info: Info, request_id: str, run: str) -> Run:
        return Run.of(await info.context.service.pause(command_of(info), run))

    @strawberry.mutation(description="Add a classifier. Items that were reviewed without it come first in the queue.")
    async def extend_run(self, info: Info, request_id: str, run: str, classifier: JSON) -> Run:
        async def change(before: runs.Run) -> CyclotronDefinition:
            return extended(before.definition, checked(ClassifierDefinition, classifier, "classifier"))

        return Run.of(await info.context.service.new_edition(command_of(info), run, change))

    @strawberry.mutation(description="Stop asking a classifier. Its labels and versions are kept.")
    async def retire_classifier(self, info: Info, request_id: str, run: str, classifier: str) -> Run:
        async def change(before: runs.Run) -> CyclotronDefinition:
            return before.definition.without_classifier(classifier)

        return Run.of(await info.context.service.new_edition(command_of(info), run, change))

    @strawberry.mutation(description="Extend the run with a classifier that asks one of its supporting questions.")
    async def promote_question(
        self,
        info: Info,
        request_id: str,
        run: str,
        classifier: str,
        question: str,
        id: str | None = None,
        positive_label: str | None = None,
    ) -> Run:
        async def change(before: runs.Run) -> CyclotronDefinition:
            source = before.definition.classifier(classifier).id
            promoted = await Run.of(before).read(info, read_promoted, source, question, id, positive_label)
            return extended(before.definition, promoted)

        origin = f"{run}/{classifier}/{question}"
        return Run.of(await info.context.service.new_edition(command_of(info), run, change, origin))

    @strawberry.mutation(description="Move a run to a revision of its cyclotron, by default the active one.")
    async def revise_run(self, info: Info, request_id: str, run: str, revision: int | None = None) -> Run:
        service = info.context.service

        async def change(before: runs.Run) -> CyclotronDefinition:
            return (await service.catalog.read(definitions.cyclotron, before.definition.id, revision)).definition

        return Run.of(await service.new_edition(command_of(info), run, change))

    @strawberry.mutation(description="Return to an earlier edition, as a new one. No label or decision is lost.")
    async def activate_edition(self, info: Info, request_id: str, run: str, edition: int) -> Run:
        async def change(before: runs.Run) -> CyclotronDefinition:
            for each in await Run.of(before).read(info, read_editions):
                if each.number == edition:
                    return each.definition
            raise InvalidInput(f"{before.name!r} has no edition {edition}")

        return Run.of(await info.context.service.new_edition(command_of(info), run, change))
