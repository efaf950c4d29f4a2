"""Keeps keys, and whatever else the caller names, out of everything that is stored or sent."""

from __future__ import annotations

from typing import Any, TypeVar

from pydantic import SecretStr

from ..domain.keys import mask

T = TypeVar("T")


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
