"""The mutations on a live run: deciding, reviewing, and steering its learning."""

from __future__ import annotations

from datetime import datetime
from typing import Any, cast

import strawberry
from strawberry.scalars import JSON

from ..domain.decisions import Decision, Review
from ..domain.errors import Conflict, InvalidInput
from ..store.store import Store
from .context import Info, command_of, within
from .run_views import Run
from .views import Card, Problem

MAX_AHEAD = 20
MAX_DECISIONS = 1000


@strawberry.input
class LabelInput:
    classifier: str
    label: str | None = strawberry.field(default=None, description="Null skips: it closes without teaching.")
    explanation: str | None = None
    expected_review_id: str | None = strawberry.field(
        default=None, description="Makes it a correction of this review. Without it, a label that stands is a Conflict."
    )


@strawberry.type
class NextItems:
    cards: list[Card]
    done: bool = strawberry.field(description="Nothing is open or left. With no cards, problem or this, ask again.")
    problem: Problem | None


@strawberry.type
class Outcome:
    decision: Decision | None
    problem: Problem | None


@strawberry.type
class Reviewed:
    review: Review
    card: Card


@strawberry.type
class StageResult:
    status: str = strawberry.field(description="completed or paused.")
    reason: str | None
    requests: int


@strawberry.type
class ReviewCommands:
    @strawberry.mutation(
        description="The open decisions, oldest first. It returns those that are ready, and decides further items "
        "behind until `count` are open. It waits only if none is ready. Repeating it is harmless."
    )
    async def next_items(self, info: Info, run: str, count: int = 3, retry_failed: bool = False) -> NextItems:
        service = info.context.service
        cards, done = await service.next_items(run, within("count", count, MAX_AHEAD), retry_failed)
        return NextItems(cards=[*map(Card.of, cards)], done=done, problem=Problem.of(service.tasks.problem(run)))

    @strawberry.mutation(
        description="Decide items, each `{id, values}`. An unchanged item keeps its decision until that is reviewed "
        "or a new version serves. With a `requestId`, a call that wholly succeeded always gives the same decisions."
    )
    async def decide(
        self, info: Info, run: str, items: list[JSON], request_id: str | None = None, retry_failed: bool = False
    ) -> list[Outcome]:
        within("the number of items", len(items), MAX_DECISIONS)
        service, command = info.context.service, command_of(info) if request_id is not None else None
        cyclotron = await service.live(run)
        if command and (earlier := await service.catalog.result_of(command)):
            stored = [await cyclotron.connection.coordinator.read(Store.decision, each) for each in earlier[0]]
            return [Outcome(decision=Decision(**each.event["decision"]), problem=None) for each in stored]
        outcomes = await cyclotron.decide_many(cast(Any, items), retry_failed=retry_failed, return_exceptions=True)
        if command and all(isinstance(each, Decision) for each in outcomes):
            await service.catalog.once(command, lambda _: [each.decision_id for each in outcomes])
        return [
            Outcome(decision=each, problem=None)
            if isinstance(each, Decision)
            else Outcome(decision=None, problem=Problem.of(each))
            for each in outcomes
        ]

    @strawberry.mutation(description="Label, skip or correct. It needs no model. `requestId` becomes the review's id.")
    async def review(
        self,
        info: Info,
        request_id: str,
        run: str,
        decision: str,
        labels: list[LabelInput],
        reviewer: str | None = None,
    ) -> Reviewed:
        if len({each.classifier for each in labels}) < len(labels):
            raise InvalidInput("this review names a classifier twice; give each one label")
        service = info.context.service
        cyclotron, view = await service.live(run), Run.of(await service.run(run))
        card = await view.read_card(info, decision)
        corrected = {each.classifier: each.expected_review_id for each in labels if each.expected_review_id}
        # Unless it is a correction, a review may replace only a skip, or a label that is being asked for again.
        # Otherwise it expects none, and the coordinator checks that as it writes.
        expected: dict[str, Any] = dict.fromkeys(each.classifier for each in labels)
        expected |= {s.classifier: s.review_id for s in card.labels if not s.label or s.classifier in card.awaiting}
        explanations = {
            each.classifier: each.explanation
            for each in labels
            if each.explanation or (each.explanation == "" and each.classifier in corrected)
        }
        try:
            review = await cyclotron.review(
                decision,
                {each.classifier: each.label for each in labels},
                explanations,
                review_id=command_of(info).id,
                reviewer=reviewer,
                expected_review_id=expected | corrected,
            )
        except Conflict:
            for standing in (await view.read_card(info, decision)).labels:
                if (name := standing.classifier) not in corrected and expected.get(name, standing.review_id) is None:
                    said = f"labelled it {standing.label!r}" if standing.label else "skipped it"
                    fix = "that stands. To change it, correct it (in the API, give its reviewId as expectedReviewId)"
                    raise Conflict(f"another review has already {said} for {name!r}, and {fix}") from None
            raise
        return Reviewed(review=review, card=await view.read_card(info, decision))

    @strawberry.mutation(description="Retract the item's labels, or one classifier's, and open its decision again.")
    async def undo_review(
        self, info: Info, request_id: str, run: str, decision: str, classifier: str | None = None
    ) -> Card:
        service = info.context.service
        await service.undo(command_of(info), run, decision, classifier)
        return await Run.of(await service.run(run)).read_card(info, decision)

    @strawberry.mutation(description="Set the share of confident decisions that is reviewed. Null ends the override.")
    async def set_review_rate(
        self,
        info: Info,
        request_id: str,
        run: str,
        rate: float | None,
        set_by: str,
        expires_at: datetime | None = None,
        classifier: str | None = None,
    ) -> Run:
        service = info.context.service
        cyclotron = await service.live(run)
        options: Any = {"set_by": set_by, "expires_at": expires_at, "classifier": classifier}
        await service.once(command_of(info), lambda: cyclotron.set_review_rate(rate, request_id=request_id, **options))
        return Run.of(await service.run(run))

    @strawberry.mutation(
        description="Run a stage now and wait for it: rubric, examples, questions, or classifier for a refit. "
        "At `requestBudget` new requests it pauses, until it is called with `resume`."
    )
    async def run_stage(
        self,
        info: Info,
        request_id: str,
        run: str,
        stage: str,
        classifier: str | None = None,
        request_budget: int | None = None,
        resume: bool = False,
    ) -> StageResult:
        service = info.context.service
        cyclotron = await service.live(run)

        async def step() -> object:
            options: Any = {"classifier": classifier, "request_budget": request_budget, "resume": resume}
            result = await cyclotron.step(cast(Any, stage), request_id=request_id, **options)
            return {"status": result.status, "reason": result.reason, "requests": result.requests}

        return StageResult(**await service.once(command_of(info), step))

    @strawberry.mutation(description="Put your own idea to the gate, and get its id. It changes one part of a context.")
    async def submit_idea(
        self,
        info: Info,
        request_id: str,
        run: str,
        classifier: str | None = None,
        name: str = "",
        rubric: str | None = None,
        criteria: JSON | None = None,
        example_ids: list[str] | None = None,
        supporting_questions: list[JSON] | None = None,
        remove_questions: list[str] | None = None,
    ) -> str:
        service = info.context.service
        cyclotron = await service.live(run)
        idea: Any = {"name": name, "rubric": rubric, "criteria": criteria, "example_ids": example_ids}
        idea |= {"supporting_questions": supporting_questions or (), "remove_questions": remove_questions or ()}
        idea |= {"classifier": classifier, "request_id": request_id}
        return str(await service.once(command_of(info), lambda: cyclotron.submit_idea(**idea)))

    @strawberry.mutation(description="Make an earlier version's context serve again, as a new version.")
    async def restore_version(
        self, info: Info, request_id: str, run: str, version: int, classifier: str | None = None
    ) -> Run:
        service = info.context.service
        cyclotron = await service.live(run)
        await service.once(
            command_of(info), lambda: cyclotron.restore_version(version, classifier, request_id=request_id)
        )
        return Run.of(await service.run(run))
