import os

import pytest
from pydantic import SecretStr

from cyclotron_actors.domain.errors import InvalidInput, ProviderDown
from cyclotron_actors.domain.keys import ambient_keys, mask, read_key
from cyclotron_actors.domain.model_settings import ModelSettings
from cyclotron_actors.domain.validation import validate


@pytest.fixture(autouse=True)
def _empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_the_environment_wins_over_the_file_and_is_left_alone(monkeypatch, tmp_path):
    assert read_key("PLANTED_KEY") is None
    (tmp_path / ".env").write_text('PLANTED_KEY="from-the-file"\n', encoding="utf-8-sig")
    assert read_key("PLANTED_KEY").get_secret_value() == "from-the-file"
    assert "PLANTED_KEY" not in os.environ
    assert mask("sent from-the-file", ambient_keys()) == "sent [key]"
    monkeypatch.setenv("PLANTED_KEY", " from-the-environment\n")
    assert read_key("PLANTED_KEY").get_secret_value() == "from-the-environment"


def test_a_key_that_cannot_be_a_header_is_refused_without_being_shown(monkeypatch):
    monkeypatch.setenv("PLANTED_KEY", "first-half\nsecond-half")
    with pytest.raises(ProviderDown, match="PLANTED_KEY") as caught:
        read_key("PLANTED_KEY")
    assert "half" not in str(caught.value)


def test_a_key_is_masked_in_each_spelling():
    assert mask(r"a/b+c a%2Fb%2Bc a\/b+c", [None, SecretStr(""), SecretStr("a/b+c")]) == "[key] [key] [key]"


@pytest.mark.parametrize(
    "url", ["https://me:hunter2@127.0.0.1", "http://127.0.0.1/?key=hunter2", "hunter2:80", "http://[hunter2"]
)
def test_an_address_with_credentials_or_no_scheme_is_refused_without_being_shown(url):
    with pytest.raises(InvalidInput, match="base_url") as caught:
        validate(ModelSettings, {"provider": "kev", "base_url": url}, "config")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "settings", [{"provider": "systemone"}, {"provider": "chat"}, {"base_url": "http://127.0.0.1"}]
)
def test_settings_that_name_no_model_say_what_to_add(settings):
    with pytest.raises(InvalidInput, match=r"add the|name the"):
        validate(ModelSettings, settings, "config")
