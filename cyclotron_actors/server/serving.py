"""Runs the web application on a socket."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import uvicorn

from ..catalog.consent import Consent
from ..catalog.hosting import Placement
from ..catalog.service import Service
from ..domain.errors import InvalidInput
from .app import MAX_BODY_BYTES, create_app
from .guard import token_for

GRACE_SECONDS = 5


class Served(NamedTuple):
    url: str
    token: str
    service: Service

    @property
    def link(self) -> str:
        """The token is in the fragment, which a browser sends to no server."""
        return f"{self.url}/#token={quote(self.token, safe='')}"


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        """They are the caller's, who must close the stores after the server."""
        return nullcontext()


@asynccontextmanager
async def serving(
    directory: Path,
    consent: Consent | None = None,
    host: str = "127.0.0.1",
    port: int = 0,
    allowed_hosts: Collection[str] = (),
    **placement: Any,
) -> AsyncIterator[Served]:
    """Serves a workspace for as long as the block lasts. Port 0 takes any free one. The rest is a `Placement`."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InvalidInput(f"cannot listen on {host}, port {port}: {error.strerror}; choose another --port") from None
    with listener:
        # asyncio would set this itself, but only on a socket that it made. Without it, each reply waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        async with Service.open(directory, consent or Consent(), Placement(**placement)) as service:
            token = token_for(service.directory)
            config = uvicorn.Config(
                create_app(service, token, [host, *allowed_hosts]),
                log_level="warning",
                lifespan="off",
                proxy_headers=False,
                server_header=False,
                ws_max_size=MAX_BODY_BYTES,
                timeout_graceful_shutdown=GRACE_SECONDS,
            )
            task = asyncio.create_task((server := _Server(config)).serve([listener]))
            shown = next(iter(allowed_hosts), "localhost") if host in ("0.0.0.0", "::") else host
            try:
                yield Served(
                    f"http://{f'[{shown}]' if ':' in shown else shown}:{listener.getsockname()[1]}", token, service
                )
            finally:
                server.should_exit = True
                await task
