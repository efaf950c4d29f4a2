"""The state machine on its own, with outcomes made by hand."""

import random

from cyclotron_actors.domain.ideas import Change, Idea
from cyclotron_actors.domain.labels import Label, Row
from cyclotron_actors.domain.learning_events import IdeaJudged
from cyclotron_actors.domain.questions import Example
from cyclotron_actors.domain.versions import Version
from cyclotron_actors.learning.evidence import Evidence
from cyclotron_actors.optimizer.job import Outcome
from cyclotron_actors.optimizer.learner import Learner, Moment
from cyclotron_actors.optimizer.portfolio import MAX_KEPT, Portfolio, Trial
from cyclotron_actors.optimizer.proposals import enter
from tests.support.planted import planted_definition

NOW = Moment(100, 100, 0.0)
DEFINITION = planted_definition("Hurry.", **{"optimizer.shadows": 1})


def learner(definition=DEFINITION):
    return Learner(definition, "urgent", Portfolio(active=Version(context=definition.classifiers[0].context)), "")


def label(seq, truth=0):
    return Label(seq, seq - 1, truth, 1, 0.6, 1, "training", 1.0, None)


def round_of(learning):
    learning.request(NOW, ["rubric"], [], None)
    return next(job for job in learning.take_step().jobs if job.kind == "round")


def advancing(change, **counts):
    idea = Idea(change=change, operator="mutate")
    terms = {"threshold": 20, "chosen_at": 100, "later_only": False, "forward": True, "evidence": Evidence()}
    return idea.id, Outcome(
        kept={idea.id: enter(idea, "urgent", {})[0]},
        trials=[Trial(idea=idea.id, change=change, **terms, **counts)],
        verdicts=[IdeaJudged(idea=idea.id, verdict="advanced", reason="")],
    )


def test_how_labels_are_batched_changes_nothing_and_checks_are_not_logged_for_each():
    chance = random.Random(0)
    labels = [(seq, label(seq, chance.randrange(2))) for seq in range(1, 200)]
    whole, single = learner(), learner()
    whole.observe(NOW, labels)
    for one in labels:
        single.observe(Moment(one[0], one[0], 0.0), [one])
    step = whole.take_step()
    assert step == single.take_step()
    assert [[check.due for check in e.checks] for e in step.events if e.type == "triggers_checked"] == [
        [False, False, False],
        [True, True, True],
    ]
    assert len(step.schedule) < 1_000


def test_a_round_whose_version_is_gone_promotes_nothing_and_its_ideas_are_queued_again():
    learning = learner()
    job, (idea, outcome) = round_of(learning), advancing(Change(rubric="New."))
    outcome.promoted = Version(context=job.portfolio.active.context.model_copy(update={"rubric": "New."}))
    learning.restore(NOW, job.portfolio.active)
    learning.adopt(NOW, job, outcome)
    portfolio = learning.portfolio
    assert (portfolio.active.context.rubric, portfolio.trials, portfolio.kept[idea].verdict) == ("Hurry.", (), "queued")
    assert [(job.kind, job.stages) for job in learning.take_step().jobs] == [("round", ())]


def test_an_idea_that_shows_a_corrected_example_is_withdrawn_live_or_in_flight():
    change = Change(examples=(Example(item_id="m1", values={"text": "x"}, label="yes"),))
    for live in (True, False):
        learning = learner()
        job, (idea, outcome) = round_of(learning), advancing(change)
        if live:
            learning.adopt(NOW, job, outcome)
            assert len(learning.portfolio.shadows) == 1
        learning.retract(NOW, [Row(label(2), "m1", {"text": "x"}, "x")])
        if not live:
            learning.adopt(NOW, job, outcome)
        assert (learning.portfolio.shadows, learning.portfolio.kept[idea].verdict) == ((), "withdrawn")


def test_a_trial_that_is_going_nowhere_gives_its_slot_to_a_new_idea():
    learning = learner()
    (old, first), (new, second) = advancing(Change(rubric="Old."), seen=500), advancing(Change(rubric="New."))
    for outcome in (first, second):
        learning.adopt(NOW, round_of(learning), outcome)
    assert [trial.idea for trial in learning.portfolio.trials] == [new]
    assert learning.portfolio.kept[old].verdict == "retired"


def test_a_promoted_rubric_retires_its_rivals_but_not_the_draft():
    learning = learner(planted_definition("Hurry."))
    ideas = {}
    for rubric in ("Winner.", "Rival.", "Draft."):
        ideas[rubric], outcome = advancing(Change(rubric=rubric))
        outcome.draft = ideas[rubric]
        learning.adopt(NOW, round_of(learning), outcome)
    won = IdeaJudged(idea=ideas["Winner."], verdict="promoted", reason="")
    version = Version(context=Change(rubric="Winner.").apply(learning.portfolio.active.context))
    learning.adopt(NOW, round_of(learning), Outcome(promoted=version, verdicts=[won], draft=ideas["Draft."]))
    assert [learning.portfolio.kept[idea].verdict for idea in ideas.values()] == ["promoted", "retired", "queued"]
    assert learning.portfolio.draft == ideas["Draft."]
    learning.restore(NOW, version)
    assert learning.portfolio.draft is None


def test_the_portfolio_stays_bounded():
    learning = learner()
    for number in range(2 * MAX_KEPT):
        learning.adopt(NOW, round_of(learning), advancing(Change(rubric=str(number)), seen=500)[1])
    assert len(learning.portfolio.kept) == MAX_KEPT
