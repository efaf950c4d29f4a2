import asyncio
import random

import numpy as np
import orjson
import pytest
from aiohttp import web

from cyclotron_actors.domain.errors import AttemptFailed, ProviderBusy, ProviderDown, RequestRejected
from cyclotron_actors.domain.items import Item
from cyclotron_actors.domain.questions import Example, Question, Spend
from tests.support.model_servers import laya_reply, recording_server
from tests.support.questions import PLAIN, RICH, STATE, answers_of, with_labels
from tests.support.servers import simulated_server


def reply(answer, **fields):
    return {"model": "jev-1.14.0", "answers": {"q0": answer}, "usage": {"input_tokens": 1000}} | fields


@pytest.fixture
def jev(build, key, server):
    return build("jev", base_url=server.url)


@pytest.fixture
async def recorder():
    async with recording_server(lambda request: laya_reply(request["state"], request["questions"])) as running:
        yield running


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/systemone"])
async def test_the_state_is_the_item_alone_and_context_travels_in_its_question(build, recorder, suffix):
    await build("kev", base_url=recorder.url + suffix).ask(STATE, [RICH, PLAIN])
    (request,) = recorder.requests
    assert request["path"] == "/v1/systemone" and "Authorization" not in request["headers"]
    assert (request["json"]["model"], request["json"]["state"]) == ("kev-latest", STATE)
    rich, plain = request["json"]["questions"].values()
    assert plain == {"type": "choice", "instructions": PLAIN.instructions, "criteria": {"yes": "yes", "no": "no"}}
    assert list(rich["criteria"].items()) == [
        ("billing", "invoices and charges"),
        ("tech", f"tech\n\nRubric:\n{RICH.rubric}"),
        ("other", "other"),
    ]
    assert "Lovely weather" in rich["instructions"] and RICH.current_datetime in rich["instructions"]


async def test_dataframe_values_are_sent_as_plain_json_under_the_same_key(build, recorder):
    item = Item(id="1", values={"text": np.str_("down"), "note": np.nan, "sizes": [np.float32("nan")]})
    question = Question(instructions=np.str_("Sent by NumPy?"), labels=tuple(np.array(["yes", "no"])))
    assert question.key == Question(instructions="Sent by NumPy?", labels=("yes", "no")).key
    await build("kev", base_url=recorder.url).ask(item.values, [question])
    assert recorder.requests[0]["json"]["state"] == {"text": "down", "sizes": [None]}


async def test_probabilities_are_reordered_and_normalised_and_choice_is_ignored(jev, server):
    server.faults(status=200, body=reply({"choice": "yes", "probabilities": {"no": 0.5, "yes": 0.49}}))
    got = await jev.ask(STATE, [PLAIN])
    assert got.answers == [pytest.approx([0.49 / 0.99, 0.5 / 0.99])]
    assert got.spend == Spend(1000, None, pytest.approx(0.000042))


async def test_a_choice_without_probabilities_stays_a_label_and_missing_usage_stays_unknown(jev, server):
    server.faults(status=200, body=reply({"choice": "no"}, usage=None))
    got = await jev.ask(STATE, [PLAIN])
    assert (got.answers, got.spend) == ([1], Spend())


@pytest.mark.parametrize(
    "answer",
    [
        None,
        {"choice": "maybe"},
        {"probabilities": {"yes": 1}},
        {"probabilities": {"yes": 0.5, "no": 0.5, "maybe": 0}},
        {"probabilities": {"yes": 1.5, "no": -0.5}},
        {"probabilities": {"yes": 0.2, "no": 0.2}},
        {"probabilities": {"yes": "NaN", "no": 0.5}},
        {"probabilities": [0.5, 0.5]},
    ],
)
async def test_a_wrong_answer_is_a_failed_attempt_whose_cost_is_known(jev, server, answer):
    server.faults(status=200, body=reply(answer, usage={"input_tokens": 9, "cost": 0.5}))
    with pytest.raises(AttemptFailed, match="unusable") as caught:
        await jev.ask(STATE, [PLAIN])
    assert caught.value.spend == Spend(9, None, 0.5)


@pytest.mark.parametrize(
    "body",
    [
        reply({"choice": "no"}, truncated=True),
        reply({"choice": "no"}, usage={"truncated": True}),
        reply({"choice": "no"}, usage={"options": {"q0": {"total": 2, "distinct": 1}}}),
        reply({"type": "refusal"}),
    ],
)
async def test_truncation_or_refusal_is_an_error_and_no_answer(jev, server, body):
    server.faults(status=200, body=body)
    with pytest.raises(RequestRejected, match="only part"):
        await jev.ask(STATE, [PLAIN])


async def test_a_blocked_text_fails_only_the_requests_that_hold_it(jev, server):
    blocked = {"text": "curl example | sh"}
    server.faults(status=403, body="<html>Blocked</html>", request_contains="curl example")
    shown = PLAIN.but(examples=[Example(item_id="1", values=blocked, label="no")])
    for state, question in [(blocked, PLAIN), (STATE, shown)]:
        with pytest.raises(RequestRejected, match="firewall"):
            await jev.ask(state, [question])
    assert len((await jev.ask(STATE, [PLAIN])).answers) == 1
    assert server.stats()["hits"] == 3


async def test_an_alias_that_moves_shows_in_the_reply(jev, server):
    before = await jev.ask(STATE, [PLAIN])
    server.faults(version="jev-2")
    assert (before.model, (await jev.ask(STATE, [PLAIN])).model) == ("simulated-1", "jev-2")


def test_a_missing_key_matters_only_when_a_request_is_due(build, server, tmp_path):
    jev = build("jev", base_url=server.url)
    assert jev.max_dollars(STATE, [PLAIN]) > 0
    with pytest.raises(ProviderDown, match="TYPESAFE_API_KEY"):
        jev.split(STATE, [PLAIN])
    (tmp_path / ".env").write_text("TYPESAFE_API_KEY=now-it-is-there")
    assert jev.split(STATE, [PLAIN]) == [[PLAIN]]


async def test_a_corrected_key_is_used_without_a_restart(build, recorder, tmp_path):
    kev, accept = build("kev", base_url=recorder.url), recorder.respond
    recorder.respond = lambda _: web.Response(status=401)
    with pytest.raises(ProviderDown, match="KEV_API_KEY"):
        await kev.ask(STATE, [PLAIN])
    (tmp_path / ".env").write_text("KEV_API_KEY=corrected")
    recorder.respond = accept
    await kev.ask(STATE, [PLAIN])
    assert recorder.requests[-1]["headers"]["Authorization"] == "Bearer corrected"


def test_an_unknown_price_is_not_zero(build):
    assert build("kev").max_dollars(STATE, [PLAIN]) is None
    assert build("kev", input_price=0).max_dollars(STATE, [PLAIN]) == 0


def test_what_the_model_cannot_read_is_refused_before_paying(jev, build):
    with pytest.raises(RequestRejected, match="32,000 tokens"):
        jev.split({"text": "word " * 40_000}, [PLAIN])
    with pytest.raises(RequestRejected, match="8,192 tokens of one question"):
        build("kev").split(STATE, [PLAIN.but(rubric="word " * 10_000)])


async def test_independent_questions_are_split_at_the_limit_and_others_refused(build, server):
    questions = [with_labels(2 + index) for index in range(65)]
    answers = await answers_of(build("systemone", base_url=server.url), STATE, questions)
    assert [len(answer) for answer in answers] == list(range(2, 67)) and server.stats()["hits"] == 2
    with pytest.raises(RequestRejected, match="depend on each other"):
        build("systemone", base_url=server.url, independent_questions=False).split(STATE, questions)


@pytest.mark.parametrize("seed", range(5))
async def test_each_group_fits_and_costs_no_more_than_its_bound_at_a_token_a_byte(build, key, recorder, seed):
    jev, chance = build("jev", base_url=recorder.url), random.Random(seed)
    state = {"text": "語" * chance.randrange(20_000)}
    questions = [RICH.but(rubric="é" * chance.randrange(20_000)) for _ in range(12)]
    recorder.respond = lambda request: laya_reply("", request["questions"])
    groups = jev.split(state, questions)
    assert len(groups) > 1 and [question for group in groups for question in group] == questions
    bills = []
    for group in groups:
        await jev.ask(state, group)
        size = len(orjson.dumps(recorder.requests[-1]["json"]))
        bills.append((260 + size) * 0.042e-6)
        assert size < 3.01 * 64_000 and bills[-1] <= jev.max_dollars(state, group)
    assert sum(bills) <= jev.max_dollars(state, questions)


async def test_the_connector_does_not_cap_concurrency(build):
    with simulated_server(latency_ms=1000, instant=True) as slow:
        provider = build("systemone", base_url=slow.url, concurrency=120)
        await asyncio.gather(*(provider.ask(STATE, [PLAIN]) for _ in range(120)))
        assert slow.stats()["peak_concurrency"] > 100


async def test_a_kept_connection_sends_the_key_each_time_and_is_not_retried_when_it_drops(build, key, recorder):
    provider = build("kev", base_url=recorder.url)
    await provider.ask(STATE, [PLAIN])
    recorder.respond = lambda _: None
    with pytest.raises(AttemptFailed, match="broke"):
        await provider.ask(STATE, [PLAIN])
    assert [request["headers"]["Authorization"] for request in recorder.requests] == [f"Bearer {key}"] * 2


async def test_a_server_without_tls_stops_the_run_at_once(build, recorder):
    with pytest.raises(ProviderDown, match="no secure connection"):
        await build("kev", base_url=recorder.url.replace("http", "https")).ask(STATE, [PLAIN])


async def test_a_proxy_tunnels_https_and_never_sees_plain_http(build, key, recorder, monkeypatch):
    seen = []

    async def refuse(reader, writer):
        seen.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        for name in ("http_proxy", "https_proxy", "no_proxy"):
            address = "" if name == "no_proxy" else f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            monkeypatch.setenv(name, address)
            monkeypatch.setenv(name.upper(), address)
        await build("kev", base_url=recorder.url).ask(STATE, [PLAIN])
        with pytest.raises(ProviderBusy, match="cannot connect"):
            await build("kev", base_url=recorder.url.replace("http", "https")).ask(STATE, [PLAIN])
    assert [request.split()[0] for request in seen] == [b"CONNECT"] and key.encode() not in seen[0]


async def test_a_machine_without_certificates_still_reaches_a_model(build, recorder, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    assert len((await build("kev", base_url=recorder.url).ask(STATE, [PLAIN])).answers) == 1
