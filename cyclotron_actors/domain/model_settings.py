"""The `[model]` table of a config."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, PositiveFloat

from .record import Record


class ModelSettings(Record):
    """Which decision model answers, and how hard it may be driven. What is left out is the provider's default."""

    provider: Literal["local", "jev", "kev", "laya", "systemone", "chat", "simulated"] = "local"
    name: str | None = None
    base_url: str | None = None
    concurrency: int | None = Field(default=None, ge=1, le=4096)
    requests_per_second: PositiveFloat | None = None
    independent_questions: bool | None = None
