"""The web application: GraphQL, files in and out, and the browser UI."""

from __future__ import annotations

import asyncio
import json
import tempfile
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Any, Literal

import orjson
from fastapi import APIRouter, FastAPI, Request
from starlette.background import BackgroundTask
from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from strawberry.exceptions import ConnectionRejectionError
from strawberry.fastapi import GraphQLRouter
from strawberry.subscriptions import GRAPHQL_TRANSPORT_WS_PROTOCOL

from ..catalog import exports, lists
from ..catalog.service import Service
from ..domain.errors import CyclotronError, InvalidInput, MissingExtra
from ..store.snapshot import write_snapshot
from .assets import built_ui
from .context import Context
from .guard import Guard, is_token
from .schema import schema
from .trace_export import export_trace
from .uploads import Uploads

MAX_BODY_BYTES = 16_000_000
MAX_UPLOAD_BYTES = 2_000_000_000
Format = Literal["jsonl", "csv", "tsv"]
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "font-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def create_app(service: Service, token: str, hosts: Collection[str] = ()) -> ASGIApp:
    """`hosts` are the names, beside loopback's, under which it may be reached."""
    uploads = Uploads(service.directory / "uploads")

    class Router(GraphQLRouter[Context, None]):
        def encode_json(self, data: object) -> str:
            return orjson.dumps(data).decode()

        def decode_json(self, data: str | bytes) -> object:
            """Refuses what could not be stored: half a character, a number past 64 bits, or endless nesting."""
            try:
                orjson.dumps(decoded := json.loads(data))
            except (orjson.JSONEncodeError, RecursionError) as error:
                raise json.JSONDecodeError(str(error), "", 0) from None
            return decoded

        async def on_ws_connect(self, context: Context) -> None:
            if not is_token((context.connection_params or {}).get("token"), token):
                raise ConnectionRejectionError

    async def context() -> Context:
        return Context(service, uploads)

    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    app = FastAPI(openapi_url=None, telemetry=silent, exception_handlers={CyclotronError: _refused})
    graphql = Router(
        schema,
        context_getter=context,
        graphql_ide=None,
        allow_queries_via_get=False,
        subscription_protocols=[GRAPHQL_TRANSPORT_WS_PROTOCOL],
    )
    app.include_router(graphql, prefix="/graphql")
    app.include_router(_files(service, uploads))
    app.mount("/", _ui)

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        most = MAX_UPLOAD_BYTES if scope.get("path") == "/uploads" else MAX_BODY_BYTES
        await RequestBodyLimitMiddleware(app, most)(scope, receive, send)

    return Guard(limited, token, hosts, private=("/graphql", "/uploads", "/exports"))


def _files(service: Service, uploads: Uploads) -> APIRouter:
    router = APIRouter()

    @router.post("/uploads")
    async def upload(request: Request, name: str) -> dict[str, str]:
        return {"upload": await uploads.save(name, request.stream())}

    async def download(name: str, write: Callable[[Path], Awaitable[object]]) -> Response:
        scratch = tempfile.TemporaryDirectory(dir=service.directory, prefix=".export-")
        await write(path := Path(scratch.name, name))
        return FileResponse(path, filename=name, background=BackgroundTask(scratch.cleanup))

    @router.get("/exports/lists/{name}/items.{suffix}")
    async def export_list(name: str, suffix: Format) -> Response:
        pages = exports.list_rows(service.catalog, await service.catalog.read(lists.item_list, name))
        return await download(f"items.{suffix}", lambda path: exports.write_pages(path, pages))

    @router.get("/exports/runs/{name}/snapshot.zip")
    async def export_snapshot(name: str) -> Response:
        run = await service.run(name)
        directory = service.hosting.directory(run.id)
        usage = None if run.kind == "recorded" else await service.hosting.usage(run.id)
        return await download("snapshot.zip", lambda path: asyncio.to_thread(write_snapshot, directory, path, usage))

    @router.get("/exports/runs/{name}/trace.html")
    async def export_recording(name: str) -> Response:
        directory = service.hosting.directory((await service.run(name)).id)
        # It computes for seconds at a stretch, which on this loop would hold up every other caller.
        return await download("trace.html", lambda path: asyncio.to_thread(asyncio.run, export_trace(directory, path)))

    @router.get("/exports/runs/{name}/{what}.{suffix}")
    async def export_run(name: str, what: Literal["labels", "decisions"], suffix: Format) -> Response:
        directory = service.hosting.directory((await service.run(name)).id)
        return await download(f"{what}.{suffix}", lambda path: exports.export_store(directory, what, path))

    return router


async def _refused(_: Request, error: Exception) -> Response:
    status = 400 if isinstance(error, InvalidInput) else 500
    return JSONResponse({"code": type(error).__name__, "message": str(error)}, status)


async def _ui(scope: Scope, receive: Receive, send: Send) -> None:
    """Looked for at each request, so that building the UI needs no restart."""
    app: ASGIApp
    if scope["type"] != "http":
        app = WebSocketClose()
    else:
        try:
            app = StaticFiles(directory=built_ui(), html=True)
        except MissingExtra as error:
            app = PlainTextResponse(f"The API is at /graphql, but {error}.", 404)
    await app(scope, receive, _hardened(send))


def _hardened(send: Send) -> Send:
    async def with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_PAGE_HEADERS)
        await send(message)

    return with_headers
