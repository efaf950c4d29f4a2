import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from cyclotron_actors.domain.errors import StorageError
from cyclotron_actors.learning.blocks import softmax
from cyclotron_actors.learning.fitting import fit_head
from cyclotron_actors.learning.head import Head
from cyclotron_actors.learning.metrics import Tally
from cyclotron_actors.learning.ridge import Rows, fit_embeddings, fit_ngrams
from cyclotron_actors.learning.text import text_features
from cyclotron_actors.learning.training import MAX_ROWS, OBJECTIVES, TrainingSet, next_refit


def rows(count, shares=(0.5, 0.5), answer=0.0, words=False, vectors=0.0, seed=0, **changes):
    """Synthetic rows, whose answers, words and vectors each say as much about the label as asked."""
    random, classes = np.random.default_rng(seed), len(shares)
    labels = random.choice(classes, count, p=shares)
    filler = [" ".join(f"w{word}" for word in random.integers(5000, size=8)) for _ in labels]
    texts = [f"{text} topic{label}x" if words else text for text, label in zip(filler, labels, strict=True)]
    answers = softmax(answer * np.eye(classes)[labels] + random.normal(size=(count, classes)))
    embeddings = vectors * np.eye(classes, 96)[labels] + random.normal(size=(count, 96))
    training = TrainingSet(
        classes, (), labels, np.ones(count), texts, [classes], [[row] for row in answers.tolist()], texts, embeddings
    )
    return replace(training, **changes)


def fitted(training):
    return Head.from_bytes(fit_head(training))


def predict(head, test):
    return head.predict(test.answers, text_features(test.texts, test.embeddings))


def measure(head, test):
    tally, probabilities = Tally(test.classes, test.positive), predict(head, test)
    tally.add(test.labels, head.choose(probabilities), probabilities)
    return tally.report()


def test_too_few_labels_or_one_class_or_no_features_give_no_head():
    assert fit_head(rows(0)) is fit_head(rows(5)) is fit_head(rows(30, (1, 0))) is None
    assert fit_head(rows(50, answers=[None] * 50, texts=None, embeddings=None)) is None


@pytest.mark.parametrize(
    ("signal", "block"), [({"answer": 4}, "raw"), ({"words": True}, "ngrams"), ({"vectors": 4}, "embeddings")]
)
def test_the_head_finds_the_block_that_holds_the_signal_and_is_calibrated(signal, block):
    head = fitted(rows(300, (0.5, 0.3, 0.2), **signal))
    got = measure(head, rows(1000, (0.5, 0.3, 0.2), seed=1, **signal))
    assert block in head.summary["blocks"] and got.accuracy > 0.93 and got.ece < 0.05


def test_text_that_says_nothing_is_mostly_dropped():
    heads = [fitted(rows(300, answer=2, seed=seed)) for seed in range(10)]
    assert sum(head.uses_ngrams + head.uses_embeddings for head in heads) <= 4


def test_supporting_answers_decide_where_the_main_one_cannot():
    def asked(seed):
        base, support = rows(200, seed=seed, texts=None, embeddings=None), rows(200, answer=4, seed=seed)
        answers = [[*main, 2, *extra] for main, extra in zip(base.answers, support.answers, strict=True)]
        return replace(base, answers=answers, widths=[2, 3, 2])

    head, test = fitted(asked(0)), asked(1)
    assert measure(head, test).accuracy > 0.95


def test_bare_labels_become_calibrated_probabilities():
    base = rows(600, texts=None, embeddings=None)
    answers = [[int(label) if row % 5 else int(1 - label)] for row, label in enumerate(base.labels)]
    probabilities = fitted(replace(base, answers=answers)).predict([[0], [1]], text_features(None, None))
    assert probabilities.diagonal() == pytest.approx(0.8, abs=0.04)


def test_duplicates_do_not_vouch_for_each_other():
    base, thrice = rows(100), np.tile(np.arange(100), 3)
    texts = base.texts * 3
    repeated = TrainingSet(
        2, (), base.labels[thrice], [1] * 300, texts, [2], base.answers * 3, texts, base.embeddings[thrice]
    )
    assert fitted(repeated).summary["out_of_fold"]["head"]["accuracy"] < 0.7


def test_held_out_scores_equal_those_of_a_fit_without_the_group():
    base = rows(30, vectors=2)
    features, targets = text_features(None, base.embeddings), np.eye(2)[base.labels]
    groups = np.arange(30) // 3
    for fit, column in ((fit_embeddings, features.embeddings), (fit_ngrams, base.texts)):
        whole = fit(column[:27], column[27:], Rows(targets, groups))
        rest = fit(column[3:], column[:0], Rows(targets[3:], groups[3:]))
        # The rarity of an n-gram is counted over all texts, so those scores agree only roughly.
        tolerance = 1e-3 if fit is fit_embeddings else 0.05
        expected = rest.build(1).scores(text_features(base.texts[:3], base.embeddings[:3]))
        assert whole.scores[:3] == pytest.approx(expected, abs=tolerance)


def test_a_head_is_the_same_whether_or_not_a_sibling_was_fitted_first():
    training = rows(200, words=True, vectors=2, descriptions=["topic0x", "topic1x"])
    first = fit_head(training)
    fit_head(rows(50, seed=1))
    fit_head(replace(training, labels=training.labels[::-1], descriptions=["other", "words"]))
    assert fit_head(training) == first


def test_a_word_that_only_a_description_has_speaks_for_its_class():
    head = fitted(rows(60, (0.5, 0.5, 0), words=True, embeddings=None, descriptions=["first", "second", "zebra"]))
    unknown, described = head.predict([[[1 / 3] * 3]] * 2, text_features(["giraffe", "zebra"], None))[:, 2]
    assert described > 10 * unknown


def test_weights_undo_a_biased_review():
    base = rows(600, texts=None, embeddings=None)
    head = fitted(replace(base, weights=np.where(base.labels == 0, 9.0, 1.0)))
    assert predict(head, base)[:, 0].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("answered", [0, 1, 12, 150])
def test_rows_without_answers_still_teach_the_text(answered):
    base = rows(400, words=True, positive=(0,))
    head = fitted(replace(base, answers=[None] * (400 - answered) + base.answers[400 - answered :]))
    assert measure(head, rows(300, words=True, seed=1)).accuracy > 0.95


def test_a_long_run_of_negatives_is_learned():
    head = fitted(rows(100, (0, 1), positive=(0,)))
    assert measure(head, rows(200, (0, 1), seed=1)).accuracy > 0.95


def test_a_rare_or_unseen_class_does_not_hold_back_the_rest():
    head = fitted(rows(150, (0.5, 0.49, 0.01, 0), words=True))
    assert measure(head, rows(300, (0.5, 0.5, 0, 0), words=True, seed=1)).accuracy > 0.97


def test_the_objective_moves_the_choice_and_not_the_probabilities():
    base, test = (rows(1500, (0.1, 0.9), 0.7, seed=s, positive=(0,), texts=None, embeddings=None) for s in (0, 1))
    got = {objective: measure(fitted(replace(base, objective=objective)), test) for objective in OBJECTIVES}
    assert len({figures.brier for figures in got.values()}) == 1
    assert got["f1"].f1 > got["accuracy"].f1
    assert got["recall"].recall > got["f1"].recall > got["precision"].recall
    assert got["balanced_accuracy"].balanced_accuracy > got["accuracy"].balanced_accuracy + 0.1


def test_fits_repeat_and_a_prediction_does_not_depend_on_its_batch():
    training = rows(200, (0.3, 0.3, 0.4), 1, vectors=2)
    training = replace(
        training, texts=[f"{t} k{training.labels[r] if r % 2 else ''}z" for r, t in enumerate(training.texts)]
    )
    head = fitted(training)
    assert head.uses_ngrams and head.uses_embeddings and head.to_bytes() == fit_head(training)
    columns = zip(training.answers, training.texts, training.embeddings, strict=True)
    alone = [head.predict([answers], text_features([text], [vector]))[0] for answers, text, vector in columns]
    assert np.abs(alone - predict(head, training)).max() < 1e-12


def test_blank_texts_fit_and_predict():
    training = rows(40, answer=3, texts=[""] * 40, embeddings=np.zeros((40, 8)))
    assert measure(fitted(training), training).accuracy > 0.9


def test_a_head_of_77_classes_takes_a_few_megabytes():
    assert len(fit_head(rows(1000, [1 / 77] * 77, words=True, vectors=4))) < 4_000_000


def test_damaged_bytes_are_a_storage_error():
    with pytest.raises(StorageError, match="damaged"):
        Head.from_bytes(fit_head(rows(20))[:-50])


def test_refits_get_rarer_but_never_stop():
    gaps = [next_refit(count) - count for count in (10, 100, 1000, 10**5, 10**7)]
    assert gaps == sorted(gaps) and gaps[0] < 10 and gaps[-1] == gaps[-2] <= MAX_ROWS


def test_refits_come_close_together_after_a_surge_of_errors_and_then_thin_out():
    counts = [50_000]
    for _ in range(8):
        counts.append(next_refit(counts[-1], surged_at=50_000))
    assert np.diff(counts).tolist() == [50, 50, 100, 200, 400, 800, 1600, MAX_ROWS]


def test_serving_a_head_imports_neither_scipy_nor_scikit_learn():
    code = "import sys, cyclotron_actors.learning.head; sys.exit(bool({'scipy', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("count", [16, 40, 400])
def test_a_head_that_knows_nothing_does_not_call_everything_positive(count):
    noise = {"shares": (0.25, 0.75), "positive": (0,), "texts": None, "embeddings": None}
    scores = [measure(fitted(rows(count, seed=seed, **noise)), rows(300, seed=99, **noise)) for seed in range(8)]
    assert np.median([score.accuracy for score in scores]) > 0.6
