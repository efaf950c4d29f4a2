"""One HTTP address, posted to exactly once per call."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import Any

import certifi
import orjson
from pydantic import SecretStr
from pyreqwest.client import Client, ClientBuilder
from pyreqwest.exceptions import RequestError
from pyreqwest.http import HeaderMap, Url
from yarl import URL

from ..domain.errors import AttemptFailed, ProviderBusy, ProviderDown, ProviderError
from ..domain.http_failures import HEADERS, http_failure, quoted
from ..domain.keys import read_key
from .replies import UnusableReply

# Below the 5 s after which common servers hang up: a request lost to that race would count as billed.
_KEEPALIVE = timedelta(seconds=4)
_NEVER_SENT = "client error (Connect)"
_INSECURE = re.compile(r"certificate|corrupt message|fatal alert|peer is incompatible")


class Endpoint:
    """The key is read, and connections are opened, on first use. A copy carries neither."""

    def __init__(self, base_url: str, path: str, key_name: str, key_required: bool, timeout_seconds: float) -> None:
        self._arguments = (base_url, path, key_name, key_required, timeout_seconds)
        base = URL(base_url.removesuffix(f"/{path}"))
        self.url = base / path if re.search(r"/v\d", base.path) else base / "v1" / path
        self._target = Url(str(self.url))
        self.source = f"the model at {base}"
        self._key_name, self._key_required, self._timeout = key_name, key_required, timeout_seconds
        self._version = ""
        self._headers = HeaderMap()
        self._secrets: list[SecretStr] | None = None
        self._client: Client | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Endpoint, self._arguments

    def secrets(self) -> list[SecretStr]:
        """The key, if there is one. Raises `ProviderDown` if one is needed and missing."""
        if self._secrets is None:
            key = read_key(self._key_name)
            if key is None and self._key_required:
                raise ProviderDown(f"{self.source} needs a key; set {self._key_name} in the environment or in .env")
            self._secrets = [key] if key else []
            self._headers = HeaderMap({"Content-Type": "application/json"})
            if key:
                self._headers["Authorization"] = f"Bearer {key.get_secret_value()}"
        return self._secrets

    async def post(self, body: bytes) -> Any:
        """The decoded JSON of a successful reply, or the `ProviderError` that says what may follow."""
        client, secrets = self._client or self._open(), self.secrets()
        try:
            response = await client.post(self._target).headers(self._headers).body_bytes(body).build().send()
            content = (await response.bytes()).to_bytes()
        except RequestError as error:
            raise self._failure(error, secrets) from None
        if response.status >= 300:
            if response.status in (401, 402, 403):
                # Read the key again, so that a corrected `.env` works without a restart.
                self._secrets = None
            headers = {name: value for name in HEADERS if (value := response.get_header(name))}
            raise http_failure(self.source, response.status, content, headers, secrets, self._key_name)
        try:
            reply = orjson.loads(content)
        except orjson.JSONDecodeError:
            raise UnusableReply(f"{self.source} sent a reply that is not JSON; check base_url") from None
        # The version is the only text of a reply that is stored. One that was found clean is not checked again.
        if isinstance(reply, dict) and isinstance(version := reply.get("model"), str) and version != self._version:
            reply["model"] = self._version = quoted(version, secrets)
        return reply

    def _failure(self, error: RequestError, secrets: list[SecretStr]) -> ProviderError:
        """The client's `ConnectError` also covers requests that were sent, so only the causes can rule out a bill."""
        causes = [cause["message"] for cause in error.details["causes"] or ()] or [error.message]
        said = quoted(causes[-1], secrets)
        if _NEVER_SENT not in causes:
            if isinstance(error, TimeoutError):
                return AttemptFailed(f"{self.source} did not answer within timeout_seconds = {self._timeout:g}")
            return AttemptFailed(f"the connection to {self.source} broke ({said})")
        if _INSECURE.search(said):
            return ProviderDown(f"no secure connection to {self.source}: {said}")
        return ProviderBusy(f"cannot connect to {self.source} ({said}); is it running?")

    def _open(self) -> Client:
        builder = (
            ClientBuilder()
            .http1_only()  # Over HTTP/2 the client would repeat a refused request, behind the ledger's back.
            .follow_redirects(False)
            .timeout(timedelta(seconds=self._timeout))
            .connect_timeout(timedelta(seconds=min(10.0, self._timeout / 2)))
            .pool_idle_timeout(_KEEPALIVE)
            # Beside the system's. The client does not start without any, and small containers have none.
            .add_root_certificate_pem(certifi.contents().encode())
        )
        # A proxy would read plain HTTP, key and all.
        self._client = (builder if self.url.scheme == "https" else builder.no_proxy()).build()
        return self._client

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()
