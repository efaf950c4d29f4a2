import random

from cyclotron_actors.domain.labels import Label
from cyclotron_actors.domain.optimizer_settings import OptimizerSettings
from cyclotron_actors.learning.triggers import Triggers, allowance

SETTINGS = OptimizerSettings()


def label(truth, predicted, propensity=1.0):
    return Label(0, 0, truth, predicted, 0.9, 1, "training", propensity, None)


def firings(labels, stage="rubric", gain=False, unlikely=False):
    triggers, fired = Triggers(), []
    for count, one in enumerate(labels, 1):
        triggers.observe(one)
        if (check := triggers.check(SETTINGS, stage)).due:
            triggers.ran(stage)
            triggers.brought(stage, gain, unlikely)
            fired.append((count, check.cause))
    return fired


def test_each_run_that_brings_nothing_doubles_the_wait():
    fired = firings(label(index % 2, 0) for index in range(500))
    assert fired == [(count, "transitions") for count in (32, 96, 224, 480)]


def test_gains_keep_the_wait_short_and_barren_runs_count_twice_where_gains_are_unlikely():
    labels = [label(index % 2, 0) for index in range(500)]
    assert [count for count, _ in firings(labels[:130], gain=True)] == [32, 64, 96, 128]
    assert [count for count, _ in firings(labels, unlikely=True)] == [32, 96, 352]


def test_the_count_backs_up_transitions_when_a_class_is_rare():
    assert firings([label(0, 0)] * 70) == [(64, "count")]
    assert firings([label(0, 1)] * 32) == [(32, "errors")]


def test_a_surge_of_errors_ends_the_back_off_and_a_steady_rate_does_not():
    chance, triggers = random.Random(0), Triggers()
    assert not any(triggers.observe(label(0, int(chance.random() < 0.1))) for _ in range(3000))
    triggers.ran("rubric")
    assert any(triggers.observe(label(0, int(chance.random() < 0.6))) for _ in range(60))
    assert triggers.since["rubric"].runs == 0


def test_aiming_reviews_at_doubtful_items_is_no_surge():
    chance, triggers = random.Random(1), Triggers()
    for index in range(8000):
        doubtful = chance.random() < 0.15
        propensity = 1.0 if doubtful or index < 1000 else 0.1
        if chance.random() < propensity:
            assert not triggers.observe(label(0, int(chance.random() < (0.45 if doubtful else 0.04)), propensity))


def test_the_allowance_bounds_requests_per_item():
    assert allowance(SETTINGS, 1_200) < 0.8 * 1_200
    assert allowance(SETTINGS, 10_000) < 0.2 * 10_000
