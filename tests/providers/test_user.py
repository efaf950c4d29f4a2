import asyncio
import pickle
import threading

import numpy as np
import pytest

from cyclotron_actors.domain.errors import AttemptFailed, InvalidInput, ProviderBusy
from cyclotron_actors.providers.base import Capabilities
from cyclotron_actors.providers.user import BatchedDecisionModel, UserModel
from tests.support.questions import PLAIN, STATE


class Gives:
    identity = "gives-1"

    def __init__(self, result):
        self.result = result

    async def classify_many(self, state, questions):
        state.clear()
        if isinstance(self.result, Exception):
            raise self.result
        return dict.fromkeys(questions, self.result)


@pytest.mark.parametrize(
    ("result", "answer"), [({"no": np.float32(0.25), "yes": 0.75}, [0.75, 0.25]), (np.str_("no"), 1)]
)
async def test_probabilities_and_bare_labels_pass_and_the_item_is_unharmed(result, answer):
    state = dict(STATE)
    assert isinstance(Gives(result), BatchedDecisionModel)
    assert (await UserModel(Gives(result)).ask(state, [PLAIN])).answers == [answer] and state == STATE


@pytest.mark.parametrize("result", ["maybe", None, 1, [0.5, 0.5], {"yes": 1}, {"yes": float("nan"), "no": 1}])
async def test_a_wrong_result_is_a_failed_attempt_that_says_what_to_return(result):
    with pytest.raises(AttemptFailed, match="return a label"):
        await UserModel(Gives(result)).ask(STATE, [PLAIN])


async def test_our_errors_keep_their_kind_and_none_shows_a_key(key):
    with pytest.raises(AttemptFailed, match=r"RuntimeError: bad \[key\]"):
        await UserModel(Gives(RuntimeError(f"bad {key}"))).ask(STATE, [PLAIN])
    with pytest.raises(ProviderBusy, match=r"^wait \[key\]$") as caught:
        await UserModel(Gives(ProviderBusy(f"wait {key}", 3))).ask(STATE, [PLAIN])
    assert pickle.loads(pickle.dumps(caught.value)).retry_after == 3


async def test_a_plain_method_runs_off_the_loop_at_its_declared_concurrency():
    class Meets:
        identity, capabilities, meeting = "meets", Capabilities(concurrency=12), threading.Barrier(12)

        def classify_many(self, state, questions):
            self.meeting.wait(timeout=20)
            return dict.fromkeys(questions, "yes")

    model = UserModel(Meets())
    replies = await asyncio.gather(*(model.ask(STATE, [PLAIN]) for _ in range(12)))
    assert [reply.answers for reply in replies] == [[0]] * 12
    await model.close()


def test_an_object_of_another_shape_is_told_what_it_lacks():
    with pytest.raises(InvalidInput, match="identity"):
        UserModel(object())
