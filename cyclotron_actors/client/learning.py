"""The calls of a `Cyclotron` that steer its learning."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Literal, NamedTuple
from uuid import uuid4

from ..actors.coordinator import Coordinator
from ..domain.budget import Limits
from ..domain.errors import InvalidInput, Paused
from ..domain.events import Event, parse_events
from ..domain.ideas import STAGES, Idea, Stage
from ..domain.items import Item, Text
from ..domain.learning_events import CycleMarked, JobKind, TriggerCheck, TriggersChecked
from ..domain.ledger import BankedQuestion, Ledger
from ..domain.questions import SupportingQuestion
from ..domain.record import Record
from ..domain.validation import suggest, validate
from ..domain.versions import Version
from ..optimizer import looks
from ..optimizer.job import Job
from ..optimizer.ledger import LEDGER_EVENTS, build_ledger, feature_bank, group_ideas
from ..optimizer.transports import Messages
from ..store.store import LATEST, Store
from .connection import Connected
from .secrets import redacted


class StepResult(NamedTuple):
    """How a `step` ended."""

    status: Literal["completed", "paused"]
    reason: str | None
    """Why it paused."""
    requests: int
    """The new requests to the decision model that it made."""
    events: list[Event]
    """What this classifier logged meanwhile."""


class _Guidance(Record):
    explanations: tuple[Text, ...]


class Cycle:
    """One unit of an application's own work."""

    def __init__(self, coordinator: Coordinator, classifier: str) -> None:
        self.id = uuid4().hex
        self._coordinator, self._classifier = coordinator, classifier

    async def check_trigger(self, stage: str, *, due: bool, reason: str) -> bool:
        """Record the application's own decision to run a stage or to wait. Returns `due`."""
        check = validate(TriggerCheck, {"stage": stage, "due": due, "reason": reason}, "trigger")
        checked = TriggersChecked(classifier=self._classifier, checks=(check,), cycle=self.id)
        await self._coordinator.apply(uuid4().hex, self._classifier, ("note", (checked,)))
        return due


class Learning(Connected):
    async def settle(self) -> None:
        """Wait until the learning that is under way has taken effect. Raises the reason if some of it has paused."""
        if stopped := await self._coordinator.settle():
            raise stopped[0]

    async def restore_version(
        self, number: int, classifier: str | None = None, *, request_id: str | None = None
    ) -> None:
        """Make an earlier version's context serve again, as a new version with a head fitted on today's labels."""
        name = self.definition.classifier(classifier).id
        await self._apply(name, "restore", await self._coordinator.read(_restorable, name, number), id=request_id)
        await self._coordinator.settle(["refit"])

    async def step(
        self,
        stage: Stage | Literal["classifier"],
        *,
        classifier: str | None = None,
        request_budget: int | None = None,
        resume: bool = False,
        feature_groups: Sequence[Sequence[str]] = (),
        max_group_configurations: int = 8,
        request_id: str | None = None,
    ) -> StepResult:
        """Run one stage now, whatever its trigger says, and wait for it. `classifier` refits the head.

        At `request_budget` new requests it pauses, keeping what it paid for, until it is called with `resume`.
        Each of `feature_groups` lists ids from the `feature_bank`. It is tried whole and without each member, in
        place of asking the optimizer. Sent again with its `request_id`, it only waits for the stage that it began.
        """
        name, coordinator, ceiling = self._learner(classifier), self._coordinator, self.connection.ceiling
        _require(stage, (*STAGES, "classifier"))
        budget = validate(Limits, {"max_requests": request_budget}, "request_budget").max_requests
        stages = [] if feature_groups or stage == "classifier" else [stage]
        if stages and self.definition.optimizer.transport == "none":
            raise InvalidInput(f'the {stage} stage needs an optimizer; change transport = "none" under [optimizer]')
        ideas = group_ideas(await self.feature_bank(name), feature_groups) if feature_groups else []
        if len(ideas) > max_group_configurations:
            raise InvalidInput(f"these groups need {len(ideas)} trials; raise max_group_configurations or give fewer")
        kind: JobKind = "round" if stages or ideas else "refit"
        account = f"step:{self.connection.account}:{name}"
        unfinished = kind == "round" and await coordinator.read(_has_job_on, account)
        repeated = await self._result_of(request_id)
        if unfinished and not (resume or repeated):
            raise InvalidInput(f"an earlier step of {name!r} is unfinished; pass resume=True to go on with it")

        cursor = (await coordinator.read(Store.checkpoint)).events
        used = (await ceiling.accounts([account]))[0].usage.requests
        if kind == "refit":
            await self._apply(name, "refit", id=request_id)
        elif not repeated:
            await ceiling.set_limits(account, Limits(max_requests=None if budget is None else used + budget))
            await coordinator.charge(name, kind, self.connection.terms)
            # Going on starts nothing, but its id is recorded all the same.
            await self._apply(name, *(["note"] if unfinished else ["request", stages, ideas, account]), id=request_id)
        stopped = await coordinator.settle([kind], name)
        if stopped and not isinstance(stopped[0], Paused):
            raise stopped[0]
        events = parse_events(await coordinator.read(Store.events, cursor, LATEST))
        return StepResult(
            status="paused" if stopped else "completed",
            reason=str(stopped[0]) if stopped else None,
            requests=(await ceiling.accounts([account]))[0].usage.requests - used,
            events=[event for event in events if event.classifier == name],
        )

    async def preview_optimizer_request(self, stage: Stage, classifier: str | None = None) -> Messages:
        """The messages that this stage would send an LLM now, before any diagnosis. Nothing is sent."""
        _require(stage, STAGES)
        name = self.definition.classifier(classifier).id
        return await self._coordinator.look(name, "round", partial(looks.preview, stage))

    async def submit_idea(
        self,
        *,
        classifier: str | None = None,
        name: str = "",
        rubric: str | None = None,
        criteria: Mapping[str, str] | None = None,
        example_ids: Sequence[str] | None = None,
        supporting_questions: Sequence[SupportingQuestion | Mapping[str, Any]] = (),
        remove_questions: Sequence[str] = (),
        current_datetime: bool | None = None,
        request_id: str | None = None,
    ) -> str:
        """Put your own idea to the gate, and return its id in `ideas`. It changes one part of the context.

        You may have seen any label so far, so only later ones are evidence for it.
        """
        owner = self._learner(classifier)
        if earlier := await self._result_of(request_id):
            return earlier
        change = {"rubric": rubric, "criteria": criteria, "current_datetime": current_datetime}
        given = change | {"questions": supporting_questions, "remove": remove_questions}
        idea = validate(Idea, {"change": given, "operator": "person", "name": name}, "idea")
        idea = Idea.model_validate(redacted(idea.model_dump(), self.connection.secrets))
        ids = None if example_ids is None else [str(item) for item in example_ids]
        idea = await self._coordinator.look(owner, "round", partial(looks.checked, idea, ids))
        await self._coordinator.apply(request_id or uuid4().hex, owner, ("request", ([], [idea], None)), idea.id)
        return idea.id

    async def set_optimizer_context(
        self, explanations: Sequence[str], *, evaluation_context_exposed: bool, classifier: str | None = None
    ) -> None:
        """Replace the guidance that the optimizer gets beside the training labels.

        Say whether it draws on development or holdout items. That mark is permanent.
        """
        guidance = validate(_Guidance, {"explanations": explanations}, "optimizer context").explanations
        name = self.definition.classifier(classifier).id
        await self._apply(name, "guide", redacted(guidance, self.connection.secrets), bool(evaluation_context_exposed))

    async def ideas(self, classifier: str | None = None) -> Ledger:
        """Every idea with its lineage, verdicts and results by item, and how each operator has done."""
        return await self._coordinator.read(read_ledger, self.definition.classifier(classifier).id)

    async def feature_bank(self, classifier: str | None = None) -> list[BankedQuestion]:
        """Every wording of every supporting question so far, deployed or not."""
        own = self.definition.classifier(classifier)
        return feature_bank(await self.ideas(own.id), own.context, (await self._active(own.id)).context)

    @asynccontextmanager
    async def cycle(self, item: Item | None = None, *, classifier: str | None = None) -> AsyncIterator[Cycle]:
        """Mark in the log where a unit of your own work starts and ends, such as one item's decision and review."""
        name = self.definition.classifier(classifier or self.definition.classifiers[0].id).id
        cycle, error = Cycle(self._coordinator, name), None

        async def mark(kind: Literal["cycle_started", "cycle_ended"]) -> None:
            where = {"classifier": name, "item_id": item and item.id, "version": (await self._active(name)).number}
            await self._apply(name, "note", CycleMarked(type=kind, cycle=cycle.id, error=error, **where))

        await mark("cycle_started")
        try:
            yield cycle
        except Exception as failure:
            error = type(failure).__name__
            raise
        finally:
            await mark("cycle_ended")

    def _learner(self, classifier: str | None) -> str:
        if not self.definition.learning.enabled:
            raise InvalidInput("learning is turned off; set enabled = true under [learning]")
        return self.definition.classifier(classifier).id

    async def _active(self, classifier: str) -> Any:
        return await self._coordinator.read(Store.version, classifier)

    async def _result_of(self, request_id: str | None) -> str | None:
        """None unless that command was carried out."""
        earlier = await self._coordinator.read(Store.command, request_id) if request_id else None
        return earlier[1] if earlier else None

    async def _apply(self, classifier: str, transition: Any, *arguments: object, id: str | None = None) -> None:
        """With an `id`, it is applied once however often it is sent."""
        await self._coordinator.apply(id or uuid4().hex, classifier, (transition, arguments))


def _require(stage: str, known: Sequence[str]) -> None:
    if stage not in known:
        raise InvalidInput(f"there is no stage {stage!r}; {suggest(str(stage), known)}")


async def _has_job_on(store: Store, account: str) -> bool:
    return any(Job.model_validate_json(body).account == account for *_, body in await store.jobs())


async def read_ledger(store: Store, classifier: str) -> Ledger:
    """Also works on `Store.inspect`, with no actor."""
    events = [e for e in parse_events(await store.events(0, LATEST, LEDGER_EVENTS)) if e.classifier == classifier]
    return build_ledger(events, {name: await store.blob(name) for e in events if (name := getattr(e, "blob", None))})


async def _restorable(store: Store, name: str, number: int) -> Version:
    """Without its head if that may have been fitted for other labels, questions or another model."""
    if not (version := await store.version(name, number)):
        raise InvalidInput(f"{name!r} has no version {number}")
    context, labels = version.context, (await store.definition()).classifier(name).labels
    if gone := {*context.criteria, *(example.label for example in context.examples)} - {*labels}:
        raise InvalidInput(f"version {number} uses labels that {name!r} no longer has: {', '.join(sorted(gone))}")
    changed = await store.events(0, 1, ["redefined", "model_changed"]) != b"[]"
    return version.model_copy(update={"head": None}) if changed else version
