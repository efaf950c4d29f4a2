import pickle

import pytest

from cyclotron_actors.domain.errors import AttemptFailed, ProviderBusy, ProviderDown, RequestRejected
from cyclotron_actors.domain.optimizer_settings import OptimizerSettings
from cyclotron_actors.optimizer.transports import Completion, OptimizerAgent, build_transport
from tests.support.planted import completion, llm_server

MESSAGES = [{"role": "user", "content": "JSON, please"}]
KEY = "sk-test-0123456789"


@pytest.fixture(params=[("openai", "scripted"), ("litellm", "openai/scripted")], ids=lambda pair: pair[0])
def settings(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return {"transport": request.param[0], "model": request.param[1]}


async def call(settings, url):
    transport = pickle.loads(pickle.dumps(build_transport(OptimizerSettings(**settings, base_url=url))))
    try:
        return await transport.complete(MESSAGES)
    finally:
        await transport.close()


async def test_a_reply_comes_back_with_its_tool_calls_and_cost(settings):
    tool = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    with llm_server(lambda _: (200, completion('{"ideas": []}', tool_calls=[tool]))) as server:
        reply = await call(settings | {"input_price": 2, "output_price": 10}, server.url)
    assert (reply.content, reply.tool_calls[0]["function"]["name"]) == ('{"ideas": []}', "look")
    assert (reply.spend.input_tokens, reply.spend.output_tokens, reply.spend.dollars) == (100, 20, 0.0004)
    (hit,) = server.hits
    assert (hit["path"], hit["messages"], hit["authorization"]) == ("/v1/chat/completions", MESSAGES, f"Bearer {KEY}")
    assert hit["response_format"] == {"type": "json_object"}


async def test_missing_usage_is_unknown_and_null_content_is_kept(settings):
    body = {name: part for name, part in completion(None).items() if name != "usage"}
    with llm_server(lambda _: (200, body)) as server:
        reply = await call(settings, server.url)
    assert (reply.content, reply.spend.input_tokens, reply.spend.dollars) == (None, None, None)


@pytest.mark.parametrize(
    ("status", "code", "error"),
    [
        (500, "fault", AttemptFailed),
        (429, "rate_limit", ProviderBusy),
        (429, "insufficient_quota", ProviderDown),
        (401, "invalid_api_key", ProviderDown),
        (400, "context_length_exceeded", RequestRejected),
    ],
)
async def test_a_failure_is_one_hit_and_never_quotes_the_key(settings, status, code, error):
    body = {"error": {"code": code, "message": f"you sent {KEY}"}}
    with llm_server(lambda _: (status, body)) as server, pytest.raises(error) as raised:
        await call(settings, server.url)
    assert len(server.hits) == 1
    assert KEY not in str(raised.value)


async def test_a_reply_that_is_no_completion_is_a_failed_attempt(settings):
    with llm_server(lambda _: (200, {"hello": 1})) as server, pytest.raises(AttemptFailed):
        await call(settings, server.url)


def test_a_vendors_key_does_not_follow_a_config_to_another_host(settings, monkeypatch):
    transport = build_transport(OptimizerSettings(**settings, base_url="https://llm.example/v1"))
    assert transport._key().get_secret_value() != KEY
    monkeypatch.setenv("OPTIMIZER_API_KEY", "its-own-key")
    assert transport._key().get_secret_value() == "its-own-key"


async def test_an_agent_may_be_plain_or_async_and_its_errors_are_failed_attempts():
    async def slow(messages):
        return Completion("{}", "stop")

    assert (await OptimizerAgent(lambda messages: {"ideas": []}).complete(MESSAGES)).content == '{"ideas":[]}'
    assert (await OptimizerAgent(slow).complete(MESSAGES)).finish_reason == "stop"
    for broken in (lambda messages: 1 / 0, lambda messages: 7):
        with pytest.raises(AttemptFailed):
            await OptimizerAgent(broken).complete(MESSAGES)


def test_agents_with_different_source_do_not_share_replies():
    first = OptimizerAgent(lambda messages: "a")
    second = OptimizerAgent(lambda messages: "b")
    assert first.identity != second.identity
