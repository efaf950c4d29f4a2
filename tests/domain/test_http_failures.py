import time
from email.utils import formatdate

import orjson
import pytest
from pydantic import SecretStr

from cyclotron_actors.domain.errors import AttemptFailed, ProviderBusy, ProviderDown, RequestRejected
from cyclotron_actors.domain.http_failures import http_failure

INVALID = [{"loc": ["body", "state"], "msg": "Field required", "type": "missing", "input": "private text"}]


@pytest.mark.parametrize(
    ("status", "body", "kind", "words"),
    [
        (400, {"detail": "Too many options"}, RequestRejected, "(Too many options)"),
        (400, {"detail": {"error_type": "max_tokens_exceeded"}}, RequestRejected, "(max_tokens_exceeded)"),
        (422, {"detail": INVALID}, RequestRejected, "(body.state: Field required)"),
        (400, {"detail": {"error_type": "api_usage_error", "message": "Unknown model x"}}, ProviderDown, "name"),
        (403, {"detail": "Not authenticated"}, ProviderDown, "key"),
        (403, "<!DOCTYPE html><title>Attention</title>", RequestRejected, "firewall"),
        (402, {"detail": {"error_type": "billing_error"}}, ProviderDown, "no credit"),
        (429, {"error": {"code": "insufficient_quota", "message": "See your plan"}}, ProviderDown, "no credit"),
        (429, {"detail": "You are out of credits"}, ProviderDown, "no credit"),
        (429, {"error": {"message": "Slow down, or add a credit card at /billing"}}, ProviderBusy, "Slow down"),
        (529, {"detail": {"error_type": "system_overloaded"}}, ProviderBusy, "system_overloaded"),
        (404, "", ProviderDown, "base_url"),
        (408, "", AttemptFailed, "408"),
        (413, "", RequestRejected, "413"),
        (502, "<html>Bad gateway</html>", AttemptFailed, "502"),
        (503, "upstream reset", AttemptFailed, "upstream reset"),
    ],
)
def test_each_failure_has_its_kind_and_a_readable_message(status, body, kind, words):
    error = http_failure("the model", status, body if isinstance(body, str) else orjson.dumps(body))
    assert type(error) is kind and words in str(error)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After-Ms": "250", "Retry-After": "9"}, 0.25),
        ({"retry-after": "1e99"}, 300),
        ({"retry-after": "-1"}, 0),
        ({"retry-after": "nan"}, 0),
        ({"retry-after": "soon"}, None),
    ],
)
def test_the_wait_is_read_and_bounded(headers, seconds):
    assert http_failure("the model", 429, "", headers).retry_after == seconds


def test_the_wait_may_be_a_date():
    headers = {"Retry-After": formatdate(time.time() + 200, usegmt=True)}
    assert 100 < http_failure("the model", 429, "", headers).retry_after <= 200


def test_a_long_body_is_cut_with_no_part_of_the_key_and_no_control_character():
    body = b"\x1b[2J\xff" + b"x" * 285 + b"sk-planted-0123456789" + b"y" * 10_000
    message = str(http_failure("the model", 500, body, secrets=[SecretStr("sk-planted-0123456789")]))
    assert "sk-" not in message and message.isprintable() and len(message) < 400
