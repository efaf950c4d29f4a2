"""One classifier's learning as a pure state machine: labels and results go in, jobs and events come out.

Nothing here may depend on how labels are batched, or a replay would not repeat.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson
from pydantic import BaseModel, Field

from ..domain.definition import CyclotronDefinition
from ..domain.ideas import STAGES, Idea, Stage, Verdict
from ..domain.labels import Label, Row
from ..domain.learning_events import (
    GuidanceSet,
    IdeaJudged,
    JobKind,
    JobStarted,
    LearningEvent,
    Refitted,
    TriggerCheck,
    TriggersChecked,
    VersionChanged,
)
from ..domain.questions import Context
from ..domain.record import hash_bytes
from ..domain.versions import Version
from ..learning.head import summary_of
from ..learning.training import next_refit
from ..learning.triggers import Check, Triggers, allowance
from .job import Job, Outcome
from .portfolio import Portfolio, slots
from .proposals import enter
from .refit import BACKFILL_ITEMS, SMALLEST_BACKFILL

_DIAGNOSIS_REQUESTS = 20
_REMEMBERED_CORRECTIONS = 256


class Moment(NamedTuple):
    """Where the cyclotron stands when something happens."""

    position: int
    labels: int
    """The `seq` of the newest label."""
    now: float


class Schedule(BaseModel):
    """The counters behind the triggers. Saved with every batch of labels, so it stays small."""

    labels: int = 0
    refit_at: int = Field(default_factory=lambda: next_refit(0))
    surged_at: int | None = None
    running: list[JobKind] = Field(default_factory=list)
    triggers: Triggers = Field(default_factory=Triggers)
    waiting_for: dict[Stage, str] = Field(default_factory=dict)
    """The cause that was last logged for each stage."""
    forced: dict[Stage, str] = Field(default_factory=dict)
    """Stages that are due whatever their triggers say, and why."""
    asked: list[Stage] | None = None
    """The stages of a round that a person is waiting for."""
    account: str | None = None
    evidence_at: int = 0
    requests: int = 0
    """Of the allowance: used, or granted to a running job."""


@dataclass(slots=True)
class Step:
    """What the coordinator must commit, in one transaction, for a transition to have happened."""

    schedule: str = ""
    portfolio: Portfolio | None = None
    """Only if it changed."""
    events: list[LearningEvent] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    heads: dict[str, bytes] = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)


class Learner:
    """Each public method but `take_step` is a transition, and takes the `Moment` first."""

    def __init__(self, definition: CyclotronDefinition, classifier: str, portfolio: Portfolio, schedule: str) -> None:
        self.definition, self.settings = definition, definition.optimizer
        self.classifier = definition.classifier(classifier)
        self.portfolio = portfolio
        self.schedule = Schedule.model_validate_json(schedule) if schedule else Schedule()
        self._stages = () if self.settings.transport == "none" else self.settings.stages
        self._step = Step()

    def take_step(self) -> Step:
        step, self._step = self._step, Step()
        step.schedule = self.schedule.model_dump_json()
        return step

    def observe(self, moment: Moment, labels: Sequence[tuple[int, Label]]) -> None:
        """New training and development labels, each with the position at which it arrived."""
        for position, label in labels:
            self.schedule.labels += 1
            if self.schedule.triggers.observe(label):
                count = self.schedule.surged_at = self.schedule.labels
                self.schedule.refit_at = min(self.schedule.refit_at, next_refit(count, count))
                self.schedule.forced |= dict.fromkeys(self._stages, "errors have surged")
            self._start_due(Moment(position, label.seq, moment.now))

    def adopt(self, moment: Moment, job: Job, outcome: Outcome) -> None:
        """A job's result takes effect, unless what it was based on is gone."""
        self.schedule.running.remove(job.kind)
        self.schedule.requests += 0 if job.manual else outcome.requests - job.requests
        self._step.blobs |= outcome.blobs
        self._step.events += outcome.events
        before = job.portfolio
        current = (before.corrections, before.active.number) == (
            self.portfolio.corrections,
            self.portfolio.active.number,
        )
        if job.kind == "refit" and not current:
            self._start(
                moment, "refit", "the labels or the version changed during the last refit", backfill=job.backfill
            )
        elif job.kind == "refit" and (outcome.head or self.portfolio.active.head):
            self._adopt_head(outcome)
        elif job.kind != "refit" and current:
            self._adopt_findings(moment, job, outcome)
        elif job.kind == "round":
            self._queue_again(job, outcome)
        self._start_due(moment)

    def retract(self, moment: Moment, rows: Sequence[Row]) -> None:
        """Labels were corrected or undone. They leave the examples now, and the head with the refit started here."""
        gone = {row.item_id: row.label.seq for row in rows}
        earlier = self.portfolio.corrected
        corrected = {item: seq for item, seq in earlier.items() if item not in gone}
        corrected |= {item: earlier.get(item, seq) for item, seq in gone.items()}
        trials = tuple(trial.unscored() for trial in self.portfolio.trials)
        self._update(corrected=dict(list(corrected.items())[-_REMEMBERED_CORRECTIONS:]), trials=trials)
        self.schedule.evidence_at = 0
        for idea in self.portfolio.kept.values():
            if idea.verdict not in ("promoted", "withdrawn") and gone.keys() & idea.examples:
                self._judge(idea.id, "withdrawn", "One of its examples was corrected.")

        active = self.portfolio.active
        if stale := [stage for stage, cites in active.cites.items() if gone.keys() & cites]:
            active = active.model_copy(update={"stale_since": active.stale_since or moment.now})
            self._update(active=active)
        kept = tuple(example for example in active.context.examples if example.item_id not in gone)
        if kept != active.context.examples:
            context = active.context.model_copy(update={"examples": kept})
            version = active.model_copy(update={"context": context, "stand_in": active.stand_in or active.context})
            self._change_version(version, "dropped", "an example was dropped because its label changed")
        # The round waits for the next label or result, by when the corrected label has arrived too.
        self.schedule.forced |= dict.fromkeys(stale, "a label that it was written from was corrected")
        self._invalidate(moment, "a label was corrected or undone")

    def restore(self, moment: Moment, version: Version) -> None:
        """An earlier version serves again, under a new number."""
        self._update(draft=None)
        self._change_version(version, "restored", f"version {version.number} was restored")
        self._invalidate(moment, "an earlier version was restored")

    def forget_answers(self, moment: Moment, reason: str) -> None:
        """The answers behind every head no longer describe the model, so the raw answer serves until a refit."""
        self._update(active=self.portfolio.active.model_copy(update={"head": None, "stand_in": None}))
        self._end_trials("The model's answers have changed, so its evidence starts again.")
        self._invalidate(moment, reason, backfill=True)

    def redefine(self, moment: Moment, context: Context) -> None:
        """The definition or the model has changed. The coordinator has ended this classifier's jobs."""
        self.schedule.running.clear()
        self._update(draft=None)
        self._change_version(Version(context=context), "redefined", "the definition or the model changed")
        self._invalidate(moment, "the definition or the model changed", backfill=True)

    def request(self, moment: Moment, stages: Sequence[Stage], ideas: Sequence[Idea], account: str | None) -> None:
        """A person asks for a round with these stages and ideas. It starts now, or when the running one ends."""
        for idea in ideas:
            if not self.portfolio.is_live(idea.id):
                kept, event = enter(idea, self.classifier.id, self._step.blobs)
                self._step.events.append(event)
                self._update(kept=self.portfolio.keeping([kept]))
        self.schedule.asked = [stage for stage in STAGES if stage in (*stages, *(self.schedule.asked or ()))]
        self.schedule.account = account or self.schedule.account
        self._start_due(moment)

    def refit(self, moment: Moment) -> None:
        """A person asks for a refit."""
        self.schedule.refit_at = 0
        self._start_due(moment)

    def guide(self, moment: Moment, guidance: Sequence[str], exposed: bool) -> None:
        """Replace what the optimizer is told beside the training labels."""
        data = orjson.dumps(list(guidance))
        self._step.blobs[name := hash_bytes(data)] = data
        self._update(guidance=name, exposed=self.portfolio.exposed or exposed)
        self._step.events.append(GuidanceSet(classifier=self.classifier.id, blob=name, exposed=self.portfolio.exposed))
        self.schedule.triggers.wake()

    def note(self, moment: Moment, *events: LearningEvent) -> None:
        """Log an application's own marks."""
        self._step.events.extend(events)

    def _invalidate(self, moment: Moment, reason: str, backfill: bool = False) -> None:
        self._update(corrections=self.portfolio.corrections + 1)
        if "refit" not in self.schedule.running and self.schedule.labels:
            self._start(moment, "refit", reason, backfill=backfill)

    def _start_due(self, moment: Moment) -> None:
        schedule = self.schedule
        if schedule.labels >= schedule.refit_at and "refit" not in schedule.running:
            schedule.refit_at = next_refit(schedule.labels, schedule.surged_at)
            self._start(moment, "refit", f"{schedule.labels} labels have arrived")
        if "round" not in schedule.running:
            self._start_round(moment)
        if self.portfolio.trials and schedule.labels >= schedule.evidence_at and "evidence" not in schedule.running:
            schedule.evidence_at = schedule.labels + min(max(schedule.labels // 64, 6), 64)
            requests = min(self._credit(moment)[0], BACKFILL_ITEMS)
            self._start(moment, "evidence", f"{len(self.portfolio.trials)} ideas are live", requests=requests)

    def _credit(self, moment: Moment) -> tuple[int, int]:
        """What is left of this classifier's share of the allowance, and all that it has earned."""
        earned = int(allowance(self.settings, moment.position) / len(self.definition.classifiers))
        return max(earned - self.schedule.requests, 0), earned

    def _start_round(self, moment: Moment) -> None:
        schedule, portfolio = self.schedule, self.portfolio
        most = BACKFILL_ITEMS + _DIAGNOSIS_REQUESTS * self.settings.diagnosis
        if schedule.asked is not None:
            terms = {"stages": schedule.asked, "requests": 2 * most, "manual": True, "account": schedule.account}
            schedule.asked = schedule.account = None
            self._start(moment, "round", "a person asked", **terms)
            return
        checks = self._checks(patience=1)
        due = any(check.due for check in checks.values())
        if due or any(idea.waiting for idea in portfolio.kept.values()):
            credit, earned = self._credit(moment)
            full = sum(trial.promising for trial in portfolio.trials) >= slots(self.definition)
            held = None
            if full:
                held = Check(False, "slots", "every slot holds a promising idea")
            elif any(trial.close_to_winning for trial in portfolio.trials):
                held = Check(False, "winning", "an idea is close to promotion, which would void a round")
            elif credit < min(schedule.labels, SMALLEST_BACKFILL, earned // 2):
                held = Check(False, "allowance", f"only {credit} requests of the allowance are left")
            if not held:
                checks = self._checks(patience=0.5)
                stages = tuple(stage for stage, check in checks.items() if check.due)
                self._log_checks(moment, checks)
                reason = "; ".join(f"{stage}: {checks[stage].reason}" for stage in stages) or "ideas are queued"
                self._start(moment, "round", reason, stages=stages, requests=min(credit, most))
                return
            # Queued ideas have mostly been answered already, so they need not wait for the allowance.
            if not full and any(idea.waiting for idea in portfolio.kept.values()):
                self._start(moment, "round", "ideas are queued", requests=min(credit, most))
                return
            checks = {stage: held if check.due else check for stage, check in checks.items()}
        if any(schedule.waiting_for.get(stage) != check.cause for stage, check in checks.items()):
            self._log_checks(moment, checks)

    def _checks(self, patience: float) -> dict[Stage, Check]:
        forced, triggers = self.schedule.forced, self.schedule.triggers
        return {
            stage: Check(True, "forced", forced[stage])
            if stage in forced
            else triggers.check(self.settings, stage, patience)
            for stage in self._stages
        }

    def _log_checks(self, moment: Moment, checks: dict[Stage, Check]) -> None:
        self.schedule.waiting_for = {stage: check.cause for stage, check in checks.items()}
        logged = tuple(TriggerCheck(stage=stage, due=check.due, reason=check.reason) for stage, check in checks.items())
        if logged:
            self._step.events.append(
                TriggersChecked(classifier=self.classifier.id, position=moment.position, checks=logged)
            )

    def _start(self, moment: Moment, kind: JobKind, reason: str, **terms: Any) -> None:
        common = {"classifier": self.classifier.id, "position": moment.position, "kind": kind, "reason": reason}
        job = Job(**common, labels=moment.labels, count=self.schedule.labels, portfolio=self.portfolio, **terms)
        self.schedule.running.append(kind)
        self.schedule.requests += 0 if job.manual else job.requests
        for stage in job.stages:
            self.schedule.triggers.ran(stage)
            self.schedule.forced.pop(stage, None)
        self._step.events.append(JobStarted(**common, stages=job.stages))
        self._step.jobs.append(job)

    def _adopt_head(self, outcome: Outcome) -> None:
        active, name = self.portfolio.active, self._keep_head(outcome.head)
        self._update(active=active.model_copy(update={"head": name, "refits": active.refits + 1}))
        self._step.events.append(
            Refitted(
                classifier=self.classifier.id,
                version=active.number,
                labels=outcome.labels,
                head=summary_of(outcome.head) if outcome.head else None,
                summary=f"the head was fitted on {outcome.labels} labels" if name else "too few labels for a head",
            )
        )

    def _keep_head(self, head: bytes | None) -> str | None:
        if head:
            self._step.heads[hash_bytes(head)] = head
        return hash_bytes(head) if head else None

    def _adopt_findings(self, moment: Moment, job: Job, outcome: Outcome) -> None:
        portfolio, active = self.portfolio, self.portfolio.active
        trials = {trial.idea: trial for trial in portfolio.trials}
        verdicts = outcome.verdicts
        if job.kind == "evidence":
            # A round may have given a trial's slot away meanwhile. An idea that has won is promoted all the same.
            verdicts = [judged for judged in verdicts if judged.idea in trials or judged.verdict == "promoted"]
            trials |= {trial.idea: trial for trial in outcome.trials if trial.idea in trials}
        else:
            trials |= {t.idea: t.model_copy(update={"rides_from": moment.position}) for t in outcome.trials}
            stubborn = portfolio.stubborn if outcome.stubborn is None else outcome.stubborn
            self._update(budget=outcome.budget or portfolio.budget, stubborn=stubborn, draft=outcome.draft)
            advanced = {stage for trial in outcome.trials for stage in trial.change.stages}
            # `builtin` mines words, which a head with text features learns by itself.
            unlikely = not self.settings.uses_llm and self.definition.learning.text_features
            for stage in job.stages:
                self.schedule.triggers.brought(stage, stage in advanced, unlikely)
            if active.stale_since is not None and job.stages and not self.schedule.forced:
                self._update(active=active.model_copy(update={"stale_since": None}))
        self._step.heads |= outcome.frozen
        self._update(trials=tuple(trials.values()), kept=portfolio.keeping(outcome.kept.values()))
        for judged in verdicts:
            self._apply(judged)

        if outcome.promoted:
            self._promote(outcome.promoted, outcome, next(one for one in verdicts if one.verdict == "promoted"))
        opened = {trial.idea for trial in outcome.trials}
        ranked = sorted(self.portfolio.trials, key=lambda t: (t.idea in opened, t.promising, t.evidence.log_e_value))
        for trial in ranked[: -slots(self.definition)]:
            self._judge(trial.idea, "retired", f"After {trial.evidence.count} labels it gave its slot to a new idea.")

    def _promote(self, version: Version, outcome: Outcome, won: IdeaJudged) -> None:
        portfolio, winner = self.portfolio, self.portfolio.kept[won.idea]
        if winner.stage == "rubric":
            # Screening these again would cost a backfill, and only the draft can be ahead of the winner.
            for rival in (portfolio.kept[trial.idea] for trial in portfolio.trials):
                if rival.stage == "rubric" and rival.operator != "person" and rival.id != portfolio.draft:
                    self._judge(rival.id, "retired", "Another rubric was promoted.")
            if winner.id == portfolio.draft or winner.operator == "person":
                self._update(draft=None)
        serving = {"head": self._keep_head(outcome.head), "stale_since": portfolio.active.stale_since}
        summary = f"a new {winner.stage} idea serves. {won.reason}"
        details = {"labels": won.labels, "idea": won.idea, "provisional": outcome.provisional}
        self._change_version(version.model_copy(update=serving), "promoted", summary, **details)
        self.schedule.triggers.wake()
        if not outcome.provisional:
            self._update(budget=portfolio.budget.rewarded())

    def _queue_again(self, job: Job, outcome: Outcome) -> None:
        """The round's ideas are still worth a look, but its measurements are of a version or labels that are gone."""
        self._update(
            kept=self.portfolio.keeping(idea for idea in outcome.kept.values() if idea.id not in self.portfolio.kept)
        )
        if job.manual and self.schedule.asked is None:
            self.schedule.asked, self.schedule.account = [], job.account
        for idea in outcome.kept.values():
            if self.portfolio.corrected.keys() & idea.examples:
                self._judge(idea.id, "withdrawn", "One of its examples was corrected.")
            else:
                self._judge(idea.id, "queued", "The version or the labels changed while it was being screened.")

    def _judge(self, idea: str, verdict: Verdict, reason: str) -> None:
        self._apply(IdeaJudged(classifier=self.classifier.id, idea=idea, verdict=verdict, reason=reason))

    def _apply(self, judged: IdeaJudged) -> None:
        self._step.events.append(judged)
        advanced = judged.verdict == "advanced"
        if kept := self.portfolio.kept.get(judged.idea):
            kept = kept.model_copy(update={"verdict": judged.verdict, "trials": kept.trials + advanced})
            self._update(kept=self.portfolio.kept | {kept.id: kept})
        if not advanced and judged.verdict != "revived":
            self._update(trials=tuple(trial for trial in self.portfolio.trials if trial.idea != judged.idea))

    def _end_trials(self, reason: str) -> None:
        for trial in self.portfolio.trials:
            self._judge(trial.idea, "queued", reason)

    def _change_version(self, version: Version, change: Any, summary: str, **details: Any) -> None:
        active = self.portfolio.active
        promotions = max(version.promotions, active.promotions)
        self._update(
            active=version.model_copy(update={"number": active.number + 1, "refits": 0, "promotions": promotions})
        )
        context = version.context.model_dump_json().encode()
        self._step.blobs[hash_bytes(context)] = context
        self._step.events.append(
            VersionChanged(
                type=change,
                classifier=self.classifier.id,
                from_version=active.number,
                version=active.number + 1,
                context=hash_bytes(context),
                summary=summary,
                **details,
            )
        )
        self._end_trials("The incumbent has changed, so its evidence starts again.")

    def _update(self, **changes: object) -> None:
        self.portfolio = self._step.portfolio = self.portfolio.model_copy(update=changes)
