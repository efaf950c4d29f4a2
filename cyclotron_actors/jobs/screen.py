"""`screen`: many ideas on labelled data at once, by successive halving, and which of them is shown to be better."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Unpack

import orjson

from ..actors.fitter import Fitter
from ..client.workspace import Workspace, WorkspaceOptions
from ..domain.budget import Usage
from ..domain.definition import CyclotronDefinition
from ..domain.errors import Paused
from ..domain.questions import Context
from ..domain.record import Record
from ..learning.halving import Standing
from ..providers.factory import build_provider
from ..providers.user import BatchedDecisionModel, UserModel
from .compare import write_whole
from .estimate import Estimate, estimate_plans
from .rows import Data, Rows
from .run import OnProgress, RunState, state_after
from .screen_contest import INCUMBENT, Contest
from .screen_ideas import Ideas, Submission, line_up, read_submissions
from .survey import Lineup, Survey, work_of

REPORT_FILE, LEDGER_FILE = "screen.json", "ideas.json"


class RankedIdea(Standing):
    """`gain` is the fall in Brier score from the config's context to the idea's."""

    id: str
    """Its id in any ledger."""
    classifier: str
    fixed: tuple[str, ...]
    """The ids of the items that only the idea got right. It `broke` those that only the incumbent did."""
    broke: tuple[str, ...]


class ScreenReport(Record):
    requests: int
    """New attempts in this invocation, as is `usage`."""
    winner: str | None
    """The name of the first of `winners`."""
    ideas: tuple[RankedIdea, ...]
    """Best first, for each classifier in turn."""
    winners: tuple[Submission, ...]
    """At most one for each classifier, by gain. Apply one with `cyclotron.submit_idea(**winner.model_dump())`."""
    state: RunState
    reason: str | None
    items: int
    failed: int
    """Items that the provider rejected for good."""
    usage: Usage


class Screen:
    """Checks the data and the ideas when it is built, and pays for nothing until it is run."""

    def __init__(
        self,
        definition: CyclotronDefinition,
        data: Data,
        ideas: Ideas,
        limit: int | None = None,
        model: BatchedDecisionModel | None = None,
    ) -> None:
        self._definition = definition
        self._provider = build_provider(definition.model) if model is None else UserModel(model)
        self._submissions, source = read_submissions(ideas, definition)
        rows, most = list(Rows(data, definition, limit, keep=True)), self._provider.capabilities.max_labels
        self._items, self._entrants = line_up(definition, rows, self._submissions.values(), source, most)

    async def estimate(self, cache_directory: Path) -> Estimate:
        """At most: it counts every idea on every item."""
        contexts = [
            (each.classifier.id, idea.change.apply(each.classifier.context))
            for each in self._entrants
            for idea in each.ideas.values()
        ]
        found = await estimate_plans(work_of(self._lineups(contexts), self._items), cache_directory)
        return found.model_copy(update={"items": len(self._items)})

    async def run(self, out: Path, on_progress: OnProgress | None, options: WorkspaceOptions) -> ScreenReport:
        definition, done, total = self._definition, count(1), len(self._items)

        def tick() -> None:
            if on_progress:
                on_progress("screening", min(next(done), total), total)

        async with Workspace(out, **options) as workspace:
            terms, commons = await workspace.terms([self._provider]), await workspace.commons()
            alpha, asked = definition.optimizer.alpha / len(self._entrants), set[int]()
            contests = [
                Contest(e, total, definition.seed, alpha, Fitter(commons.runtime.run_task)) for e in self._entrants
            ]
            stopped = None
            try:
                async with Survey(commons, terms, f"screen/{workspace.directory}", tick) as survey:
                    await self._play(contests, survey, asked)
            except Paused as error:
                stopped = error
            ledgers = {contest.classifier.id: contest.ledger() for contest in contests}
            ranked = [
                RankedIdea(**dict(standing), id=entry.id, classifier=name, fixed=entry.fixed, broke=entry.broke)
                for contest, (name, ledger) in zip(contests, ledgers.items(), strict=True)
                for entries in [{entry.idea.name: entry for entry in ledger.ideas}]
                for standing in contest.halving.standings()
                for entry in [entries[standing.name]]
            ]
            winners = sorted((idea for idea in ranked if idea.verdict == "winner"), key=lambda idea: -idea.gain)
            usage = await workspace.usage()
            report = ScreenReport(
                requests=usage.requests,
                winner=winners[0].name if winners else None,
                ideas=ranked,
                winners=[self._submissions[idea.name] for idea in winners],
                state=state_after(stopped),
                reason=stopped and str(stopped),
                items=total,
                failed=len(asked - contests[0].answers[INCUMBENT].keys()),
                usage=usage,
            )
            write_whole(out / REPORT_FILE, report.model_dump_json(indent=2))
            write_whole(out / LEDGER_FILE, orjson.dumps({n: each.model_dump() for n, each in ledgers.items()}).decode())
        return report

    async def _play(self, contests: Sequence[Contest], survey: Survey, asked: set[int]) -> None:
        """All contests take the items in one order, so each item is asked once, for every idea that is still in."""
        while rounds := [(contest, current) for contest in contests if (current := contest.halving.round)]:
            batch = min(([item for item in current.items if item not in asked] for _, current in rounds), key=len)
            live = [(contest, name) for contest, current in rounds for name in current.ideas]
            lineups = self._lineups([(contest.classifier.id, contest.contexts[name]) for contest, name in live])
            incumbent, *found = await survey.answers(lineups, [self._items[item] for item in batch])
            sides = [*live, *((contest, INCUMBENT) for contest in contests)]
            for (contest, name), column in zip(sides, found + [incumbent] * len(contests), strict=True):
                given = zip(batch, column, strict=True)
                contest.answers[name] |= {item: answers[contest.classifier.id] for item, answers in given if answers}
            asked.update(batch)
            for contest, current in rounds:
                if asked.issuperset(current.items):
                    await contest.advance()

    def _lineups(self, changes: Sequence[tuple[str, Context]]) -> list[Lineup]:
        """The incumbent's, then one per change. Where questions affect each other, siblings are asked as they serve."""
        joint = not self._provider.capabilities.independent_questions
        classifiers = self._definition.classifiers if joint else [each.classifier for each in self._entrants]
        incumbent = {classifier.id: classifier.context for classifier in classifiers}
        changed: list[Mapping[str, Context]] = [(incumbent if joint else {}) | {name: c} for name, c in changes]
        return [Lineup(self._definition, self._provider, contexts) for contexts in (incumbent, *changed)]


async def screen(
    definition: CyclotronDefinition,
    data: Data,
    ideas: Ideas,
    out: str | os.PathLike[str],
    *,
    limit: int | None = None,
    model: BatchedDecisionModel | None = None,
    on_progress: OnProgress | None = None,
    **options: Unpack[WorkspaceOptions],
) -> ScreenReport:
    """Try `ideas`, a file or its entries, against the definition's own contexts on `data`, a file or labelled items.

    A screen that a ceiling or a failure cuts short names no winner. The same call again resumes it.
    """
    return await Screen(definition, data, ideas, limit, model).run(Path(out), on_progress, options)
