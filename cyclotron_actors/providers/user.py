"""Your own model object as a decision model."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any, Protocol, runtime_checkable

from ..domain.errors import AttemptFailed, InvalidInput, ProviderError
from ..domain.http_failures import quoted
from ..domain.items import Values
from ..domain.keys import ambient_keys, mask
from ..domain.questions import Answer, Question, Reply
from .base import Capabilities, Provider
from .limits import check_labels
from .replies import MALFORMED, describe, distribution

Answers = Mapping[str, Mapping[str, float] | str]


@runtime_checkable
class BatchedDecisionModel(Protocol):
    """Answers several questions about one item. It may also have a `capabilities` attribute, a `Capabilities`."""

    @property
    def identity(self) -> str:
        """Answers are cached under it, so change it whenever the same question could get another answer."""

    def classify_many(self, state: Values, questions: Mapping[str, Question]) -> Answers | Awaitable[Answers]:
        """Plain or async. For each question's name, give every label's probability, or just a label.

        Raise a `ProviderError` to say what may follow. Any other exception counts as an attempt that may have
        been billed.
        """


class UserModel(Provider):
    """Wraps a `BatchedDecisionModel` and checks what it returns."""

    def __init__(self, model: BatchedDecisionModel) -> None:
        identity = getattr(model, "identity", None)
        if not (isinstance(identity, str) and identity and callable(getattr(model, "classify_many", None))):
            raise InvalidInput(
                f"model: {type(model).__name__} needs an `identity` string and a method "
                "`classify_many(state, questions)`; see BatchedDecisionModel"
            )
        self.model = model
        self.identity = f"user/{identity}"
        self._source = f"the model {identity!r}"
        self._is_async = inspect.iscoroutinefunction(model.classify_many)
        # A plain method is not assumed to be safe in several threads.
        self.capabilities = getattr(
            model, "capabilities", Capabilities() if self._is_async else Capabilities(concurrency=1)
        )
        if not isinstance(self.capabilities, Capabilities):
            raise InvalidInput(f"model: the `capabilities` of {type(model).__name__} must be a Capabilities")
        self._threads: ThreadPoolExecutor | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_threads": None}

    def split(self, state: Values, questions: Sequence[Question]) -> list[Sequence[Question]]:
        check_labels(questions, self.capabilities.max_labels, self._source)
        return [questions]

    async def ask(self, state: Values, questions: Sequence[Question]) -> Reply:
        named = {f"q{index}": question for index, question in enumerate(questions)}
        try:
            given = await self._call(deepcopy(state), dict(named))
        except ProviderError as error:
            error.args = (mask(str(error), ambient_keys()),)
            raise
        except Exception as error:
            said = quoted(str(error), ambient_keys())
            raise AttemptFailed(f"{self._source} raised {type(error).__name__}: {said}") from None
        try:
            return Reply([_answer(given[name], question) for name, question in named.items()])
        except MALFORMED as error:
            raise AttemptFailed(
                f"{self._source} returned an unusable result: {describe(error)}; for each question's name, "
                "return a label or every label's probability"
            ) from None

    async def _call(self, state: Values, questions: Mapping[str, Question]) -> Answers:
        if self._is_async:
            given = self.model.classify_many(state, questions)
        else:
            self._threads = self._threads or ThreadPoolExecutor(self.capabilities.concurrency)
            given = await asyncio.wrap_future(self._threads.submit(self.model.classify_many, state, questions))
        return await given if inspect.isawaitable(given) else given

    async def close(self) -> None:
        threads, self._threads = self._threads, None
        if threads:
            threads.shutdown(wait=False, cancel_futures=True)


def _answer(given: Mapping[str, float] | str, question: Question) -> Answer:
    if not isinstance(given, str):
        return distribution(given, question.labels)
    if given not in question.labels:
        raise ValueError(f"{quoted(given, ambient_keys())!r} is not one of the labels")
    return question.labels.index(given)
