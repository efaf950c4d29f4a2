import pickle
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from cyclotron_actors.domain.errors import ProviderDown, RequestRejected
from cyclotron_actors.domain.questions import Example, Question
from cyclotron_actors.providers import encoder
from cyclotron_actors.providers.encoder import DEFAULT_ENCODER, Encoder
from cyclotron_actors.providers.local import MAX_CHARACTERS, LocalProvider

OUTAGE, PRAISE = "Our website is down and nobody can log in", "Thanks, I love the new colours"


def first(text, labels=("yes", "no"), instructions="Does this need an answer today?", **context):
    """The probability of the first label."""
    question = Question(instructions=instructions, labels=labels, **context)
    return LocalProvider().answer({"text": text}, [question]).answers[0][0]


def test_a_yes_or_no_question_is_answered_from_its_instructions_in_either_order():
    asked = {"instructions": "Is the website down?"}
    assert first(OUTAGE, **asked) > 0.5 > first(PRAISE, **asked)
    assert first(OUTAGE, ("No", "Yes"), **asked) == pytest.approx(1 - first(OUTAGE, **asked))


def test_label_names_and_criteria_say_what_a_label_means():
    assert first(OUTAGE, ("site_outage", "compliment")) > 0.8
    criteria = {"a": "thanks and praise", "b": "the site does not work"}
    assert first(PRAISE, ("a", "b"), criteria=criteria) > 0.7 > 0.3 > first(OUTAGE, ("a", "b"), criteria=criteria)


def test_each_sentence_of_a_rubric_speaks_for_its_own_label():
    assert first(OUTAGE, rubric="Website outages and login failures cannot wait.") > 0.8 > first(OUTAGE)
    assert first(OUTAGE, rubric="Answer no for website outages and login failures.") < 0.1
    assert first(OUTAGE, rubric="Yes, the site is down. Nobody can log in: no.") < 0.1
    rubric = "Login failures go to red. Thanks and compliments go to blue."
    assert first(OUTAGE, ("red", "blue"), rubric=rubric) > 0.8


def test_a_sentence_that_merely_uses_the_word_no_still_speaks_for_yes():
    assert first(OUTAGE, rubric="Outages where no one can log in to the website cannot wait.") > 0.8


def test_examples_pull_their_neighbours_but_never_themselves():
    def shown(text):
        return {"examples": (Example(item_id="1", values={"text": text}, label="yes"),)}

    assert first(OUTAGE, **shown("The site is offline, logins fail")) > first(OUTAGE) + 0.3
    assert first(OUTAGE, **shown(OUTAGE.upper())) == first(OUTAGE)


def test_an_item_past_the_limit_is_refused_before_it_is_encoded():
    with pytest.raises(RequestRejected, match="200,000"):
        LocalProvider().split({"text": "x" * (MAX_CHARACTERS + 1)}, [])


def test_a_vector_is_the_same_in_any_batch_and_after_pickling():
    together = Encoder().embed([PRAISE * 9, OUTAGE, ""])
    encoder._recent.clear()
    assert np.array_equal(pickle.loads(pickle.dumps(Encoder())).embed([OUTAGE])[0], together[1])
    assert together.dtype == np.float16 and Encoder().embed([]).shape == (0, 384)


def test_the_end_of_a_long_text_counts():
    start = f"{PRAISE}. " * 80
    plain, ending, outage = Encoder().embed([start, start + f"{OUTAGE}. " * 80, OUTAGE]).astype(float)
    assert ending @ outage > plain @ outage + 0.2


def test_a_fetched_model_loads_without_the_hub_and_from_a_folder(tmp_path, monkeypatch):
    expected = Encoder().embed([OUTAGE])
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    encoder._load.cache_clear()
    encoder._recent.clear()
    assert np.array_equal(Encoder().embed([OUTAGE]), expected)
    shutil.copytree(Path(encoder._find(DEFAULT_ENCODER, ["tokenizer.json"])).parent, tmp_path / "model")
    assert np.array_equal(Encoder(str(tmp_path / "model")).embed([OUTAGE]), expected)


def test_a_model_that_cannot_be_had_stops_work_and_names_the_fix(tmp_path, monkeypatch):
    def unreachable(*_):
        raise ConnectionError("token hf_secret")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    for name in ("nobody/nothing", str(tmp_path)):
        with pytest.raises(ProviderDown, match=r"model\.name") as caught:
            Encoder(name).embed(["x"])
        assert "hf_secret" not in str(caught.value)
