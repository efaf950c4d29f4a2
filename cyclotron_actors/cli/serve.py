"""`cyclotron serve`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from ..domain.errors import InvalidInput, MissingExtra
from .options import (
    COUNT,
    FILE,
    address_option,
    cache_option,
    confirm_option,
    json_option,
    runtime_option,
    workspace_option,
)


@click.command()
@click.argument("configs", type=FILE, nargs=-1)
@workspace_option
@click.option("--port", type=click.IntRange(0, 65535), default=8782, show_default=True, help="0 takes any free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--allow-host", "allowed_hosts", multiple=True, help="Another name under which it is reached.")
@json_option
@runtime_option
@address_option
@cache_option
@confirm_option
@click.option("--max-requests", type=COUNT, help="New decision requests allowed, over all runs, until it stops.")
@click.option("--max-optimizer-calls", type=COUNT, help="New optimizer calls allowed, likewise.")
@click.option("--max-dollars", type=click.FloatRange(min=0), help="New spending allowed, likewise.")
def serve(configs: tuple[Path, ...], workspace: Path, confirm_live: bool, as_json: bool, **options: Any) -> None:
    """Serve the web workspace, and GraphQL at /graphql. Open the link that it prints.

    Each of CONFIGS is added to the catalog. Callers may use only the addresses, local models and prices that these
    configs name, beside each provider's defaults.
    """
    import asyncio
    import json
    import signal
    from importlib.util import find_spec

    if not all(map(find_spec, ("fastapi", "strawberry", "uvicorn", "websockets"))):
        raise MissingExtra.named("server", "cyclotron serve")

    from ..catalog.consent import Consent
    from ..domain.budget import Limits
    from ..domain.definition import CyclotronDefinition
    from ..domain.validation import validate
    from ..server.serving import serving

    limits = validate(Limits, {name: options.pop(name) for name in Limits.model_fields}, "serve")
    if confirm_live and limits == Limits():
        raise InvalidInput("--confirm-live needs a ceiling; add --max-requests N, --max-optimizer-calls N or both")
    consent = Consent(confirm_live, limits, [CyclotronDefinition.load(config) for config in configs])

    async def run() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        async with serving(workspace, consent, **options) as served:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
            shown = {"url": served.url, "token": served.token, "link": served.link}
            click.echo(json.dumps(shown) if as_json else f"Serving {workspace}. Open {served.link}")
            await stop.wait()

    asyncio.run(run())
