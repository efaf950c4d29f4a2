"""Where API keys come from, and how they are kept out of messages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

from dotenv import dotenv_values
from pydantic import SecretStr

from .errors import InvalidInput, ProviderDown

_KEY_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)(_|$)", re.I)
KEY_NAMES = [
    f"{name}_API_KEY" for name in ("TYPESAFE", "SYSTEMONE", "KEV", "LAYA", "CHAT", "OPENAI", "ANTHROPIC", "OPTIMIZER")
]
SHORTEST_KEY = 12
"""A shorter key is a placeholder such as "none", and masking it would damage ordinary text."""


def read_key(name: str) -> SecretStr | None:
    """The key from the environment, else from `.env` in the working directory. The environment is left alone."""
    try:
        key = (os.environ.get(name) or dotenv_values(".env", encoding="utf-8-sig").get(name) or "").strip()
    except (OSError, UnicodeDecodeError):
        raise ProviderDown(f"cannot look for {name} in .env; make that file readable UTF-8 text") from None
    # An HTTP library would refuse such a header with an error that quotes it.
    if not (key.isascii() and key.isprintable()):
        raise ProviderDown(f"{name} holds a line break or another character that no key has; copy it again")
    return SecretStr(key) if key else None


def known_secrets(redact: Iterable[str]) -> list[SecretStr]:
    if isinstance(redact, str):
        raise InvalidInput("redact takes a list of texts; put this one in a list")
    found = [SecretStr(text) for text in redact if text]
    for name in KEY_NAMES:
        # The provider that needs an unreadable key says so itself.
        with suppress(ProviderDown):
            found += [key] if (key := read_key(name)) and len(key) >= SHORTEST_KEY else []
    return found


def ambient_keys() -> list[SecretStr]:
    """All that looks like a key in the environment or `.env`, to mask errors from code that finds its own."""
    found = list(os.environ.items())
    with suppress(OSError, UnicodeDecodeError):
        found += [(name, value or "") for name, value in dotenv_values(".env", encoding="utf-8-sig").items()]
    return [SecretStr(value.strip()) for name, value in found if _KEY_NAME.search(name) and len(value.strip()) >= 8]


def mask(text: str, secrets: Iterable[SecretStr | None]) -> str:
    """`text` without the secrets, as they stand or as a URL or JSON would spell them. Mask before shortening."""
    for key in sorted((secret.get_secret_value() for secret in secrets if secret), key=len, reverse=True):
        for spelling in (key, quote(key, safe=""), key.replace("/", "\\/")):
            text = text.replace(spelling, "[key]")
    return text
