"""The `[model]` table of a config."""

from __future__ import annotations

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from .limits import MAX_LABELS
from .record import Record, Share


def _plain_address(url: str) -> str:
    """An address is stored and shown, so it may hold nothing secret, and no message here repeats it."""
    if any(mark in url for mark in "@?#"):
        raise ValueError("the address must hold no credentials or query; put the key in the environment or .env")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        raise ValueError("this is not an HTTP address; write one like http://127.0.0.1:8008")
    return url.rstrip("/")


BaseUrl = Annotated[str, Field(max_length=2000), AfterValidator(_plain_address)]

OPERATING_SETTINGS = frozenset(
    {"concurrency", "requests_per_second", "timeout_seconds", "input_price", "output_price"}
    | {"latency_ms", "fault_rate", "fault_status"}
)
"""The settings that can change no answer."""


class ModelSettings(Record):
    """Which decision model answers, and how hard it may be driven. What is left out is the provider's default."""

    model_config = ConfigDict(hide_input_in_errors=True)

    provider: Literal["local", "jev", "kev", "laya", "systemone", "chat", "simulated"] = "local"
    name: str | None = None
    base_url: BaseUrl | None = None
    concurrency: int | None = Field(default=None, ge=1, le=4096)
    requests_per_second: PositiveFloat | None = None
    independent_questions: bool | None = None
    timeout_seconds: PositiveFloat = 60.0
    input_price: NonNegativeFloat | None = None
    """Dollars per million input tokens."""
    output_price: NonNegativeFloat | None = None
    """Dollars per million output tokens."""
    max_labels: int | None = Field(default=None, ge=2, le=MAX_LABELS)
    max_questions: PositiveInt | None = None
    """In one request."""
    context_tokens: PositiveInt | None = None
    """How much the model reads of an item and one question together."""

    # Only `chat` reads these two.
    logprobs: bool = True
    """False for a model that refuses log-probabilities or a temperature: it is sent neither, and gives labels only."""
    max_output_tokens: PositiveInt = 8

    # Only `simulated` reads the rest.
    seed: int = Field(default=0, ge=0, lt=2**63)
    noise: float = Field(default=0.5, ge=0, le=100)
    """The standard deviation of what is added to each label's log-odds. One telling word is worth 3."""
    latency_ms: NonNegativeFloat = 0.0
    fault_rate: Share = 0.0
    fault_status: int = Field(default=500, ge=400, le=599)
    """A fault is raised as this HTTP status would be."""

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if self.provider == "systemone" and not self.base_url:
            raise ValueError("provider 'systemone' needs a base_url; add the server's address")
        if self.provider == "chat" and not self.name:
            raise ValueError("provider 'chat' needs a name; add the model's")
        if self.provider == "local" and self.base_url:
            raise ValueError("provider 'local' uses no base_url; remove it, or name the server's provider")
        return self
