import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cyclotron_actors.learning.text import WORD_SPAN, ngram_spans, text_features


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=30), min_size=1, max_size=40))
def test_a_texts_ngrams_do_not_depend_on_its_batch(texts):
    batch = text_features(texts, None)
    for row, text in enumerate(texts):
        alone, taken = text_features([text], None), slice(*batch.offsets[row : row + 2])
        assert np.array_equal(alone.buckets, batch.buckets[taken]) and np.array_equal(alone.counts, batch.counts[taken])


def test_ngrams_are_words_pairs_and_runs_of_characters_whatever_the_case_or_spacing():
    normal, starts, ends, _ = ngram_spans("A \n\uff22")
    grams = [normal[start:end] for start, end in zip(starts, ends, strict=True)]
    assert grams == [" a ", "a b", " b ", " a b", "a b ", " a b ", "a", "b", "a b"]


def test_the_hash_that_stored_heads_depend_on_is_fixed():
    assert text_features(["hi"], None).buckets.tolist() == [23561, 299443, 391298, 999067]


def test_a_very_long_text_gives_only_the_ngrams_of_its_start():
    text = " ".join(map(str, range(100_000)))
    assert np.array_equal(text_features([text], None).buckets, text_features([text[:WORD_SPAN]], None).buckets)
