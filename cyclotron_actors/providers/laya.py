"""Laya, through its server or its package.

Laya silently cuts a question that is long, so context goes in the state, where a cut is reported. A question with
context is asked apart from the others, and so no answer depends on what else is asked.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from itertools import groupby
from typing import Any

import orjson

from ..domain.errors import AttemptFailed, MissingExtra, ProviderDown, RequestRejected
from ..domain.http_failures import quoted
from ..domain.items import Values
from ..domain.keys import ambient_keys
from ..domain.model_settings import ModelSettings
from ..domain.questions import Question, Reply
from .base import BlockingProvider, Capabilities, Provider
from .endpoint import Endpoint
from .limits import FEW_BYTES_PER_TOKEN, check_labels, check_length, pack
from .replies import DeclinedReply, Prices
from .wire import examples_of, read_reply

_RENDERING = 1
_DEFAULT_NAME = "convaiinnovations/laya"
_SOURCE = "Laya"
_QUESTION_TOKENS = 192
_LABEL_TOKENS = 48
_MAX_LABELS = 100
_MAX_LABELS_IN_ALL = 512
_MAX_QUESTIONS = 64


def _tokens(text: str) -> int:
    """A high estimate, as a wrong one would go unnoticed."""
    return -(-len(text.encode()) // FEW_BYTES_PER_TOKEN)


def _fits(instructions: str, criteria: dict[str, str | None]) -> bool:
    labels = [_tokens(f"{label}: {said}" if said else label) for label, said in criteria.items()]
    # Each label has a marker. The instructions get a prefix of 3 tokens, and room for 16 at least.
    used = max(16, 3 + _tokens(instructions)) + sum(labels) + len(labels)
    return max(labels) <= _LABEL_TOKENS and used <= _QUESTION_TOKENS


def _place(question: Question) -> tuple[Values, Values]:
    """The question as it is sent, and its part of the state."""
    criteria = {label: question.criteria.get(label) for label in question.labels}
    context: Values = {}
    if not _fits(question.instructions, criteria):
        context["criteria"], criteria = question.criteria, dict.fromkeys(question.labels)
        if not _fits(question.instructions, criteria):
            raise RequestRejected(
                f"{_SOURCE} reads {_QUESTION_TOKENS} tokens of a question and its labels, which is too few for "
                f"{question.instructions[:60]!r}; shorten them, or use fewer labels"
            )
    if question.rubric:
        context[f"rubric for {question.rubric_label}" if question.rubric_label else "rubric"] = question.rubric
    if question.examples:
        context["examples"] = examples_of(question)
    if question.current_datetime:
        context["current date and time"] = question.current_datetime
    return {"type": "choice", "instructions": question.instructions, "criteria": criteria}, context


def _request(state: Values, questions: Sequence[Question]) -> Values:
    placed = [_place(question) for question in questions]
    context = placed[0][1]
    if any(other != context for _, other in placed):
        raise RequestRejected("questions with different contexts cannot share a request to Laya; use `split`")
    return {
        "state": {"item": state, **context} if context else state,
        "questions": {f"q{index}": question for index, (question, _) in enumerate(placed)},
    }


class _Laya(Provider):
    def __init__(self, settings: ModelSettings, where: str) -> None:
        self._settings = settings
        self._name = settings.name or _DEFAULT_NAME
        self._window = settings.context_tokens or (1024 if "multilingual" in self._name else 512)
        self.identity = f"laya/{_RENDERING} {self._name} {where}"

    def split(self, state: Values, questions: Sequence[Question]) -> list[Sequence[Question]]:
        check_labels(questions, self.capabilities.max_labels, _SOURCE)
        groups: list[Sequence[Question]] = []
        for _, run in groupby(questions, lambda question: _place(question)[1]):
            alike = list(run)
            seen = orjson.dumps(_request(state, alike[:1])["state"])
            check_length("an item with its context", seen, self._window, _SOURCE)
            sizes = [len(question.labels) for question in alike]
            groups += pack(alike, sizes, _MAX_LABELS_IN_ALL, self._settings.max_questions or _MAX_QUESTIONS)
        return groups


class LayaServer(_Laya):
    """`laya-serve`, at `base_url`."""

    def __init__(self, settings: ModelSettings) -> None:
        self._endpoint = Endpoint(settings.base_url or "", "systemone", "LAYA_API_KEY", False, settings.timeout_seconds)
        super().__init__(settings, str(self._endpoint.url))
        self._prices = Prices(settings.input_price, 0.0)
        self.capabilities = Capabilities(live=True, max_labels=_MAX_LABELS)

    def max_dollars(self, state: Values, questions: Sequence[Question]) -> float | None:
        """Each question is a sequence of its own, which no checkpoint lets pass 1,024 tokens unless told to."""
        return self._prices.dollars(len(questions) * max(1024, self._window), 0)

    async def ask(self, state: Values, questions: Sequence[Question]) -> Reply:
        request = _request(state, questions)
        body = await self._endpoint.post(orjson.dumps({"model": self._name, **request}))
        reply = read_reply(body, questions, self._prices, self._endpoint.source)
        if not (isinstance(body.get("usage"), dict) and "truncated" in body["usage"]):
            longest = max(len(orjson.dumps(question)) for question in request["questions"].values())
            if len(orjson.dumps(request["state"])) + longest > self._window * FEW_BYTES_PER_TOKEN:
                raise DeclinedReply(
                    f"{self._endpoint.source} may have read only part of this item, and does not say; "
                    "start it without LAYA_JEV_STRICT",
                    reply.spend,
                )
        return reply

    async def close(self) -> None:
        await self._endpoint.close()


class LayaPackage(_Laya, BlockingProvider):
    """The `laya` package. Its weights are downloaded on first use."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings, f"window={settings.context_tokens or 'default'}")
        self._agent: Any = None
        self.capabilities = Capabilities(billable=False, max_labels=_MAX_LABELS)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_agent": None}

    def answer(self, state: Values, questions: Sequence[Question]) -> Reply:
        request = _request(state, questions)
        self._agent = self._agent or self._load()
        try:
            body = self._agent.predict(request["state"], request["questions"], max_len=self._settings.context_tokens)
        except Exception as error:
            kind = RequestRejected if isinstance(error, ValueError) else AttemptFailed
            raise kind(f"{_SOURCE} raised {type(error).__name__}: {quoted(str(error))}") from None
        return read_reply(body, questions, Prices(0.0, 0.0), _SOURCE)

    def _load(self) -> Any:
        try:
            return import_module("laya").load(self._name)
        except ImportError:
            raise ProviderDown(str(MissingExtra.named("laya", "Laya without a base_url"))) from None
        except Exception as error:
            said = quoted(str(error), ambient_keys())
            raise ProviderDown(f"cannot load the Laya model {self._name!r} ({said}); check its name") from None
