"""How an optimizer LLM is reached."""

from __future__ import annotations

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from ..domain.errors import AttemptFailed, InvalidInput, ProviderError
from ..domain.optimizer_settings import OptimizerSettings
from ..domain.questions import Spend
from ..domain.record import hash_json

Messages = list[dict[str, str]]


@dataclass(frozen=True, slots=True)
class Completion:
    """An LLM's reply as it came, usable or not: a reply that is empty or cut off was still paid for."""

    content: str | None
    finish_reason: str | None = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    model: str = ""
    spend: Spend = field(default_factory=Spend)


class Transport(ABC):
    """Building one is cheap and opens nothing, so it can be copied to an actor."""

    identity: str
    """Part of the cache key of every reply."""
    live: bool = False
    """Reached over HTTP, so a command needs `--confirm-live`."""

    def max_dollars(self, messages: Messages) -> float | None:
        """The most that this call can cost, or None if the price is unknown."""
        return None

    @abstractmethod
    async def complete(self, messages: Messages) -> Completion:
        """Make exactly one attempt, and raise only `ProviderError`s. Retries and budgets belong to the caller."""

    async def close(self) -> None:  # noqa: B027 - an agent holds nothing open
        """Release connections."""


class OptimizerAgent(Transport):
    """Your own optimizer: a function, plain or async, from chat messages to a reply.

    The reply is JSON text, the same as a dict, or a `Completion`. Replies are cached under `name`, by default the
    function's name and source. Give another whenever the same messages should get another reply.
    """

    def __init__(self, function: Callable[[Messages], Any], name: str | None = None) -> None:
        if not callable(function):
            raise InvalidInput("OptimizerAgent needs a function that takes the chat messages and returns the reply")
        named = function if hasattr(function, "__qualname__") else type(function)
        source = ""
        with suppress(OSError, TypeError):
            source = hash_json(inspect.getsource(named))
        self.function = function
        self.identity = f"agent/{name or f'{named.__module__}.{named.__qualname__} {source}'}"

    async def complete(self, messages: Messages) -> Completion:
        try:
            reply = await asyncio.to_thread(self.function, messages)
            if inspect.isawaitable(reply):
                reply = await reply
            if isinstance(reply, Mapping):
                reply = orjson.dumps(dict(reply)).decode()
            if not isinstance(reply, Completion | str | None):
                raise TypeError(f"it returned a {type(reply).__name__}; return JSON text, a dict or a Completion")
        except ProviderError:
            raise
        except Exception as error:
            raise AttemptFailed(f"the optimizer agent raised {type(error).__name__}: {error}") from None
        return reply if isinstance(reply, Completion) else Completion(reply, model=self.identity)


def build_transport(settings: OptimizerSettings) -> Transport | None:
    """None where no LLM is used."""
    if settings.transport == "agent":
        raise InvalidInput('optimizer, transport: "agent" needs open(..., optimizer=OptimizerAgent(function))')
    if not settings.uses_llm:
        return None
    from .llm_transports import LiteLLMTransport, OpenAITransport

    return (OpenAITransport if settings.transport == "openai" else LiteLLMTransport)(settings)
