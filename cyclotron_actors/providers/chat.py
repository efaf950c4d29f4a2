"""A chat model as a decision model: any OpenAI-compatible endpoint, or any LiteLLM model."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import orjson
from yarl import URL

from ..domain.errors import ProviderDown, RequestRejected
from ..domain.http_failures import quoted
from ..domain.items import Values
from ..domain.keys import ambient_keys
from ..domain.litellm_loader import litellm_failure, litellm_key, litellm_prices, load_litellm
from ..domain.model_settings import ModelSettings
from ..domain.questions import Question, Reply
from .base import Capabilities, Provider
from .chat_format import RENDERING, TOP_LOGPROBS, messages, read_answer
from .endpoint import Endpoint
from .limits import check_labels, check_length
from .replies import Prices

# A generous allowance for the server's chat template, which may add a preamble.
_TOKENS_PER_REQUEST = 256
_REFUSES_SAMPLING_OPTIONS = re.compile(r"logprobs|support.*temperature|temperature.*support", re.I)


class _Chat(Provider):
    """One request per question, so answers are independent."""

    def __init__(self, settings: ModelSettings, where: str, source: str) -> None:
        self._settings, self._name, self._source = settings, settings.name or "", source
        self.identity = f"chat/{RENDERING} {self._name} {where}" + ("" if settings.logprobs else " labels-only")
        self.capabilities = Capabilities(live=True)

    @abstractmethod
    def _require_key(self) -> None: ...

    @abstractmethod
    async def _complete(self, request: Values) -> Any:
        """Send a request without its limit on output tokens, whose name varies. Return the decoded reply."""

    def _prices(self) -> Prices:
        return Prices(self._settings.input_price, self._settings.output_price)

    def split(self, state: Values, questions: Sequence[Question]) -> list[Sequence[Question]]:
        self._require_key()
        check_labels(questions, self.capabilities.max_labels, self._source)
        for question in questions:
            prompt = orjson.dumps([turn["content"] for turn in messages(state, question)])
            check_length("an item with one question", prompt, self._settings.context_tokens, self._source)
        return [[question] for question in questions]

    def max_dollars(self, state: Values, questions: Sequence[Question]) -> float | None:
        """A token is at least a byte, and a turn's JSON is longer than its markup in a template."""
        read = sum(_TOKENS_PER_REQUEST + len(orjson.dumps(messages(state, question))) for question in questions)
        return self._prices().dollars(read, len(questions) * self._settings.max_output_tokens)

    async def ask(self, state: Values, questions: Sequence[Question]) -> Reply:
        if len(questions) != 1:
            raise RequestRejected("a chat model takes one question per request; use `split`")
        request: Values = {"model": self._name, "messages": messages(state, questions[0])}
        if self._settings.logprobs:
            request |= {"temperature": 0, "logprobs": True, "top_logprobs": TOP_LOGPROBS}
        try:
            body = await self._complete(request)
        except RequestRejected as error:
            if self._settings.logprobs and _REFUSES_SAMPLING_OPTIONS.search(str(error)):
                raise ProviderDown(f"{error}; set logprobs = false under [model]") from None
            raise
        fields = body if isinstance(body, dict) else {}
        spend = self._prices().spend(fields.get("usage"), "prompt_tokens", "completion_tokens")
        return Reply([read_answer(body, questions[0], spend, self._source)], str(fields.get("model") or ""), spend)


class ChatEndpoint(_Chat):
    """The chat completions API at `base_url`. OpenAI's key is sent to OpenAI alone."""

    def __init__(self, settings: ModelSettings) -> None:
        base = URL(settings.base_url or "")
        openai = (base.scheme, base.host) == ("https", "api.openai.com")
        key_name = "OPENAI_API_KEY" if openai else "CHAT_API_KEY"
        self._endpoint = Endpoint(str(base), "chat/completions", key_name, openai, settings.timeout_seconds)
        # OpenAI's newer models refuse the old name, and some other servers ignore the new one.
        self._limit = {"max_completion_tokens" if openai else "max_tokens": settings.max_output_tokens}
        super().__init__(settings, str(self._endpoint.url), self._endpoint.source)

    def _require_key(self) -> None:
        self._endpoint.secrets()

    async def _complete(self, request: Values) -> Any:
        return await self._endpoint.post(orjson.dumps(request | self._limit))

    async def close(self) -> None:
        await self._endpoint.close()


class LiteLLMChat(_Chat):
    """A model by its LiteLLM name. Prices that the settings leave out come from the list that ships with LiteLLM."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings, "litellm", f"the model {settings.name!r}")

    def _require_key(self) -> None:
        litellm_key(self._name)

    def _prices(self) -> Prices:
        given = super()._prices()
        read, written = litellm_prices(self._name)
        return Prices(read if given.input is None else given.input, written if given.output is None else given.output)

    async def _complete(self, request: Values) -> Any:
        litellm, key = load_litellm(), litellm_key(self._name)
        # Not `drop_params`, which makes LiteLLM send again after a 422.
        if "logprobs" not in (litellm.get_supported_openai_params(self._name) or ()):
            request = {name: value for name, value in request.items() if "logprobs" not in name}
        try:
            response = await litellm.acompletion(
                **request,
                max_tokens=self._settings.max_output_tokens,
                api_key=key.get_secret_value() if key else None,
                timeout=self._settings.timeout_seconds,
                num_retries=0,
                max_retries=0,
            )
        except Exception as error:
            raise litellm_failure(self._source, error) from None
        return response.model_dump(warnings=False) | {"model": quoted(response.model or "", ambient_keys())}
