"""The base of all typed records, and the one way that content is hashed."""

from __future__ import annotations

from hashlib import blake2b
from typing import Annotated

import orjson
from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]


class Record(BaseModel):
    """Frozen and strict about unknown keys. Schemas are built on first use, which keeps start-up short."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


def hash_bytes(data: bytes) -> str:
    """96 bits as hex: a billion keys collide with a chance of 1 in 10^11."""
    return blake2b(data, digest_size=12).hexdigest()


def hash_json(value: object) -> str:
    """Hash compact UTF-8 JSON. Keys keep their order, because a model sees it. Stored keys depend on this."""
    return hash_bytes(orjson.dumps(value))


def draw(*parts: object) -> float:
    """A number in [0, 1) that depends only on `parts`: randomness that repeats in any process and order."""
    return (int.from_bytes(blake2b(orjson.dumps(parts), digest_size=8).digest()) >> 11) / 2**53
