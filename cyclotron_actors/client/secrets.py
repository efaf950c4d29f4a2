"""Keeps keys, and whatever else the caller names, out of everything that is stored or sent."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import SecretStr

from ..domain.errors import InvalidInput, ProviderDown
from ..domain.keys import mask, read_key

T = TypeVar("T")
KEY_NAMES = [
    f"{name}_API_KEY" for name in ("TYPESAFE", "SYSTEMONE", "KEV", "LAYA", "CHAT", "OPENAI", "ANTHROPIC", "OPTIMIZER")
]
SHORTEST_KEY = 12
"""A shorter key is a placeholder such as "none", and masking it would damage ordinary text."""


def known_secrets(redact: Iterable[str]) -> list[SecretStr]:
    if isinstance(redact, str):
        raise InvalidInput("redact takes a list of texts; put this one in a list")
    found = [SecretStr(text) for text in redact if text]
    for name in KEY_NAMES:
        # The provider that needs an unreadable key says so itself.
        with suppress(ProviderDown):
            found += [key] if (key := read_key(name)) and len(key) >= SHORTEST_KEY else []
    return found


def redacted(value: T, secrets: list[SecretStr]) -> T:
    """A copy of JSON-like data with every secret masked."""
    result: Any = value
    if secrets and isinstance(value, str):
        result = mask(value, secrets)
    elif secrets and isinstance(value, dict):
        result = {redacted(key, secrets): redacted(inner, secrets) for key, inner in value.items()}
    elif secrets and isinstance(value, list | tuple):
        result = [redacted(inner, secrets) for inner in value]
    return result  # type: ignore[no-any-return]
