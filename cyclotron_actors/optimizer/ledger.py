"""Builds the ledger and the feature bank from a classifier's events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..domain.errors import InvalidInput
from ..domain.event_base import BaseEvent
from ..domain.ideas import Change, Idea
from ..domain.learning_events import GuidanceSet, IdeaJudged, IdeaProposed, IdeasMeasured
from ..domain.ledger import BankedQuestion, ItemResult, Ledger, LedgerEntry, Measurements, OperatorResults
from ..domain.questions import Context, fold

LEDGER_EVENTS = ("idea_proposed", "idea_judged", "ideas_measured", "optimizer_context")


def build_ledger(events: Sequence[BaseEvent], blobs: Mapping[str, bytes]) -> Ledger:
    """`blobs` holds all that the events name."""
    ideas: dict[str, Idea] = {}
    verdicts: defaultdict[str, list[IdeaJudged]] = defaultdict(list)
    results: defaultdict[str, dict[str, ItemResult]] = defaultdict(dict)
    for event in events:
        if isinstance(event, IdeaProposed):
            ideas[event.idea] = Idea.model_validate_json(blobs[event.blob])
            queued = IdeaJudged(idea=event.idea, verdict="queued", reason="It was proposed.")
            verdicts[event.idea].append(queued.model_copy(update=event.model_dump(include=set(BaseEvent.model_fields))))
        elif isinstance(event, IdeaJudged):
            verdicts[event.idea].append(event)
        elif isinstance(event, IdeasMeasured):
            measured = Measurements.model_validate_json(blobs[event.blob])
            labels = measured.labels
            for idea_id, rows in measured.ideas.items():
                for index, incumbent, idea, gain in rows:
                    item, label = measured.items[index]
                    named = {"label": labels[label], "incumbent": labels[incumbent], "idea": labels[idea]}
                    results[idea_id][item] = ItemResult(item_id=item, phase=event.phase, gain=gain, **named)
    entries = [
        LedgerEntry(
            id=key,
            idea=idea,
            verdict=verdicts[key][-1].verdict,
            reason=verdicts[key][-1].reason,
            verdicts=verdicts[key],
            results=list(results[key].values()),
        )
        for key, idea in ideas.items()
    ]
    missed: defaultdict[str, list[bool]] = defaultdict(list)
    reached = defaultdict(list)
    for entry in entries:
        reached[entry.idea.operator].append({judged.verdict for judged in entry.verdicts})
        for result in entry.results:
            missed[result.item_id].append(result.label not in (result.idea, result.incumbent))
    return Ledger(
        ideas=entries,
        operators={
            operator: OperatorResults(
                proposed=len(all_verdicts),
                advanced=sum(bool(own & {"advanced", "promoted"}) for own in all_verdicts),
                promoted=sum("promoted" in own for own in all_verdicts),
            )
            for operator, all_verdicts in reached.items()
        },
        stubborn=[item for item, misses in missed.items() if len(misses) > 1 and all(misses)],
        evaluation_context_exposed=any(isinstance(event, GuidanceSet) and event.exposed for event in events),
    )


def feature_bank(ledger: Ledger, configured: Context, serving: Context) -> list[BankedQuestion]:
    """The config's supporting questions, and every one that was ever proposed on its own."""
    bank = {}
    for question in configured.supporting_questions:
        key = Idea(change=Change(questions=(question,)), operator="add").id
        bank[key] = BankedQuestion(
            id=key, question=question, deployed=question in serving.supporting_questions, verdict=None
        )
    for entry in ledger.ideas:
        if len(questions := entry.idea.change.questions) == 1 and entry.idea.operator != "ablation":
            screens = [judged for judged in entry.verdicts if judged.verdict in ("advanced", "screened_out")]
            bank[entry.id] = BankedQuestion(
                id=entry.id,
                question=questions[0],
                deployed=questions[0] in serving.supporting_questions,
                verdict=entry.verdict,
                parents=entry.idea.parents,
                gains=[judged.gain for judged in screens if judged.gain is not None],
            )
    return list(bank.values())


def group_ideas(bank: Sequence[BankedQuestion], groups: Sequence[Sequence[str]]) -> list[Idea]:
    """Each group of banked questions as one idea, and again without each of its members."""
    questions = {banked.id: banked.question for banked in bank}
    ideas = {}
    for group in groups:
        if strangers := [key for key in group if key not in questions]:
            raise InvalidInput(f"the feature bank has no question {strangers[0]!r}; give ids from feature_bank()")
        if len({fold(questions[key].name) for key in group}) < max(len(group), 2):
            raise InvalidInput("a feature group needs two or more questions with different names")
        whole = Idea(change=Change(questions=[questions[key] for key in group]), operator="group", parents=group)
        ideas[whole.id] = whole
        for left_out in group:
            rest = [questions[key] for key in group if key != left_out]
            change = Change(questions=rest, remove=(questions[left_out].name,))
            ablation = Idea(change=change, operator="ablation", parents=(whole.id,))
            ideas.setdefault(ablation.id, ablation)
    return list(ideas.values())
