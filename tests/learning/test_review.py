import json
from random import Random
from statistics import mean, median

import pytest

from cyclotron_actors.domain.errors import InvalidInput
from cyclotron_actors.domain.review_program import ReviewProgram
from cyclotron_actors.domain.validation import validate
from cyclotron_actors.learning.review import ReviewState, route
from scripts.benchmarks.review_program import calibrated, constant, simulate


def feed(state, count, confidence=0.95, wrong_every=20, version=1):
    """Reviews at full weight. Returns the sentences."""
    said = [state.record(confidence, n % wrong_every != wrong_every // 2, 1.0, version) for n in range(count)]
    return [sentence for sentence in said if sentence]


@pytest.fixture
def tapered():
    state = ReviewState(ReviewProgram())
    feed(state, 600)
    return state


def test_the_rate_steps_down_after_every_two_good_windows():
    state, seen = ReviewState(ReviewProgram()), []
    for _ in range(8):
        seen.append((state.describe(0).state, state.rate(0), len(feed(state, 100))))
    assert seen[::2] == [("onboarding", 1, 0), ("tapering", 0.5, 0), ("tapering", 0.25, 0), ("steady", 0.1, 0)]
    assert [sentences for _, _, sentences in seen[1::2]] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("confidence", "wrong_every", "reason"),
    [(0.8, 5, "80% right"), (0.99, 10, "exceeded accuracy by 9.0 points"), (0.6, 100, "new")],
)
def test_an_inaccurate_overconfident_or_never_confident_classifier_stays_at_full_review(
    confidence, wrong_every, reason
):
    state = ReviewState(ReviewProgram())
    assert feed(state, 1000, confidence, wrong_every) == []
    assert state.reviews_everything(0)
    assert reason in state.describe(0).reason


def test_modesty_does_not_hold_the_rate_up():
    state = ReviewState(ReviewProgram())
    feed(state, 600, confidence=0.75)
    assert state.rate(0) == 0.1


def test_windows_weigh_reviews_by_propensity():
    state = ReviewState(ReviewProgram())
    for n in range(400):
        state.record(0.95, n % 20 > 0, 1.0 if n % 20 else 0.05, 1)
    assert state.reviews_everything(0)
    assert "49% right" in state.describe(0).reason


def test_a_window_that_clearly_fails_restores_full_review_and_a_near_miss_does_not():
    state = ReviewState(ReviewProgram(drift_odds=1e300, watch_odds=1e300))
    feed(state, 600)
    assert feed(state, 100, 0.85, 5) == []
    assert "from 10% to 100%" in feed(state, 100, 0.85, 3)[0]
    assert state.describe(0).state == "raised"


def test_errors_bring_a_closer_look_which_ends_when_they_stop(tapered):
    assert "from 10% to 50%" in feed(tapered, 3, wrong_every=1)[0]
    assert (tapered.describe(0).state, tapered.chance(0.999, 0)) == ("raised", 0.5)
    assert feed(tapered, 40, wrong_every=100) == [
        "The program's review rate goes from 50% to 10%. Further reviews found no drift."
    ]


def test_without_reviews_the_rate_never_falls():
    assert set(simulate(0, calibrated(0.97), answered=0).rates) == {1}


def test_everything_reviews_all_for_ever():
    run = simulate(0, calibrated(0.97), program=ReviewProgram.everything())
    assert not run.unreviewed
    assert (run.state.describe(0).state, run.state.unreviewed(), run.state.promoted(2)) == ("full", None, None)


def test_a_new_version_starts_over_and_late_reviews_of_the_old_one_do_not_count(tapered):
    assert "Version 2 is new" in tapered.promoted(2)
    assert feed(tapered, 300, version=1) == []
    assert len(feed(tapered, 200, version=2)) == 1
    assert tapered.promoted(2) is None
    assert tapered.rate(0) == 0.5


def test_retracted_reviews_leave_no_trace(tapered):
    before = tapered.describe(0)
    for _ in range(3):
        tapered.record(0.95, False, 0.1, 1)
    for _ in range(3):
        tapered.retract(0.95, False, 0.1, 1)
    assert tapered.describe(0) == before
    assert tapered.dump()["drift"]["log_odds"] == pytest.approx(0, abs=0.1)


def test_an_override_holds_until_it_expires_or_is_cleared_and_keeps_the_safeguards(tapered):
    tapered.override(0.4, "ops", 100, 0)
    assert (tapered.describe(99).state, tapered.describe(99).override.set_by) == ("manual", "ops")
    assert (tapered.chance(0.99, 99), tapered.rate(100), tapered.describe(100).override) == (0.4, 0.1, None)
    tapered.override(0, "ops", None, 0)
    assert (tapered.chance(0.99, 1e9), tapered.chance(0.5, 1e9)) == (0.05, 1)
    tapered.override(None, "ops", None, 0)
    assert tapered.rate(0) == 0.1


@pytest.mark.parametrize(("rate", "expires_at"), [(50, None), (-1, None), (float("nan"), None), (0.5, 5), (0.5, 1e30)])
def test_a_bad_override_is_refused_and_changes_nothing(tapered, rate, expires_at):
    with pytest.raises(InvalidInput, match="review rate"):
        tapered.override(rate, "ops", expires_at, 10)
    assert tapered.rate(0) == 0.1


@pytest.mark.parametrize("settings", [{"rates": []}, {"rates": [0.5, 1]}, {"rates": [100, 50]}, {"audit_share": 0}])
def test_a_bad_program_is_refused_by_its_key(settings):
    with pytest.raises(InvalidInput, match=next(iter(settings))):
        validate(ReviewProgram, settings, "review")


@pytest.mark.parametrize("classifier", [calibrated(0.9), constant(1.0, 1), constant(None, 1)])
def test_the_stated_rate_is_the_share_of_confident_decisions_reviewed(tapered, classifier):
    rng, confident = Random(0), []
    for _ in range(6000):
        confidence, _ = classifier(rng)
        selected, reason, propensity, _ = route([tapered], [confidence], rng.random(), 0)
        assert selected == (reason is not None)
        if confidence is not None and confidence < tapered.program.confidence_threshold:
            assert (reason, propensity) == ("low_confidence", 1)
        else:
            assert propensity >= tapered.floor(0) >= 0.05
            confident.append((selected, propensity))
    assert [mean(column) for column in zip(*confident, strict=True)] == pytest.approx([0.1, 0.1], abs=0.012)


def test_the_rate_goes_first_to_the_least_sure(tapered):
    for n in range(900):
        route([tapered], [0.75 if n % 50 == 0 else 0.99], 0.5, 0)
    assert (tapered.chance(0.75, 0), tapered.chance(0.999, 0)) == (1, 0.05)
    assert route([tapered], [0.999], 0.01, 0)[:3] == (True, "audit", 0.05)


def test_classifiers_share_one_draw_and_one_rate(tapered):
    rng, states = Random(0), [ReviewState(tapered.program, tapered.dump()) for _ in range(8)]
    chances = [route(states, [rng.uniform(0.7, 1) for _ in states], 0.5, 0)[2] for _ in range(2000)]
    assert mean(chances) == pytest.approx(0.1, abs=0.012)
    assert route([tapered, ReviewState(tapered.program)], [0.99, 0.99], 0.99, 0)[:3] == (True, "program", 1)


def test_a_reloaded_state_behaves_the_same_and_stays_small():
    rng, program = Random(0), ReviewProgram()
    kept, reloaded = ReviewState(program), ReviewState(program)
    for now in range(3000):
        confidence, correct = calibrated(0.93, 0.2 * (now > 2000))(rng)
        draw, reloaded = rng.random(), ReviewState(program, json.loads(json.dumps(reloaded.dump())))
        selected, _, propensity, _ = routing = route([kept], [confidence], draw, now * 600)
        assert route([reloaded], [confidence], draw, now * 600) == routing
        if selected:
            assert kept.record(confidence, correct, propensity, 1) == reloaded.record(
                confidence, correct, propensity, 1
            )
    assert kept.dump() == reloaded.dump()
    assert len(json.dumps(kept.dump())) < 1600


def test_a_saved_state_fits_a_shorter_ladder(tapered):
    assert ReviewState(ReviewProgram.everything(), tapered.dump()).reviews_everything(0)


def test_reviews_a_week_follow_the_traffic(tapered):
    assert tapered.describe(0).expected_reviews_per_week is None
    for hour in range(1000):
        route([tapered], [0.99], 0.5, hour * 3600)
    assert tapered.describe(1000 * 3600).expected_reviews_per_week == pytest.approx(16.8, abs=0.3)


def test_any_order_of_calls_keeps_the_state_sound():
    rng = Random(0)
    for _ in range(20):
        state, recorded = ReviewState(ReviewProgram(window=5, min_confident=1, windows_to_step=1)), []
        for now in range(200):
            confidence = rng.choice([None, 0.0, 0.5, 0.9, 1.0])
            selected, _, propensity, _ = route([state], [confidence], rng.random(), now)
            if selected and rng.random() < 0.9:
                recorded.append((confidence, rng.random() < 0.9, propensity, 1))
                state.record(*recorded[-1])
            while recorded and rng.random() < 0.2:
                state.retract(*recorded.pop(rng.randrange(len(recorded))))
            assert 0.05 <= state.describe(now).rate <= 1
            if estimate := state.unreviewed():
                assert estimate.low <= estimate.estimate <= estimate.high


def test_an_accurate_classifier_tapers_without_false_alarms_and_its_unreviewed_accuracy_is_covered():
    runs = [simulate(seed, calibrated(0.92)) for seed in range(40)]
    assert mean(run.rates[-1] == 0.1 for run in runs) >= 0.95
    assert mean(run.alarmed for run in runs) <= 0.1
    assert mean(run.covered for run in runs) >= 0.9
    assert all(run.state.unreviewed().decisions == len(run.unreviewed) for run in runs)


@pytest.mark.parametrize("after", [calibrated(0.95, 0.15), calibrated(0.8)], ids=["unnoticed", "noticed"])
def test_a_15_point_drop_restores_full_review_within_300_decisions(after):
    assert median(simulate(seed, calibrated(0.95), after).delay for seed in range(15)) <= 300


def test_late_and_missing_reviews_still_taper_and_count_as_unreviewed():
    run = simulate(0, calibrated(0.92), late=100, answered=0.7)
    assert (run.rates[-1], run.covered, run.state.unreviewed().decisions) == (0.1, True, len(run.unreviewed))
