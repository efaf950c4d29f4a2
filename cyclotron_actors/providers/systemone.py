"""Any server with the System One API. Jev and Kev are profiles of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from ..domain.items import Values
from ..domain.model_settings import ModelSettings
from ..domain.questions import Question, Reply
from .base import Capabilities, Provider
from .endpoint import Endpoint
from .limits import FEW_BYTES_PER_TOKEN, check_labels, check_length, pack, require_one_request
from .replies import Prices
from .wire import RENDERING, read_reply, rendered, request_body


@dataclass(frozen=True, slots=True)
class Profile:
    """What one kind of server declares. The settings of the same names override it."""

    name: str
    key_name: str
    base_url: str = ""
    key_required: bool = False
    input_price: float | None = None
    requests_per_second: float | None = None
    """Applies at the profile's own address only."""
    max_labels: int = 255
    max_questions: int = 64
    context_tokens: int | None = None
    question_tokens: int | None = None
    request_tokens: float = math.inf
    """For the item and all the questions together."""


PROFILES = {
    "jev": Profile(
        "jev-1.14.0",
        "TYPESAFE_API_KEY",
        "https://api.typesafe.ai",
        key_required=True,
        input_price=0.042,
        requests_per_second=40,
        max_questions=10_000,
        context_tokens=32_000,
        request_tokens=64_000,
    ),
    "kev": Profile(
        "kev-latest",
        "KEV_API_KEY",
        "http://127.0.0.1:8008",
        max_questions=10_000,
        context_tokens=65_536 + 8_192,
        question_tokens=8_192,
    ),
    "systemone": Profile("default", "SYSTEMONE_API_KEY"),
}

# Generous allowances for the server's own wording. Jev adds about 260 tokens to a request.
_TOKENS_PER_REQUEST = 512
_TOKENS_PER_LABEL = 16


class SystemOneProvider(Provider):
    """The state is the item alone, and each question carries its own context."""

    def __init__(self, settings: ModelSettings, profile: Profile) -> None:
        name, base_url = settings.name or profile.name, settings.base_url or profile.base_url
        self._profile = profile
        self._model = orjson.dumps(name)
        self._endpoint = Endpoint(
            base_url, "systemone", profile.key_name, profile.key_required, settings.timeout_seconds
        )
        self._max_questions = settings.max_questions or profile.max_questions
        self._context_tokens = settings.context_tokens or profile.context_tokens
        self._surely_fits = min(self._context_tokens or math.inf, profile.question_tokens or math.inf)
        input_price = profile.input_price if settings.input_price is None else settings.input_price
        self._prices = Prices(input_price, settings.output_price or 0.0)
        self.identity = f"{settings.provider}/{RENDERING} {name} {self._endpoint.url}"
        rate = profile.requests_per_second if base_url == profile.base_url else None
        self.capabilities = Capabilities(live=True, requests_per_second=rate, max_labels=profile.max_labels)

    def split(self, state: Values, questions: Sequence[Question]) -> list[Sequence[Question]]:
        self._endpoint.secrets()
        source = self._endpoint.source
        check_labels(questions, self.capabilities.max_labels, source)
        item = orjson.dumps(state)
        sizes = [len(rendered(question)) for question in questions]
        if len(item) + sum(sizes) <= self._surely_fits and len(sizes) <= self._max_questions:
            return [questions]
        for question in map(rendered, questions):
            check_length("one question", question, self._profile.question_tokens, source)
            check_length("an item with one question", item + question, self._context_tokens, source)
        groups = self._pack(item, questions, sizes)
        require_one_request(groups, self.capabilities.independent_questions, source)
        return groups

    def _pack(self, item: bytes, questions: Sequence[Question], sizes: list[int]) -> list[Sequence[Question]]:
        room = self._profile.request_tokens * FEW_BYTES_PER_TOKEN - len(item)
        return pack(questions, sizes, room, self._max_questions)

    def max_dollars(self, state: Values, questions: Sequence[Question]) -> float | None:
        """A token is at least a byte. Questions that need several requests are priced as several."""
        if self._prices.input is None:
            return None
        item = orjson.dumps(state)
        sizes = [len(rendered(question)) for question in questions]
        # Jev bills the item once per request. Other servers may bill it once per question.
        copies = len(questions) if self._profile.input_price is None else len(self._pack(item, questions, sizes))
        labels = _TOKENS_PER_LABEL * sum([len(question.labels) for question in questions])
        return self._prices.dollars(copies * (_TOKENS_PER_REQUEST + len(item)) + sum(sizes) + labels, labels)

    async def ask(self, state: Values, questions: Sequence[Question]) -> Reply:
        reply = await self._endpoint.post(request_body(self._model, orjson.dumps(state), map(rendered, questions)))
        return read_reply(reply, questions, self._prices, self._endpoint.source)

    async def close(self) -> None:
        await self._endpoint.close()
