import numpy as np
import pytest

from cyclotron_actors.learning.blocks import EmbeddingBlock, NgramBlock
from cyclotron_actors.learning.head import Head
from cyclotron_actors.learning.text import text_features
from cyclotron_actors.server.trace_weights import Texts, weights_of

TEXTS = ["Refund, refund now", "", "où est ma FACTURE?", "down"]
ANSWERS = [[[0.2, 0.5, 0.3], 1], [0, [0.4, 0.6]], [[0.9, 0.05, 0.05], 0], [2, 1]]
LABELS = [1, 0, 2, 2]


def random_head(generator, known=TEXTS):
    buckets = np.unique(text_features(known, None).buckets)
    table = generator.normal(size=(len(buckets) + 1, 3)).astype(np.float16)
    table[0] = 0
    vectors = text_features(None, generator.normal(size=(5, 4))).embeddings
    embedding = EmbeddingBlock(vectors, generator.normal(size=(5, 3)).astype(np.float32))
    ngrams = NgramBlock(buckets, np.ones(len(table), np.float16), table)
    return Head({}, (3, 2), np.zeros(3), generator.normal(size=(5, 3)), None, embedding, ngrams)


def test_an_items_weights_do_not_depend_on_its_batch():
    head, embeddings = random_head(generator := np.random.default_rng(0)), generator.normal(size=(4, 4))
    together = weights_of(head, ANSWERS, Texts(TEXTS, embeddings), LABELS, ["outage"])
    for row, weights in enumerate(together):
        one = slice(row, row + 1)
        assert weights_of(head, ANSWERS[one], Texts(TEXTS[one], embeddings[one]), LABELS[one], ["outage"]) == [weights]
    blocks = {"main answer", "answer to outage", "similar labelled items"}
    assert dict(together[0]).keys() == blocks | {'word "refund"', 'word "now"'}


def test_without_words_the_weights_add_up_to_the_log_odds_against_the_closest_rival():
    head, embeddings = random_head(generator := np.random.default_rng(1)), generator.normal(size=(4, 4))
    logs = np.log(head.predict(ANSWERS, text_features([""] * 4, embeddings)))
    found = weights_of(head, ANSWERS, Texts([""] * 4, embeddings), LABELS, ["outage"])
    for weights, own, label in zip(found, logs, LABELS, strict=True):
        assert sum(dict(weights).values()) == pytest.approx(own[label] - np.delete(own, label).max(), abs=1e-3)


def test_the_one_word_that_a_head_knows_weighs_most():
    head = random_head(np.random.default_rng(2), known=["facture"])
    head.ngrams.coefficients[1:] = [0, 0, 50]
    name, weight = weights_of(head, ANSWERS, Texts(TEXTS, np.ones((4, 4))), LABELS, ["outage"])[2][0]
    assert name == 'word "facture"' and weight > 0
