"""The `openai` and `litellm` transports. Each imports its client on first use, with every retry turned off."""

from __future__ import annotations

import asyncio
import os
from abc import abstractmethod
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import orjson
from pydantic import SecretStr

from ..domain.errors import AttemptFailed, MissingExtra, ProviderBusy, ProviderDown
from ..domain.http_failures import http_failure, quoted
from ..domain.keys import mask, read_key
from ..domain.litellm_loader import litellm_failure, litellm_key, load_litellm
from ..domain.optimizer_settings import OptimizerSettings
from ..domain.questions import Spend
from .transports import Completion, Messages, Transport

DEFAULT_MODEL = "gpt-6-luna"
_OPENAI = "https://api.openai.com/v1"
_OWN_KEY = "OPTIMIZER_API_KEY"
_NO_KEY = SecretStr("no-key-was-given")
"""Both clients insist on a key, and would otherwise send a vendor's from the environment."""
_TRUSTED_HOSTS = ("api.openai.com", "localhost", "127.0.0.1", "::1")
_TEMPLATE_TOKENS = 256


class _Chat(Transport):
    live = True

    def __init__(self, settings: OptimizerSettings) -> None:
        if not find_spec(settings.transport):
            raise MissingExtra.named(settings.transport, f"The {settings.transport!r} optimizer")
        self._settings, self._model = settings, settings.model or DEFAULT_MODEL
        self._source = f"the optimizer {self._model!r}"
        self._secrets: list[SecretStr] = []
        self.identity = f"{settings.transport}/{self._model} {settings.base_url or ''} {settings.max_output_tokens}"

    @abstractmethod
    def _vendor_key(self) -> SecretStr | None: ...

    @abstractmethod
    async def _send(self, request: dict[str, Any]) -> Any:
        """The decoded reply."""

    def _key(self) -> SecretStr | None:
        """A config can come from anyone, so a vendor's key never follows its `base_url` to another host."""
        url = self._settings.base_url
        trusted = not url or urlsplit(url).hostname in _TRUSTED_HOSTS
        key = read_key(_OWN_KEY) or (self._vendor_key() if trusted else None)
        self._secrets = [key] if key else []
        return key or (_NO_KEY if url else None)

    def _dollars(self, read: int | None, written: int | None) -> float | None:
        settings = self._settings
        if read is None or written is None or settings.input_price is None or settings.output_price is None:
            return None
        return (read * settings.input_price + written * settings.output_price) / 1e6

    def max_dollars(self, messages: Messages) -> float | None:
        """A token is at least a byte."""
        return self._dollars(_TEMPLATE_TOKENS + len(orjson.dumps(messages)), self._settings.max_output_tokens)

    async def complete(self, messages: Messages) -> Completion:
        request = {"model": self._model, "messages": messages, "response_format": {"type": "json_object"}}
        reply = await self._send(request | {"timeout": self._settings.timeout_seconds})
        try:
            body = orjson.loads(mask(orjson.dumps(reply).decode(), self._secrets))
            usage, choice = body.get("usage") or {}, (body["choices"] or [{}])[0]
            # LiteLLM reports a missing count as 0, and no prompt is empty.
            read = int(usage.get("prompt_tokens") or 0) or None
            written = int(usage.get("completion_tokens") or 0) if read else None
            message = choice.get("message") or {}
            dollars = self._dollars(read, written)
            return Completion(
                content=message["content"] if isinstance(message.get("content"), str) else None,
                finish_reason=choice.get("finish_reason"),
                tool_calls=message.get("tool_calls") or [],
                model=str(body.get("model") or ""),
                spend=Spend(read, written, body.get("listed_cost") if dollars is None and read else dollars),
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            raise AttemptFailed(f"{self._source} sent a reply that is no chat completion; check base_url") from None


class OpenAITransport(_Chat):
    """Any server with OpenAI's chat completions API."""

    _client: Any = None

    def _vendor_key(self) -> SecretStr | None:
        return read_key("OPENAI_API_KEY")

    async def _send(self, request: dict[str, Any]) -> Any:
        # The import takes about a second, and inline it would otherwise hold up decisions.
        openai = await asyncio.to_thread(import_module, "openai")
        if self._client is None:
            if (key := self._key()) is None:
                raise ProviderDown(f"{self._source} needs a key; set OPENAI_API_KEY in the environment or in .env")
            url = self._settings.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI
            http = openai.DefaultAsyncHttpxClient(follow_redirects=False)
            self._client = openai.AsyncOpenAI(
                api_key=key.get_secret_value(), base_url=_with_version(url), max_retries=0, http_client=http
            )
        try:
            create = self._client.chat.completions.with_raw_response.create
            response = await create(**request, max_completion_tokens=self._settings.max_output_tokens)
            return orjson.loads(response.content)
        except openai.APIStatusError as error:
            sent = error.response
            names = f"OPENAI_API_KEY or {_OWN_KEY}"
            raise http_failure(
                self._source, sent.status_code, sent.content, sent.headers, self._secrets, names
            ) from None
        except (openai.OpenAIError, orjson.JSONDecodeError) as error:
            if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout"):
                raise ProviderBusy(f"cannot connect to {self._source}; check base_url") from None
            raise AttemptFailed(f"{self._source} gave no answer ({quoted(str(error), self._secrets)})") from None

    async def close(self) -> None:
        client, self._client, self._secrets = self._client, None, []
        if client:
            await client.close()


class LiteLLMTransport(_Chat):
    """Any model by its LiteLLM name. One that cannot be asked for a JSON object fails rather than ignoring it."""

    def _vendor_key(self) -> SecretStr | None:
        if self._settings.base_url:
            return read_key(f"{self._model.partition('/')[0].upper()}_API_KEY")
        return litellm_key(self._model)

    async def _send(self, request: dict[str, Any]) -> Any:
        litellm = await asyncio.to_thread(load_litellm)
        key, url = self._key(), self._settings.base_url
        try:
            response = await litellm.acompletion(
                **request,
                max_tokens=self._settings.max_output_tokens,
                api_base=_with_version(url) if url and self._model.startswith("openai/") else url,
                api_key=key.get_secret_value() if key else None,
                num_retries=0,
                max_retries=0,
            )
        except Exception as error:
            raise litellm_failure(self._source, error) from None
        return response.model_dump(mode="json") | {"listed_cost": response._hidden_params.get("response_cost")}


def _with_version(url: str) -> str:
    """The model's `base_url` is written without `/v1`, so this one may be too."""
    return url if urlsplit(url).path.strip("/") else f"{url.rstrip('/')}/v1"
