import sys
from types import SimpleNamespace

import pytest

from cyclotron_actors.domain.model_settings import ModelSettings
from cyclotron_actors.providers.factory import build_provider
from tests.support.model_servers import laya_reply
from tests.support.servers import simulated_server

KEY_NAMES = ("TYPESAFE", "KEV", "LAYA", "SYSTEMONE", "CHAT", "OPENAI", "ANTHROPIC")


@pytest.fixture(autouse=True)
def _no_real_keys(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in KEY_NAMES:
        monkeypatch.delenv(f"{name}_API_KEY", raising=False)


@pytest.fixture
def key(monkeypatch):
    """One key, set for every provider."""
    planted = "sk-planted/0123456789"
    for name in KEY_NAMES:
        monkeypatch.setenv(f"{name}_API_KEY", planted)
    return planted


@pytest.fixture
async def build():
    """Builds providers from settings, and closes them afterwards."""
    built = []

    def one(provider, **settings):
        built.append(build_provider(ModelSettings(provider=provider, **settings)))
        return built[-1]

    yield one
    for provider in built:
        await provider.close()


@pytest.fixture
def server():
    with simulated_server() as running:
        yield running


@pytest.fixture
def laya_package(monkeypatch):
    """A module with the calls that Laya documents. `.loads` and `.calls` keep what it was given."""

    def predict(state, questions, max_len=None):
        package.calls.append({"state": state, "questions": questions})
        return laya_reply(state, questions, max_len)

    def load(name):
        package.loads.append(name)
        return SimpleNamespace(predict=predict)

    package = SimpleNamespace(load=load, loads=[], calls=[])
    monkeypatch.setitem(sys.modules, "laya", package)
    return package
