import numpy as np
import pytest

from cyclotron_actors.domain.errors import InvalidInput
from cyclotron_actors.learning.evidence import logits_of, tempered
from cyclotron_actors.learning.halving import Halving, Scores
from scripts.benchmarks import gate


def play(plan, incumbent, answers, truth):
    rounds = []
    while (current := plan.round) is not None:
        assert plan.winner is None
        rows = list(current.items)
        plan.advance({name: Scores(incumbent[rows], answers[name][rows], truth[rows]) for name in current.ideas})
        rounds.append(current)
    return rounds


def rounds_of(ideas, items, seed=0):
    (incumbent, *answers), truth = gate.sides(np.random.default_rng(0), [0.75] * (ideas + 1), items)
    answers = {str(number): answer for number, answer in enumerate(answers)}
    return play(Halving(list(answers), items, seed=seed), incumbent, answers, truth)


@pytest.mark.parametrize("ideas", [1, 2, 3, 16, 50])
@pytest.mark.parametrize("items", [1, 39, 100, 401])
def test_every_item_is_in_one_round_and_only_the_last_confirms(ideas, items):
    rounds = rounds_of(ideas, items)
    assert sorted(item for current in rounds for item in current.items) == list(range(items))
    assert [current.confirming for current in rounds] == [False] * (len(rounds) - 1) + [True]
    assert len(rounds[0].ideas) == ideas


def test_the_field_halves_and_the_plan_follows_its_seed():
    rounds = rounds_of(16, 1000)
    assert [len(current.ideas) for current in rounds] == [16, 8, 4, 2]
    assert rounds == rounds_of(16, 1000) != rounds_of(16, 1000, seed=1)


def test_a_planted_idea_wins_and_equal_ideas_do_not():
    assert [gate.screen(rng, 10).winner for rng in gate.generators(20)].count("planted") >= 19
    assert [gate.screen(rng, 0).winner for rng in gate.generators(20)].count(None) >= 19


def test_standings_put_the_winner_first_with_its_gain_and_items():
    first, second, *rest = gate.screen(np.random.default_rng(0), 10).standings()
    assert (first.name, first.verdict, first.items, second.verdict) == ("planted", "winner", 1000, "unconfirmed")
    assert 0 < first.interval[0] < first.gain < first.interval[1]
    assert [(s.verdict, s.items) for s in rest] == [("screened_out", n) for n in [500] * 2 + [333] * 4 + [166] * 8]


def test_a_timid_better_idea_beats_a_sharpened_copy():
    (incumbent, better), truth = gate.sides(np.random.default_rng(0), [0.75, 0.85], 600)
    plan = Halving(["copy", "timid"], 600)
    answers = {"copy": incumbent, "timid": tempered(logits_of(better), 0.1)}
    play(plan, tempered(logits_of(incumbent), 0.3), answers, truth)
    assert [(s.name, s.verdict) for s in plan.standings()] == [("timid", "winner"), ("copy", "unconfirmed")]


def test_an_idea_whose_requests_all_failed_is_dropped_and_an_unfinished_screen_says_so():
    (incumbent, idea), truth = gate.sides(np.random.default_rng(0), [0.75, 0.6], 50)
    plan, scored = Halving(["failed", "b", "c"], 100), Scores(incumbent, idea, truth)
    plan.advance({"failed": Scores([], [], []), "b": scored, "c": scored})
    assert [(s.verdict, s.items) for s in plan.standings()] == [("unfinished", 50)] * 2 + [("screened_out", 0)]


@pytest.mark.parametrize(("ideas", "items"), [([], 10), (["a", "a"], 10), (["a"], 0)])
def test_a_screen_needs_distinct_ideas_and_items(ideas, items):
    with pytest.raises(InvalidInput):
        Halving(ideas, items)
