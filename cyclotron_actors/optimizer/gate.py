"""The one gate: trials gather evidence on labels that played no part in their ideas, and `promote` ends them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from ..domain.ideas import SiblingEffect
from ..domain.labels import Row
from ..domain.questions import Context
from ..domain.record import hash_bytes
from ..learning.selection import Comparison, Scored, Selection
from ..learning.training import MAX_ROWS
from .portfolio import FrozenHeads, Trial
from .refit import SMALLEST_BACKFILL, fit, serving_rows
from .scoring import held_out_loss, score
from .workbench import FROZEN_ROWS, Workbench

_FIRST_FREEZE, _LAST_FREEZE, _GROWTH = 16, 400, 2.5
"""Heads are first frozen on this many answered training labels, and again as those multiply."""
_FEWEST_TO_RETIRE = 30
_LONGEST_TRIAL = 3_000
_BEST_FLOOR = 20
_SIBLING_ITEMS = 60


def sampled(rows: Sequence[Row]) -> list[Row]:
    """Without the labels that reviewers chose to give.

    Those are mostly the incumbent's mistakes. A head fitted on them distrusts the incumbent, and any idea beats it.
    """
    return [row for row in rows if row.label.propensity]


async def gather_evidence(bench: Workbench) -> None:
    """The evidence job: bring every trial up to date with the new labels."""
    trials = bench.portfolio.trials
    rows = await bench.services.rows(["training", "development"], MAX_ROWS, after=min(t.scored for t in trials))
    new = [row for row in sampled(rows) if row.label.seq > min(trial.chosen_at for trial in trials)]
    # Questions ride only at full review, which a single propensity below 1 rules out.
    full_review = all(row.label.propensity == 1 for row in new)
    wanted = [row for row in new if row.label.partition == "development" or any(trial.forward for trial in trials)]
    limit = bench.requests_left
    for start in sorted({trial.rides_from for trial in trials}, reverse=True):
        live = [trial for trial in trials if trial.rides_from <= start]
        riding = full_review and bench.rides and all(trial.forward for trial in live)
        contexts = [bench.incumbent, *(trial.change.apply(bench.incumbent) for trial in live)]
        await bench.ask(wanted, contexts, limit, lambda row, s=start, r=riding: r and row.label.position >= s)  # type: ignore[misc]
        limit = 0  # What the grant did not cover for all trials may still have ridden for the older ones.
    await conclude(bench, trials, rows)


async def conclude(bench: Workbench, trials: Sequence[Trial], rows: Sequence[Row]) -> None:
    """Score the trials on those of `rows` that are answered, then promote the best that has won, or retire some."""
    results: dict[str, list[tuple[Row, Scored]]] = {trial.idea: [] for trial in trials}
    trials = [await _weigh(bench, trial, rows, results[trial.idea]) for trial in trials]
    bench.record("evidence", results)
    best = bench.settings.promotion == "best"

    def merit(trial: Trial) -> float:
        return bench.selection.scores(trial.comparison, bench.selection.primary)[1] if best else trial.evidence.gain

    for trial in sorted(trials, key=merit, reverse=True):
        won, reason = _verdict(bench, trial)
        evidence = trial.evidence
        figures = {"labels": evidence.count, "gain": round(evidence.gain, 4), "e_value": round(evidence.e_value, 2)}
        if won and not bench.outcome.promoted:
            await promote(bench, trial.idea, reason, False, **figures)
        elif won is False:
            bench.judge(trial.idea, "retired", reason, **figures)
        else:
            bench.outcome.trials.append(await _refreeze(bench, trial))


def _verdict(bench: Workbench, trial: Trial) -> tuple[bool | None, str]:
    """Whether the trial is won or lost, or None while it goes on."""
    evidence, selection, best = trial.evidence, bench.selection, bench.settings.promotion == "best"
    floor = selection.policy.min_evaluation_per_class
    shortfall = selection.shortfall(trial.comparison, _BEST_FLOOR * best if floor is None else floor)
    better, how = selection.judge(trial.comparison)
    if best and evidence.count and not shortfall:
        return better, f"On {evidence.count} development labels, {how}."
    proven = evidence.proven and evidence.gain > 0 and not best
    if proven and better and not shortfall:
        return True, f"It beat the incumbent on {evidence.count} labels that played no part in choosing it: {how}."
    if not best and evidence.count >= _FEWEST_TO_RETIRE and evidence.hopeless:
        return False, f"After {evidence.count} labels a worthwhile gain looks ruled out."
    if trial.seen >= _LONGEST_TRIAL:
        lack = shortfall or (how if proven else "the evidence fell short")
        return False, f"After {trial.seen} labels, {lack}."
    return None, ""


async def _weigh(bench: Workbench, trial: Trial, rows: Sequence[Row], results: list[tuple[Row, Scored]]) -> Trial:
    def arrival(row: Row) -> int:
        return min(row.label.seq, bench.portfolio.corrected.get(row.item_id, row.label.seq))

    def heads_for(index: int) -> FrozenHeads | None:
        """The newest heads that were frozen before the label, if it is evidence at all."""
        row, label = rows[index], rows[index].label
        earlier = [pair for pair in trial.frozen if pair.after < arrival(row)]
        if trial.later_only and arrival(row) <= trial.chosen_at:
            return None
        if label.partition == "development":
            return next(iter(earlier[-1:] or trial.frozen), None)
        return earlier[-1] if earlier and trial.forward else None

    rows = sorted((row for row in sampled(rows) if row.label.seq > trial.scored), key=arrival)
    context = trial.change.apply(bench.incumbent)
    incumbent, idea = await bench.services.answers(rows, [bench.incumbent, context], ask=False)
    matched = bench.matched(rows, context, incumbent, idea)
    evidence, comparison = trial.evidence, trial.comparison
    for pair, group in groupby([index for index in matched if heads_for(index)], heads_for):
        assert pair
        indices = list(group)
        part = [rows[index] for index in indices]
        old, new = [
            await bench.predict(await _head(bench, name), part, [answers[index] for index in indices])
            for name, answers in ((pair.incumbent, incumbent), (pair.idea, idea))
        ]
        truth, chances = [row.label.label for row in part], [row.label.propensity or 0.0 for row in part]
        evidence = evidence.extended(old.probabilities, new.probabilities, truth, chances, trial.threshold)
        comparison = comparison.extended(scored := score(part, old, new))
        results += zip(part, scored, strict=True)
    later = {index for index, row in enumerate(rows) if arrival(row) > trial.chosen_at}
    answered = sum(index in later and rows[index].label.partition == "training" for index in matched)
    counts = {"scored": bench.job.labels, "seen": trial.seen + len(later), "answered": trial.answered + answered}
    return trial.model_copy(update=counts | {"evidence": evidence, "comparison": comparison})


async def _head(bench: Workbench, name: str) -> bytes:
    return bench.outcome.frozen.get(name) or await bench.services.head(name)


async def freeze(bench: Workbench, context: Context) -> tuple[FrozenHeads, float] | None:
    """Both sides' heads, fitted as a serving head is but on training labels alone, and the idea's gain out of fold."""
    rows = sampled(await bench.services.rows(["training"], FROZEN_ROWS))
    answers = await bench.services.answers(rows, [bench.incumbent, context], ask=False)
    matched = bench.matched(rows, context, *answers)
    if len(matched) < _FIRST_FREEZE:
        return None
    old = await bench.fit(bench.incumbent, rows, answers[0], matched, text=True)
    new = await bench.fit(context, rows, answers[1], matched, text=True)
    if not (old and new):
        return None
    bench.outcome.frozen |= {hash_bytes(old): old, hash_bytes(new): new}
    pair = FrozenHeads(after=bench.job.labels, answered=len(matched), incumbent=hash_bytes(old), idea=hash_bytes(new))
    return pair, held_out_loss(old) - held_out_loss(new)


async def _refreeze(bench: Workbench, trial: Trial) -> Trial:
    """Heads from a few labels would soon say little about the heads that would serve. The evidence carries on."""
    fitted = trial.frozen[-1].answered if trial.frozen else 0
    if fitted >= _LAST_FREEZE or trial.answered < max(_FIRST_FREEZE, _GROWTH * fitted):
        return trial
    if not (found := await freeze(bench, trial.change.apply(bench.incumbent))):
        return trial
    pair = found[0].model_copy(update={"answered": max(found[0].answered, trial.answered)})
    # The first heads can also score the development labels that came before them.
    return (trial if trial.frozen else trial.unscored()).model_copy(update={"frozen": (*trial.frozen, pair)})


async def promote(bench: Workbench, idea_id: str, reason: str, provisional: bool, **figures: object) -> None:
    """Make the idea the next version, with a head to serve, unless the sibling policy refuses."""
    idea, active = await bench.idea(idea_id), bench.portfolio.active
    context = idea.change.apply(bench.incumbent)
    siblings = await _sibling_effects(bench, context)
    harmed = [effect.classifier for effect in siblings if effect.status == "regressed"]
    if harmed and bench.definition.sibling_policy.action == "refuse":
        bench.judge(idea_id, "retired", f"It made {', '.join(harmed)} worse.", siblings=siblings, **figures)
        return
    rows = await serving_rows(bench.definition, bench.services)
    (answers,) = await bench.services.answers(rows, [context], ask=False)
    # Its screen and trial have mostly bought enough answers for a head, and the next round needs the requests.
    if (lacking := SMALLEST_BACKFILL - sum(map(bool, answers))) > 0:
        (answers,) = await bench.ask(rows, [context], lacking)
    outcome = bench.outcome
    outcome.head = await fit(bench.definition, bench.classifier, context, rows, answers, bench.services)
    outcome.labels, outcome.provisional = len(rows), provisional
    outcome.promoted = active.model_copy(
        update={
            "context": context,
            "stand_in": None,
            "provisional": provisional or (active.provisional and idea.stage != "rubric"),
            "promotions": active.promotions + (not provisional),
            "ideas": active.ideas | {idea.stage: idea_id},
            "cites": active.cites | {idea.stage: (*active.cites.get(idea.stage, ()), *idea.cites)[-64:]},
        }
    )
    bench.judge(idea_id, "promoted", reason, siblings=siblings, **figures)


async def _sibling_effects(bench: Workbench, context: Context) -> tuple[SiblingEffect, ...]:
    """Only where a model's questions affect each other can one classifier's change alter another's answers."""
    if bench.services.independent_questions:
        return ()
    return tuple([await _sibling_effect(bench, context, name) for name in bench.job.siblings])


async def _sibling_effect(bench: Workbench, context: Context, name: str) -> SiblingEffect:
    services, sibling = bench.services, bench.definition.classifier(name)
    rows = sampled(await services.rows(["development"], _SIBLING_ITEMS, classifier=name))
    before, after = await bench.insist(rows, [bench.incumbent, context], name)
    both = [index for index in range(len(rows)) if before[index] and after[index]]
    rows = [rows[index] for index in both]
    # The sibling's serving head may have been fitted on these very labels, so one is frozen for it too.
    training = await services.rows(["training"], FROZEN_ROWS, classifier=name)
    (known,) = await services.answers(training, [bench.incumbent], ask=False, sibling=name)
    head = await fit(bench.definition, sibling, bench.job.siblings[name].context, training, known, services)
    sides = [await bench.predict(head, rows, [side[i] for i in both], len(sibling.labels)) for side in (before, after)]
    selection, comparison = Selection(sibling), Comparison().extended(score(rows, *sides))
    effect = SiblingEffect(classifier=name, status="insufficient_evidence", metric=selection.primary, labels=len(rows))
    if selection.shortfall(comparison, 1):
        return effect
    was, now = selection.scores(comparison, selection.primary)
    status = "regressed" if now < was - bench.definition.sibling_policy.max_regression - 1e-9 else "no_regression"
    return effect.model_copy(update={"status": status, "before": abs(was), "after": abs(now)})
