import numpy as np
import pytest
from sklearn import metrics

from cyclotron_actors.learning.metrics import Tally, wilson


def report(truth, predicted, probabilities=None, weights=None, classes=3, positive=()):
    tally = Tally(classes, positive)
    tally.add(truth, predicted, probabilities, weights)
    return tally.report()


@pytest.mark.parametrize("seed", range(3))
def test_weighted_figures_added_in_batches_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, chances = random.integers(3, size=200), random.dirichlet([1] * 3, 200)
    said, weights = chances.argmax(axis=1), random.uniform(1, 9, 200)
    tally = Tally(3)
    for part in np.array_split(np.arange(200), 7):
        tally.add(truth[part], said[part], chances[part], weights[part])
    got, weighted = tally.report(), {"sample_weight": weights}
    macro = metrics.precision_recall_fscore_support(truth, said, average="macro", **weighted)[:3]
    assert (got.precision, got.balanced_accuracy, got.macro_f1) == pytest.approx(macro)
    assert got.accuracy == pytest.approx(metrics.accuracy_score(truth, said, **weighted))
    assert got.log_loss == pytest.approx(metrics.log_loss(truth, chances, **weighted))
    assert got.brier == pytest.approx(metrics.brier_score_loss(truth, chances, **weighted))
    assert np.array_equal(got.confusion, metrics.confusion_matrix(truth, said))


def test_undefined_figures_are_none():
    assert set(Tally(2).figures().values()) == {None}
    assert Tally(2).report().accuracy_interval is None
    got = report([1, 1], [1, 1], positive=(0,))
    assert (got.precision, got.recall, got.f1, got.ece, got.per_class[0].f1) == (None,) * 5
    assert got.macro_f1 == 1


def test_positive_labels_count_together_against_the_rest():
    got = report([0, 1, 1, 2], [1, 1, 2, 2], positive=(0, 1))
    assert (got.precision, got.recall, got.f1) == pytest.approx((1, 2 / 3, 0.8))


def test_confidence_is_that_of_the_predicted_label_even_if_it_is_not_the_likeliest():
    got = report([0, 0], [0, 0], [[0.25, 0.75], [1, 0]], classes=2)
    assert [(part.bin, part.confidence) for part in got.curve if part.count] == [(0.2, 0.25), (0.9, 1)]
    assert got.ece == pytest.approx(0.375)


def test_intervals_are_wilsons_and_widen_under_unequal_weights():
    assert wilson(0.8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert report([0] * 4, [0] * 4, weights=[5] * 4).accuracy_interval == pytest.approx(wilson(1, 4))
    assert report([0] * 4, [0] * 4, weights=[1, 1, 1, 9]).accuracy_interval[0] < wilson(1, 2)[0]
