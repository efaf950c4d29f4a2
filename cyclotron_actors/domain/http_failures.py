"""What an HTTP failure means for the request, the bill and the run. Shared by decision models and optimizers."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import orjson
from pydantic import SecretStr

from .errors import AttemptFailed, ProviderBusy, ProviderDown, ProviderError, RequestRejected
from .keys import mask

HEADERS = ("content-type", "retry-after", "retry-after-ms")
"""Those that `http_failure` reads."""

_LONGEST_WAIT_SECONDS = 300.0
_LONGEST_QUOTE = 300
_HTML = re.compile(r"<(!doctype|html|head|body)\b", re.I)
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|credit|fund|balance)|billing_error|credit balance", re.I)
_UNKNOWN_MODEL = re.compile(r"model_not_found|(unknown|invalid|no such) model|api_usage_error.*\bmodel\b", re.I)


def http_failure(
    source: str,
    status: int,
    body: bytes | str,
    headers: Mapping[str, str] | None = None,
    secrets: Iterable[SecretStr | None] = (),
    key_name: str = "it",
) -> ProviderError:
    """The error for a reply that is not a success. `source` names the server to the user."""
    named = {name.lower(): value for name, value in (headers or {}).items()}
    text = body.decode(errors="replace") if isinstance(body, bytes) else body
    try:
        detail, html = _detail(orjson.loads(text)), False
    except (orjson.JSONDecodeError, RecursionError):
        html = "html" in named.get("content-type", "") or bool(_HTML.search(text))
        detail = "an HTML page" if html else text
    said = f"{source} answered {status}" + (f" ({quoted(detail, secrets)})" if detail.strip() else "")

    if status == 403 and html:
        return RequestRejected(f"{said}: a firewall in front of it blocked this request's text")
    spent = status == 429 and re.search(r"credits?\b(?! card)", detail, re.I)
    if status == 402 or spent or (status in (400, 403, 429) and _NO_CREDIT.search(detail)):
        return ProviderDown(f"{said}: the account has no credit left; add some, then run the same command again")
    if status in (401, 403, 407):
        return ProviderDown(f"{said}: the key is missing or wrong; set {key_name} in the environment or .env")
    if status in (404, 405, 410, 501) or (status == 400 and _UNKNOWN_MODEL.search(detail)):
        return ProviderDown(f"{said}: check the model's name and base_url")
    if status < 400:
        return ProviderDown(f"{said}: redirects are not followed; set base_url to the address that serves the model")
    retry_after = _retry_after(named)
    # A 503 that says when to come back was turned away at the door. Any other may have been worked on.
    if status in (429, 529) or (status == 503 and retry_after is not None):
        return ProviderBusy(f"{said}: it is busy", retry_after)
    return AttemptFailed(said) if status >= 500 or status in (408, 409) else RequestRejected(said)


def quoted(text: str, secrets: Iterable[SecretStr | None] = ()) -> str:
    """Another program's words, fit for a message: no key, no control characters, one short line."""
    line = " ".join(mask(text, secrets).split())
    shown = "".join(character for character in line[:_LONGEST_QUOTE] if character.isprintable())
    return shown + "…" * (len(line) > _LONGEST_QUOTE)


def _detail(body: object) -> str:
    """The words of an error body. Other fields are left out, since they may repeat the whole request."""
    if isinstance(body, list):
        return "; ".join(map(_detail, body[:5]))
    if not isinstance(body, dict):
        return "" if body is None else str(body)
    place = ".".join(map(str, body["loc"])) if isinstance(body.get("loc"), list) else ""
    kinds = [body.get(name) for name in ("error_type", "code", "type") if not place]
    words = [_detail(body.get(name)) for name in ("detail", "error", "message", "msg")]
    return ": ".join(dict.fromkeys(part for part in (place, *kinds, *words) if part and isinstance(part, str)))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, in_seconds in (
        ("retry-after-ms", lambda value: float(value) / 1000),
        ("retry-after", float),
        ("retry-after", lambda value: parsedate_to_datetime(value).timestamp() - time.time()),
    ):
        with suppress(KeyError, ValueError, OverflowError):
            return min(_LONGEST_WAIT_SECONDS, max(0.0, in_seconds(headers[name])))
    return None
