import numpy as np
import pytest
from scipy.stats import binomtest

from cyclotron_actors.learning.paired import holm, paired_difference


def test_for_accuracy_under_equal_weights_it_is_mcnemars_test():
    truth, first, second = np.zeros(100, int), np.zeros(100, int), np.zeros(100, int)
    first[:14], second[14:19] = 1, 1
    found = paired_difference(truth, first, second, np.ones(100))
    assert found.change == pytest.approx(0.09)
    assert found.p_value == pytest.approx(binomtest(14, 19).pvalue, abs=0.006)


def test_never_finding_a_rare_class_wins_on_accuracy_and_loses_on_f1():
    truth, never, eager = (np.arange(1000) < 20) * 1, np.zeros(1000, int), (np.arange(1000) < 70) * 1
    assert paired_difference(truth, never, eager, np.ones(1000)).change < 0
    found = paired_difference(truth, never, eager, np.ones(1000), positive=[1])
    assert (found.change, found.p_value < 0.05) == (pytest.approx(40 / 90), True)


@pytest.mark.parametrize("positive", [(), (1,)])
def test_equal_sides_rarely_differ(positive):
    def p_value(random):
        truth = (random.random(80) < 0.3) * 1
        first, second = (truth ^ (random.random(80) < 0.2) for _ in range(2))
        return paired_difference(truth, first, second, random.choice([1.0, 4.0], 80), positive).p_value

    assert sum(p_value(np.random.default_rng(seed)) <= 0.05 for seed in range(60)) <= 6


def test_holm_adjusts_in_the_given_order():
    assert holm([0.04, 0.01, 0.9, 0.03]) == pytest.approx([0.09, 0.04, 0.9, 0.09])
