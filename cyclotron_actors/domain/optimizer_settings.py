"""The `[optimizer]` table of a config, and the policies that a promotion must satisfy."""

from __future__ import annotations

from typing import Literal

from .record import Record


class OptimizerSettings(Record):
    """Who proposes ideas."""

    transport: Literal["builtin", "openai", "litellm", "agent", "none"] = "builtin"
    model: str | None = None
    base_url: str | None = None

    @property
    def uses_llm(self) -> bool:
        return self.transport not in ("builtin", "none")


class SelectionPolicy(Record):
    """What "better" means for a classifier."""


class SiblingPolicy(Record):
    """What happens when a change to one classifier alters another's answers."""
