import pickle
import sys

import pytest

from cyclotron_actors.domain.errors import ProviderDown, RequestRejected
from cyclotron_actors.providers.base import BlockingProvider
from tests.support.model_servers import laya_reply, recording_server
from tests.support.questions import PLAIN, RICH, STATE, answers_of, with_labels


async def test_context_goes_in_the_state_of_its_own_request(build, laya_package):
    laya = build("laya", name="multilingual")
    assert isinstance(laya, BlockingProvider) and laya_package.loads == []
    await answers_of(laya, STATE, [RICH, PLAIN, with_labels(3)])
    rich, plain = laya_package.calls
    assert rich["state"] == {
        "item": STATE,
        "rubric for tech": RICH.rubric,
        "examples": [{"item": {"text": "Lovely weather"}, "label": "other"}],
        "current date and time": RICH.current_datetime,
    }
    assert rich["questions"]["q0"]["instructions"] == RICH.instructions
    assert (plain["state"], len(plain["questions"])) == (STATE, 2)
    assert laya_package.loads == ["multilingual"] and pickle.loads(pickle.dumps(laya)).identity == laya.identity


async def test_criteria_that_would_be_cut_move_to_the_state(build, laya_package):
    question = PLAIN.but(criteria={"yes": "something is down " * 20})
    await answers_of(build("laya"), STATE, [question])
    (call,) = laya_package.calls
    assert call["state"]["criteria"] == question.criteria
    assert call["questions"]["q0"]["criteria"] == {"yes": None, "no": None}


@pytest.mark.parametrize(
    ("state", "question"),
    [(STATE, PLAIN.but(instructions="Is it so? " * 80)), (STATE, with_labels(90)), ({"text": "word " * 900}, PLAIN)],
)
def test_what_would_be_cut_is_refused_before_asking(build, state, question):
    with pytest.raises(RequestRejected, match="tokens"):
        build("laya").split(state, [question])


async def test_a_reported_cut_is_an_error_until_the_window_is_wider(build, laya_package):
    long = {"text": "word " * 500}
    with pytest.raises(RequestRejected, match="only part"):
        await answers_of(build("laya"), long, [PLAIN])
    assert await answers_of(build("laya", context_tokens=1024), long, [PLAIN])


async def test_a_server_that_hides_cuts_is_trusted_only_with_short_items(build):
    async with recording_server(lambda asked: laya_reply("", asked["questions"]) | {"usage": {}}) as strict:
        laya = build("laya", base_url=strict.url)
        assert await answers_of(laya, STATE, [PLAIN])
        with pytest.raises(RequestRejected, match="LAYA_JEV_STRICT"):
            await answers_of(laya, {"text": "word " * 400}, [PLAIN])


def test_a_request_holds_at_most_64_questions_and_512_labels(build):
    laya = build("laya")
    assert [len(group) for group in laya.split(STATE, [PLAIN] * 70)] == [64, 6]
    assert [len(group) for group in laya.split(STATE, [with_labels(20)] * 30)] == [25, 5]


async def test_a_missing_package_names_the_extra(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "laya", None)
    with pytest.raises(ProviderDown, match=r"\[laya\]"):
        await build("laya").ask(STATE, [PLAIN])
