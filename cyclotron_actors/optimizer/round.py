"""A round: the stages that are due propose side by side, one backfill screens all their ideas, and the best go live."""

from __future__ import annotations

from collections.abc import Sequence

from ..domain.ideas import BY_PERSON, Idea
from ..learning.evidence import Evidence
from ..learning.training import MIN_ROWS
from .briefing import Brief, dealt, gather_brief
from .gate import conclude, freeze, promote, sampled
from .portfolio import Trial, slots
from .proposals import MIN_NOVELTY, enter, novelty, unusable
from .refit import BACKFILL_ITEMS
from .screening import Screened, Window, stubborn
from .stages import propose
from .workbench import MAX_IDEAS, Workbench

_MAX_IDEAS_APART = 3
"""In one screen, where each needs its own requests."""
_PER_STAGE = {"rubric": 1, "examples": 2, "questions": 2}
"""A stage's ideas are much alike, and every trial raises the thresholds of later ones."""
_REVIVALS = 2
_EARLY_LABELS = 300
"""After this many labels even a first rubric faces the gate, since by then there is something to lose."""
_FEWEST_REASONS = 4
"""A first rubric that only quotes explanations waits for this many."""


async def run_round(bench: Workbench) -> None:
    brief = await gather_brief(bench.definition, bench.job, bench.services)
    ideas = await _candidates(bench, brief, await propose(bench, brief))
    bench.outcome.draft = bench.portfolio.draft
    if not ideas:
        return
    settings = bench.settings
    forward = settings.promotion == "evidence" and (bench.rides if settings.shadows is None else settings.shadows > 0)
    # The rest of the grant is for development labels, which are all the evidence that some trials get.
    requests = int(bench.requests_left * (0.75 if forward else 0.5))
    fair = sampled(brief.rows)
    window = Window(bench, (fair if len(fair) >= MIN_ROWS else brief.rows)[-BACKFILL_ITEMS:])
    screened = await window.screen(ideas, requests if requests >= MIN_ROWS else 0)
    bench.outcome.stubborn = stubborn(screened) if screened else None
    for one in (one for one in screened if not bench.portfolio.is_live(one.id)):
        found = {"screened_at": bench.job.count, "gain": one.gain, "fixed": tuple(r.label.seq for r in one.fixed[-12:])}
        kept = bench.outcome.kept.get(one.id) or bench.portfolio.kept[one.id]
        bench.outcome.kept[one.id] = kept.model_copy(update=found)
    if rubrics := [one for one in screened if one.idea.stage == "rubric" and one.idea.operator not in BY_PERSON]:
        bench.outcome.draft = rubrics[0].id if (rubrics[0].gain or 0) > 0 else None

    if first := await anext((one for one in screened if await _is_first_rubric(bench, one)), None):
        reason = f"It is the first rubric, and not measurably worse than none. {first.finding}."
        await promote(bench, first.id, reason, provisional=True, labels=len(first.results), gain=first.gain)
        screened.remove(first)
        if bench.outcome.promoted:
            for one in screened:
                bench.judge(one.id, "screened_out", f"A first rubric was adopted. {one.finding}.", gain=one.gain)
            return
    blank = bench.selection.blank_evidence([row.label.label for row in brief.rows])
    trials = await _open_trials(bench, window, screened, forward, blank)
    development = await bench.services.rows(["development"], BACKFILL_ITEMS)
    if contexts := [trial.change.apply(bench.incumbent) for trial in trials if trial.frozen and not trial.later_only]:
        await bench.ask(sampled(development), [bench.incumbent, *contexts])
    await conclude(bench, trials, development)


async def _candidates(bench: Workbench, brief: Brief, proposed: Sequence[Idea]) -> dict[str, Idea]:
    """What was queued, what is new, and a few earlier losers, now that there are more labels."""
    kept, outcome = bench.portfolio.kept, bench.outcome
    ideas = {one.id: brief.history[one.id] for one in kept.values() if one.waiting}
    rubrics = [bench.incumbent.rubric, *(idea.change.rubric or "" for idea in brief.history.values())]

    def may_return(idea_id: str, growth: float) -> bool:
        one = kept[idea_id]
        return one.verdict in ("screened_out", "retired") and bench.job.count >= one.screened_at * growth

    def revive(idea_id: str, reason: str) -> None:
        if idea_id not in ideas and not unusable(brief.history[idea_id].change, brief):
            ideas[idea_id] = brief.history[idea_id]
            bench.judge(idea_id, "revived", reason)

    for idea in dealt(proposed, lambda idea: idea.stage):
        if (idea_id := idea.id) in kept:
            if may_return(idea_id, 1.25 + kept[idea_id].trials):
                revive(idea_id, "It was proposed again.")
        elif idea_id not in ideas:
            outcome.kept[idea_id], event = enter(idea, bench.classifier.id, outcome.blobs)
            outcome.events.append(event)
            ideas[idea_id] = idea
            if idea.operator == "bold" and (new := novelty(idea.change.rubric or "", rubrics)) < MIN_NOVELTY:
                reason = (
                    f"A bold rubric must differ from every earlier one by {MIN_NOVELTY}, and it differs by {new:.2f}."
                )
                bench.judge(idea_id, "screened_out", reason)
                del ideas[idea_id]
            rubrics.append(idea.change.rubric or "")
    draft = kept.get(bench.portfolio.draft or "")
    if draft and bench.shares_requests and any(idea.stage == "rubric" for idea in ideas.values()):
        if bench.portfolio.is_live(draft.id):
            ideas[draft.id] = brief.history[draft.id]
        else:
            revive(draft.id, "It led the last screen, so new rubrics must beat it.")
    losers = [
        one
        for one in kept.values()
        if one.stage in bench.job.stages and one.screened_at and may_return(one.id, 2 << one.trials)
    ]
    for one in sorted(losers, key=lambda one: -(one.gain or 0.0))[: _REVIVALS * bench.shares_requests]:
        revive(one.id, f"The labels have grown from {one.screened_at} to {bench.job.count}.")

    most = MAX_IDEAS if bench.shares_requests else _MAX_IDEAS_APART
    usable: dict[str, Idea] = {}
    for idea_id, idea in sorted(ideas.items(), key=lambda pair: not _has_a_place(bench, pair[0], pair[1])):
        if fault := unusable(idea.change, brief):
            bench.judge(idea_id, "screened_out", f"It does not apply to this version: {fault}.")
        elif len(usable) < most:
            usable[idea_id] = idea
        elif not _has_a_place(bench, idea_id, idea):
            bench.judge(idea_id, "screened_out", f"One screen takes {most} ideas.")
    return usable


def _has_a_place(bench: Workbench, idea_id: str, idea: Idea) -> bool:
    """Whether it goes first, and is never dropped because a screen is full."""
    return idea.operator in BY_PERSON or idea_id == bench.portfolio.draft


async def _is_first_rubric(bench: Workbench, one: Screened) -> bool:
    incumbent, change = bench.incumbent, one.idea.change
    untouched = not incumbent.rubric and "rubric" not in bench.portfolio.active.ideas
    if not (untouched and change.rubric and bench.job.count <= _EARLY_LABELS and bench.portfolio.active.number == 1):
        return False
    # What a person wrote is only ever replaced on evidence.
    keeps_criteria = all(one.context.criteria.get(label) == said for label, said in incumbent.criteria.items())
    if not (keeps_criteria and one.results) or one.measurably_worse:
        return False
    if not change.mined.up_to:
        return not change.mined.items or len(change.mined.items) >= _FEWEST_REASONS or one.worthwhile
    # Counted words are nobody's stated preference, so they must show a gain, also beside the items' own text.
    frozen = await freeze(bench, one.context) if one.worthwhile else None
    return frozen is not None and frozen[1] > 0


async def _open_trials(
    bench: Workbench, window: Window, screened: Sequence[Screened], forward: bool, blank: Evidence
) -> list[Trial]:
    portfolio = bench.portfolio
    free = slots(bench.definition) - sum(trial.promising for trial in portfolio.trials)
    free = free if forward or bench.shares_requests else min(free, 1)
    budget = portfolio.budget.model_copy(update={"alpha": bench.settings.alpha})
    # With no window at all, as when many classifiers share the allowance, an LLM's ideas go live unscreened.
    measured = not bench.settings.uses_llm or any(one.gain is not None for one in screened)
    chosen: list[Screened] = []
    trials: list[Trial] = []
    for one in sorted(screened, key=lambda one: one.idea.operator != "person"):
        by_person, fault, frozen = one.idea.operator == "person", None, None
        if portfolio.is_live(one.id):  # The draft's trial goes on, and a rubric that is behind it gets none.
            chosen.append(one)
            continue
        if one.measurably_worse if by_person else measured and not one.worthwhile:
            fault = f"{one.finding}."
        elif by_person and len(trials) >= free:
            continue  # It stays queued until a slot is free.
        elif not by_person and any([await window.is_redundant(one, stronger) for stronger in chosen]):
            fault = f"It adds nothing to a stronger question. {one.finding}."
        elif len(trials) >= free or (
            not by_person and sum(other.idea.stage == one.idea.stage for other in chosen) >= _PER_STAGE[one.idea.stage]
        ):
            fault = f"Other ideas were ahead. {one.finding}."
        elif (frozen := await freeze(bench, one.context)) and frozen[1] <= 0 and not by_person:
            fault = f"The head already learns as much from the items' text. {one.finding}."
        if fault:
            bench.judge(one.id, "screened_out", fault, labels=len(one.results), gain=one.gain)
            continue
        threshold, budget = budget.spend()
        informed = one.idea.operator in BY_PERSON or portfolio.exposed
        chosen.append(one)
        trials.append(
            Trial(
                idea=one.id,
                change=one.idea.change,
                threshold=threshold,
                chosen_at=bench.job.labels,
                later_only=informed and bench.settings.promotion == "evidence",
                forward=forward,
                frozen=frozen[:1] if frozen else (),
                answered=frozen[0].answered if frozen else len(one.results),
                evidence=blank,
            )
        )
        bench.judge(one.id, "advanced", f"{one.finding}.", labels=len(one.results), gain=one.gain)
    bench.outcome.budget = budget
    return trials
