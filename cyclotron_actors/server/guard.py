"""Who may talk to the server: a caller with the token, at a known host name, from no other site's page."""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ..domain.errors import InvalidInput
from ..store.database import storage_errors

LOOPBACK = ("localhost", "127.0.0.1", "::1")
SHORTEST_TOKEN = 16


def token_for(directory: Path) -> str:
    """CYCLOTRON_TOKEN, or else the workspace's own, which is kept so that open pages outlive a restart."""
    path = directory / "token"
    with storage_errors(path):
        if not (token := os.environ.get("CYCLOTRON_TOKEN")):
            path.touch(mode=0o600)
            if not (token := path.read_text().strip()):
                path.write_text(token := secrets.token_urlsafe(32))
    if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()) or " " in token:
        raise InvalidInput(f"a token needs {SHORTEST_TOKEN} or more ASCII characters and no space; set CYCLOTRON_TOKEN")
    return token


def is_token(given: object, token: str) -> bool:
    return isinstance(given, str) and given.isascii() and secrets.compare_digest(given, token)


class Guard:
    """Only the UI's own files are public. A WebSocket cannot carry a header, so it gives the token once open.

    No cookie is used: a browser would send it to every other port of the same host.
    """

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str], private: tuple[str, ...]) -> None:
        self._app, self._token, self._private = app, token, private
        self._hosts = {host.lower() for host in (*LOOPBACK, *hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        if refusal and scope["type"] == "websocket":
            return await WebSocketClose(1008)(scope, receive, send)
        return await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self._hosts:
            return PlainTextResponse("This host name is unknown here. The operator can add it with --allow-host.", 421)
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Requests from another origin are refused.", 403)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        public = scope["type"] == "websocket" or not scope["path"].startswith(self._private)
        if not (public or (scheme.lower() == "bearer" and is_token(given, self._token))):
            message = "Send the token that `cyclotron serve` printed, as `Authorization: Bearer TOKEN`."
            return PlainTextResponse(message, 401, {"WWW-Authenticate": "Bearer"})
        return None
