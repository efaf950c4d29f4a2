import numpy as np
import pytest
from sklearn.metrics import f1_score

from cyclotron_actors.learning.spread import mean_over_seeds, samples_of, weighted

COUNT = 300


def runs(generator, truth, difficulty, skill, seeds):
    """Every seed fails on much the same items, and has a little luck of its own."""
    for _ in range(seeds):
        right = difficulty + generator.normal(0, 0.2, len(truth)) < skill + generator.normal(0, 0.05)
        yield samples_of(np.arange(len(truth)), truth, np.where(right, truth, (truth + 1) % 3))


def draw(generator, count):
    return generator.choice(3, count, p=[0.6, 0.3, 0.1]), generator.normal(size=count)


def test_macro_f1_is_scikit_learns():
    truth, said = np.random.default_rng(0).integers(0, 4, (2, 50))
    assert samples_of(np.arange(50), truth, said)["macro_f1"].value == pytest.approx(
        f1_score(truth, said, average="macro")
    )


@pytest.mark.parametrize("key", ["accuracy", "macro_f1"])
def test_intervals_cover_the_truth_for_means_and_for_paired_differences(key):
    generator = np.random.default_rng(1)
    expected = np.mean([each[key].value for each in runs(generator, *draw(generator, 50_000), 1, 60)])
    covered, differed, widths = 0, 0, []
    for _ in range(200):
        data = draw(generator, COUNT)
        one, other = ([each[key] for each in runs(generator, *data, 1, 5)] for _ in range(2))
        low, high = mean_over_seeds(one, 0)[1]
        least, most = mean_over_seeds([weighted(pair, [1, -1]) for pair in zip(one, other, strict=True)], -1)[1]
        covered, differed = covered + (low < expected < high), differed + (not least < 0 < most)
        widths.append(high - low)
    assert covered >= 184 and differed <= 12
    assert np.mean(widths) < 0.16
