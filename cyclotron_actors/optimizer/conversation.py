"""One question to the optimizer LLM, asked again once if the reply is unusable."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import orjson

from ..domain.errors import InvalidInput, Paused, ProviderError
from .briefing import clip
from .services import Services
from .transports import Completion, Messages

T = TypeVar("T")


async def consult(
    services: Services, messages: Messages, purpose: str, read: Callable[[object], tuple[list[T], list[str]]]
) -> tuple[list[T], list[str]]:
    """What `read` accepts of the reply, and the faults that were left after a second try."""
    found: list[T] = []
    for attempt in (purpose, f"{purpose}, again"):
        try:
            completion = await services.complete(messages, attempt)
        except Paused:
            raise
        except ProviderError as error:
            return found, [str(error)]
        try:
            accepted, faults = read(_decode(completion))
        except InvalidInput as error:
            accepted, faults = [], [str(error)]
        found = accepted or found
        if not faults:
            break
        complaint = (
            f"That reply was rejected. Send the whole JSON object again, corrected.\n{clip(' '.join(faults), 300)}"
        )
        messages = [
            *messages,
            {"role": "assistant", "content": clip(completion.content or "(nothing)", 1_000)},
            {"role": "user", "content": complaint},
        ]
    return found, faults


def _decode(completion: Completion) -> object:
    if completion.finish_reason == "length":
        raise InvalidInput("the reply was cut off at the token limit; give fewer or shorter ideas")
    if not (content := (completion.content or "").strip()):
        raise InvalidInput("the reply had no content")
    try:
        return orjson.loads(content.removeprefix("```json").strip("`"))
    except orjson.JSONDecodeError as error:
        raise InvalidInput(f"the reply is not JSON ({error})") from None


async def side_by_side(calls: Iterable[Awaitable[T]]) -> list[T]:
    """All run to their end even if one fails, so that no reply is abandoned after it was paid for."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]
