import numpy as np
import pytest

from cyclotron_actors.learning.evidence import ErrorBudget, Evidence, logits_of, tempered
from scripts.benchmarks import gate


def raw_gain(evidence):
    """The mean fall in Brier score from the incumbent as it is, which is the first rival."""
    return evidence.moments[3] / evidence.moments[0]


def many_classes(rng, classes, *signals, labels=300):
    truth = rng.integers(classes, size=labels)
    noise = rng.normal(size=(labels, classes))
    return [tempered(noise + signal * np.eye(classes)[truth], signal) for signal in signals], truth


@pytest.mark.parametrize("classes", [2, 11])
def test_batching_and_saving_change_nothing(classes):
    rng = np.random.default_rng(0)
    (incumbent, idea), truth = many_classes(rng, classes, 1, 2.5)
    propensities = np.append([1] * 5, rng.choice([0, 0.4, 0.7, 1], size=295))
    whole, pieces = Evidence().extended(incumbent, idea, truth, propensities, 20), Evidence()
    for rows in np.split(np.arange(300), np.sort(rng.integers(300, size=100))):
        pieces = pieces.extended(incumbent[rows], idea[rows], truth[rows], propensities[rows], 20)
        pieces = Evidence.model_validate_json(pieces.model_dump_json())
    assert whole.proven
    assert pieces == whole
    assert len(whole.model_dump_json()) < 4000


def test_the_gain_is_the_weighted_fall_in_brier_score():
    evidence = Evidence().extended([[0.5, 0.5]] * 2, [[1, 0], [1, 0]], [0, 1], [0.25, 1], 20)
    assert raw_gain(evidence) == pytest.approx((4 * 0.5 - 1.5) / 5)
    assert evidence.interval[0] < evidence.gain <= raw_gain(evidence)


def test_no_labels_and_reviewer_chosen_labels_are_no_evidence():
    assert Evidence().extended([], [], [], [], 20) == Evidence()
    evidence = Evidence().extended([[0, 1]] * 50, [[1, 0]] * 50, [0] * 50, 0, 20)
    assert (evidence.count, evidence.e_value, evidence.proven, evidence.hopeless) == (0, 1, False, False)


def test_broken_probabilities_are_refused():
    with pytest.raises(ValueError, match="finite"):
        Evidence().extended([[0.5, 0.5]], [[np.nan, 0]], [0], 1, 20)


def test_proof_outlasts_later_labels_and_the_worst_loss_is_survivable():
    truth = np.arange(60) % 2
    right, wrong = np.eye(2)[truth], np.eye(2)[1 - truth]
    proven = Evidence().extended(np.full((60, 2), 0.5), right, truth, 1, 20)
    later = proven.extended(right, wrong, truth, 0.05, 20)
    assert later.proven_at == proven.proven_at < 60
    assert np.isfinite(later.log_wealth).all()
    assert later.e_value < 1


def test_a_10_point_idea_needs_at_most_80_labels_and_a_5_point_idea_is_mostly_found():
    assert gate.power(gate.better(10, 400), 100)[1] <= 80
    assert gate.power(gate.better(5, 400), 100)[0] >= 0.85


def test_the_50th_idea_can_still_be_proven():
    assert gate.power(gate.better(10, 400, gate.threshold_of(50)), 40)[0] >= 0.95


@pytest.mark.parametrize(
    "trial",
    [gate.better(0, 400), gate.errors_reported(), gate.better_where_reviewed(True, 0.05)],
    ids=["plain", "errors reported", "better only where reviewed"],
)
def test_an_equal_idea_is_rarely_proven(trial):
    assert gate.power(trial, 100)[0] <= 0.05


@pytest.mark.parametrize(("power", "shift"), [(0.1, 0), (0.6, 0), (3, 0), (1, 1.5), (0.4, -2)])
def test_a_recalibrated_copy_is_not_proven_though_it_scores_better(power, shift):
    for rng in gate.generators(10):
        evidence = gate.miscalibrated(power, shift, copy=True)(rng)
        assert raw_gain(evidence) > 0
        assert not evidence.proven
        assert evidence.hopeless


def test_a_recalibrated_copy_is_not_proven_with_many_classes():
    rng = np.random.default_rng(0)
    (idea,), truth = many_classes(rng, 30, 2.5, labels=1000)
    evidence = Evidence().extended(tempered(logits_of(idea) + rng.normal(size=30), 0.4), idea, truth, 1, 20)
    assert raw_gain(evidence) > 0.1
    assert not evidence.proven


def test_opening_winnings_are_given_back_when_the_floor_turns_out_lower():
    (incumbent, idea), truth = many_classes(np.random.default_rng(0), 2, 0.5, 4, labels=16)
    opening = Evidence().extended(incumbent[:15], idea[:15], truth[:15], 1, 1000)
    assert opening.e_value > 3
    assert opening.extended(incumbent[15:], idea[15:], truth[15:], 0.05, 1000).e_value < 2


def test_a_worse_idea_is_soon_hopeless_and_a_better_one_is_not():
    assert np.mean([gate.better(-10, 100)(rng).hopeless for rng in gate.generators(40)]) >= 0.9
    assert np.mean([gate.better(5, 100)(rng).hopeless for rng in gate.generators(40)]) <= 0.05


def test_equal_class_weights_favour_an_idea_that_finds_the_rare_class():
    rng = np.random.default_rng(0)
    truth = (rng.random(3000) < 0.1).astype(int)
    rows = np.arange(3000)
    flagged = np.where(truth == 1, rows % 10 > 0, rows % 4 == 0)
    sides = np.tile([0.9, 0.1], (3000, 1)), np.column_stack([~flagged, flagged]) * 0.7 + 0.15
    assert not Evidence().extended(*sides, truth, 1, 20).proven
    assert Evidence.balanced([270, 30]).extended(*sides, truth, 1, 20).proven


def test_the_budget_never_spends_more_than_alpha_and_a_promotion_replenishes_it():
    budget, spent = ErrorBudget(), 0
    for _ in range(2000):
        threshold, budget = budget.spend()
        spent += 1 / threshold
    assert 0.049 < spent < 0.05
    assert budget.rewarded().spend()[0] == pytest.approx(budget.spend()[0] / 2)


def test_coin_flips_promote_nothing():
    assert not any(map(gate.coin_flips, gate.generators(10)))
