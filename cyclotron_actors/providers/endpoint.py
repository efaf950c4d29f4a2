"""One HTTP address, posted to exactly once per call."""

from __future__ import annotations

import re
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
from pydantic import SecretStr
from yarl import URL

from ..domain.errors import AttemptFailed, ProviderBusy, ProviderDown
from ..domain.http_failures import http_failure, quoted
from ..domain.keys import read_key
from .replies import UnusableReply

# Below the 5 s after which common servers hang up: a request lost to that race would count as billed.
_KEEPALIVE_SECONDS = 4.0


class Endpoint:
    """The key is read, and connections are opened, on first use. A copy carries neither."""

    def __init__(self, base_url: str, path: str, key_name: str, key_required: bool, timeout_seconds: float) -> None:
        self._arguments = (base_url, path, key_name, key_required, timeout_seconds)
        base = URL(base_url.removesuffix(f"/{path}"))
        self.url = base / path if re.search(r"/v\d", base.path) else base / "v1" / path
        self.source = f"the model at {base}"
        self._key_name, self._key_required, self._timeout = key_name, key_required, timeout_seconds
        self._version = ""
        self._headers: dict[str, str] = {}
        self._secrets: list[SecretStr] | None = None
        self._session: aiohttp.ClientSession | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Endpoint, self._arguments

    def secrets(self) -> list[SecretStr]:
        """The key, if there is one. Raises `ProviderDown` if one is needed and missing."""
        if self._secrets is None:
            key = read_key(self._key_name)
            if key is None and self._key_required:
                raise ProviderDown(f"{self.source} needs a key; set {self._key_name} in the environment or in .env")
            self._secrets = [key] if key else []
            self._headers = {"Content-Type": "application/json"}
            if key:
                self._headers["Authorization"] = f"Bearer {key.get_secret_value()}"
        return self._secrets

    async def post(self, body: bytes) -> Any:
        """The decoded JSON of a successful reply, or the `ProviderError` that says what may follow."""
        session, secrets = self._session or self._open(), self.secrets()
        try:
            async with session.post(self.url, data=body, headers=self._headers, allow_redirects=False) as response:
                content = await response.read()
        except aiohttp.ClientSSLError as error:
            raise ProviderDown(f"no secure connection to {self.source}: {quoted(str(error), secrets)}") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise ProviderBusy(f"cannot connect to {self.source} ({type(error).__name__}); is it running?") from None
        except TimeoutError:
            raise AttemptFailed(f"{self.source} did not answer within timeout_seconds = {self._timeout:g}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise AttemptFailed(f"the connection to {self.source} broke ({type(error).__name__})") from None
        if response.status >= 300:
            if response.status in (401, 402, 403):
                # Read the key again, so that a corrected `.env` works without a restart.
                self._secrets = None
            raise http_failure(self.source, response.status, content, response.headers, secrets, self._key_name)
        try:
            reply = orjson.loads(content)
        except orjson.JSONDecodeError:
            raise UnusableReply(f"{self.source} sent a reply that is not JSON; check base_url") from None
        # The version is the only text of a reply that is stored. One that was found clean is not checked again.
        if isinstance(reply, dict) and isinstance(version := reply.get("model"), str) and version != self._version:
            reply["model"] = self._version = quoted(version, secrets)
        return reply

    def _open(self) -> aiohttp.ClientSession:
        # Looked up once, as `trust_env` would do it for every request. A proxy would read plain HTTP, key and all.
        tunnelled = self.url.scheme == "https" and not proxy_bypass(self.url.host or "")
        self._session = aiohttp.ClientSession(
            # The ceiling limits concurrency. A second queue here would eat into the timeout.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=min(10.0, self._timeout / 2)),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=getproxies().get("https") if tunnelled else None,
        )
        return self._session

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()
