import random
import subprocess
import sys
from urllib.request import Request, urlopen

import aiohttp
import orjson
import pytest

from cyclotron_actors.domain.errors import AttemptFailed, ProviderBusy, ProviderDown, ProviderError
from cyclotron_actors.domain.questions import Example, Question
from cyclotron_actors.providers.simulated_server import SimulatedServer
from tests.support.questions import PLAIN, RICH, STATE

TOPICS = {"outage": "urgent", "crash": "urgent", "newsletter": "not urgent", "survey": "not urgent"}
BARE = Question(instructions="How pressing is it?", labels=("urgent", "not urgent"))


async def accuracy(provider, question, truth=TOPICS):
    topics = random.Random(0).choices(list(TOPICS), k=300)
    right = 0
    for number, topic in enumerate(topics):
        (answer,) = (await provider.ask({"text": f"Ticket {number} is about the {topic}"}, [question])).answers
        right += question.labels[answer.index(max(answer))] == truth[topic]
    return right / len(topics)


@pytest.mark.parametrize(
    "context",
    [
        {"rubric": "Outages, or a crash.", "rubric_label": "urgent"},
        {"rubric": "Newsletters and surveys.", "rubric_label": "not urgent"},
        {"rubric": "A survey or newsletter is not urgent. An outage or crash is urgent."},
        {"criteria": {"urgent": "an outage or a crash", "not urgent": "surveys, newsletters"}},
        {"examples": [Example(item_id=topic, values={"text": topic}, label=label) for topic, label in TOPICS.items()]},
    ],
)
async def test_context_that_says_the_rule_gives_better_answers(build, context):
    assert await accuracy(build("simulated"), BARE) < 0.6
    assert await accuracy(build("simulated"), BARE.but(**context)) > 0.8


async def test_a_supporting_question_finds_what_it_mentions_and_noise_blurs_it(build):
    truth = {topic: "yes" if topic == "outage" else "no" for topic in TOPICS}
    assert await accuracy(build("simulated", noise=0), PLAIN, truth) == 1
    assert 0.55 < await accuracy(build("simulated", noise=3), PLAIN, truth) < 0.8


async def test_faults_are_drawn_per_attempt_and_change_no_answer(build):
    faulty, expected = build("simulated", fault_rate=0.3, fault_status=429), await build("simulated").ask(STATE, [RICH])
    failures = 0
    for _ in range(200):
        try:
            assert await faulty.ask(STATE, [RICH]) == expected
        except ProviderBusy:
            failures += 1
    assert 40 < failures < 80


async def test_another_process_serves_the_very_same_answers(build):
    command = [sys.executable, "-m", "cyclotron_actors.providers.simulated_server", "--port", "0", "--seed", "7"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            served = await build("systemone", base_url=url).ask(STATE, [RICH, PLAIN])
            urlopen(Request(f"{url}/faults", orjson.dumps({"status": 402})), timeout=10).close()
            with pytest.raises(ProviderDown):
                await build("systemone", base_url=url).ask(STATE, [PLAIN])
            with urlopen(f"{url}/stats", timeout=10) as response:
                stats = orjson.loads(response.read())
        finally:
            process.terminate()
    assert served.answers == (await build("simulated", seed=7).ask(STATE, [RICH, PLAIN])).answers
    assert served.answers != (await build("simulated").ask(STATE, [RICH, PLAIN])).answers
    per_state = {orjson.dumps(STATE).decode(): 2}
    assert stats == {"hits": 2, "answered": 1, "questions": 3, "peak_concurrency": 1, "hits_per_state": per_state}


async def test_scripted_faults_take_the_hits_that_they_name(build, server):
    provider = build("systemone", base_url=server.url)

    async def outcome(text):
        try:
            return (await provider.ask({"text": text}, [PLAIN])).model
        except ProviderError as error:
            return type(error)

    server.faults(status=429, count=2)
    server.faults(disconnect=True, state_contains="cursed")
    server.faults(status=402, from_hit=5)
    expected = [ProviderBusy, ProviderBusy, AttemptFailed, "simulated-1", ProviderDown, ProviderDown]
    assert [await outcome(text) for text in ("a", "b", "cursed", "c", "d", "e")] == expected
    server.faults(heal=True, version="simulated-2")
    assert await outcome("cursed") == "simulated-2"


@pytest.mark.parametrize("instant", [False, True])
async def test_all_three_kinds_of_question_are_answered(instant):
    questions = {
        "a": {"type": "choice", "criteria": {"outage": None, "bill": {"about": "money"}}},
        "b": {"type": "noul", "instructions": "An outage?"},
        "c": {"type": "score", "criteria": ["calm", "worried", "outage"]},
    }
    async with SimulatedServer(instant=instant) as server, aiohttp.ClientSession(server.url) as session:
        response = await session.post("/v1/systemone", json={"model": "m", "state": "outage", "questions": questions})
        choice, noul, score = (await response.json())["answers"].values()
        assert (await session.post("/v1/systemone", data="[")).status == 422
    assert choice["choice"] == "outage" and 0.5 < noul["noul"] < 1
    assert 0 < score["score"] < 2 and list(score["legend"]) == list(score["probabilities"]) == ["0", "1", "2"]
