"""What every provider promises, and what every one that is reached over HTTP promises besides."""

import pickle
import socket
import subprocess
import sys
import traceback

import pytest
from aiohttp import web

from cyclotron_actors.domain.errors import AttemptFailed, ProviderBusy, ProviderDown, RequestRejected
from cyclotron_actors.providers.user import UserModel
from tests.support.model_servers import chat_reply, laya_reply, recording_server
from tests.support.questions import PLAIN, RICH, STATE, answers_of, with_labels

LIVE = ["jev", "kev", "systemone", "laya-server", "chat", "litellm"]


class FirstLabel:
    identity = "first-label"

    def classify_many(self, state, questions):
        return {name: question.labels[0] for name, question in questions.items()}


def _respond(request):
    return chat_reply() if "messages" in request else laya_reply(request["state"], request["questions"])


@pytest.fixture
async def stand_in():
    async with recording_server(_respond) as running:
        yield running


@pytest.fixture
def make(build, stand_in, key, laya_package, monkeypatch):
    def one(kind, url=stand_in.url, **settings):
        if kind == "user":
            return UserModel(FirstLabel())
        if kind == "litellm":
            monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
            return build("chat", name="openai/gpt-4o-mini", **settings)
        if kind in LIVE:
            return build(kind.removesuffix("-server"), **({"name": "a-model", "base_url": url} | settings))
        return build(kind, **settings)

    return one


@pytest.fixture(params=[*LIVE, "laya", "simulated", "local", "user"])
def provider(request, make):
    return make(request.param)


async def test_each_question_gets_a_distribution_or_a_label_in_order(provider):
    questions = [RICH, PLAIN, with_labels(5)]
    assert [question for group in provider.split(STATE, questions) for question in group] == questions
    for question, answer in zip(questions, await answers_of(provider, STATE, questions), strict=True):
        if type(answer) is int:
            assert 0 <= answer < len(question.labels)
        else:
            assert [type(share) for share in answer] == [float] * len(question.labels)
            assert min(answer) >= 0 and sum(answer) == pytest.approx(1)


async def test_an_answer_is_the_same_alone_and_beside_others(provider):
    assert provider.capabilities.independent_questions
    together = await answers_of(provider, STATE, [RICH, PLAIN])
    assert together[1] == pytest.approx((await answers_of(provider, STATE, [PLAIN]))[0], abs=1e-4)


async def test_a_copy_answers_alike(provider):
    copy = pickle.loads(pickle.dumps(provider))
    assert (copy.identity, copy.capabilities) == (provider.identity, provider.capabilities)
    assert await answers_of(copy, STATE, [RICH]) == await answers_of(provider, STATE, [RICH])
    await copy.close()


@pytest.mark.parametrize("kind", [*LIVE, "laya", "simulated"])
@pytest.mark.parametrize("labels", [1, 7])
def test_too_few_or_too_many_labels_are_refused_before_any_request(make, stand_in, kind, labels):
    with pytest.raises(RequestRejected, match="takes 2 to 6 labels"):
        make(kind, max_labels=6).split(STATE, [PLAIN, with_labels(labels)])
    assert stand_in.requests == []


@pytest.mark.parametrize("kind", [*LIVE, "laya", "simulated", "local"])
def test_how_a_model_is_driven_changes_its_capabilities_and_not_its_identity(make, kind):
    driven = make(kind, concurrency=3, requests_per_second=2, timeout_seconds=1, latency_ms=5, fault_rate=0.5)
    assert driven.identity == make(kind).identity
    assert (driven.capabilities.concurrency, driven.capabilities.requests_per_second) == (3, 2)
    assert driven.capabilities.live == driven.capabilities.billable == (kind in LIVE)


def test_identity_tells_providers_models_and_addresses_apart(make):
    others = [make("kev", name="another"), make("kev", url="http://127.0.0.1:1"), make("chat", logprobs=False)]
    others += [make("simulated", seed=1), make("simulated", noise=1)]
    identities = [provider.identity for provider in (*map(make, [*LIVE, "laya", "simulated", "user"]), *others)]
    assert len(set(identities)) == len(identities)


def test_building_providers_imports_no_model_library():
    script = """
import sys
from cyclotron_actors.providers.factory import ModelSettings, build_provider
for name in ("jev", "kev", "laya", "chat", "simulated"):
    build_provider(ModelSettings(provider=name, name="m"))
print({"litellm", "openai", "laya", "onnxruntime", "sklearn", "ray"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("kind", LIVE)
class TestOverHttp:
    async def test_the_key_is_sent_and_is_in_no_copy(self, make, stand_in, key, kind):
        provider = make(kind)
        await answers_of(provider, STATE, [PLAIN])
        assert [request["headers"]["Authorization"] for request in stand_in.requests] == [f"Bearer {key}"]
        assert key.encode() not in pickle.dumps(provider) and key not in repr(vars(provider))

    async def test_the_bill_is_within_the_bound(self, make, kind):
        provider = make(kind, input_price=2.0, output_price=0.0)
        spend = (await provider.ask(STATE, [RICH])).spend
        assert spend.dollars == pytest.approx(spend.input_tokens * 2e-6)
        assert 0 < spend.dollars <= provider.max_dollars(STATE, [RICH])

    @pytest.mark.parametrize(
        ("status", "expected"),
        [
            (400, RequestRejected),
            (422, RequestRejected),
            (401, ProviderDown),
            (402, ProviderDown),
            (429, ProviderBusy),
            (500, AttemptFailed),
        ],
    )
    async def test_a_failure_is_one_hit_and_never_shows_the_key(self, make, stand_in, key, kind, status, expected):
        stand_in.respond = lambda _: web.json_response({"error": {"message": f"we saw {key}"}}, status=status)
        with pytest.raises(expected, match=r"we saw \[key\]") as caught:
            await make(kind).ask(STATE, [PLAIN])
        assert len(stand_in.requests) == 1
        assert key not in "".join(traceback.format_exception(caught.value))
        assert type(pickle.loads(pickle.dumps(caught.value))) is expected

    async def test_a_busy_server_says_how_long_to_wait(self, make, stand_in, kind):
        stand_in.respond = lambda _: web.json_response({"detail": "full"}, status=503, headers={"Retry-After": "7"})
        with pytest.raises(ProviderBusy) as caught:
            await make(kind).ask(STATE, [PLAIN])
        assert (caught.value.retry_after, len(stand_in.requests)) == (7, 1)

    async def test_an_html_403_fails_only_its_item(self, make, stand_in, kind):
        stand_in.respond = lambda _: web.Response(status=403, text="<html>Blocked</html>", content_type="text/html")
        with pytest.raises(RequestRejected, match="firewall"):
            await make(kind).ask(STATE, [PLAIN])

    async def test_a_redirect_is_not_followed(self, make, stand_in, kind):
        if kind == "litellm":
            pytest.skip("LiteLLM's own HTTP clients follow redirects")
        stand_in.respond = lambda _: web.Response(status=307, text="moved", headers={"Location": "/elsewhere"})
        with pytest.raises(ProviderDown, match="redirect"):
            await make(kind).ask(STATE, [PLAIN])
        assert len(stand_in.requests) == 1

    @pytest.mark.parametrize("text", ["", "<html>", "null", "[]", "{}", '{"answers": 1, "choices": [], "usage": 2}'])
    async def test_a_malformed_success_counts_as_a_billed_attempt(self, make, stand_in, kind, text):
        stand_in.respond = lambda _: web.Response(text=text, content_type="application/json")
        with pytest.raises(AttemptFailed):
            await make(kind).ask(STATE, [PLAIN])
        assert len(stand_in.requests) == 1

    async def test_a_key_echoed_as_the_version_is_masked(self, make, stand_in, key, kind):
        stand_in.respond = lambda request: _respond(request) | {"model": key}
        provider = make(kind)
        for _ in range(2):
            assert key not in (await provider.ask(STATE, [PLAIN])).model

    async def test_a_dropped_connection_is_one_hit_that_may_have_been_billed(self, make, stand_in, kind):
        stand_in.respond = lambda _: None
        with pytest.raises(AttemptFailed):
            await make(kind).ask(STATE, [PLAIN])
        assert len(stand_in.requests) == 1

    async def test_a_failed_connect_is_certainly_unbilled(self, make, kind):
        with socket.socket() as bound_but_not_listening:
            bound_but_not_listening.bind(("127.0.0.1", 0))
            provider = make(kind, url=f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}")
            with pytest.raises(ProviderBusy, match="cannot connect"):
                await provider.ask(STATE, [PLAIN])

    async def test_a_timeout_may_have_been_billed(self, make, kind):
        with socket.create_server(("127.0.0.1", 0)) as silent:
            provider = make(kind, url=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout_seconds=0.6)
            with pytest.raises(AttemptFailed):
                await provider.ask(STATE, [PLAIN])
