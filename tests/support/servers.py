"""The simulated System One server, for sync and async tests alike.

with simulated_server(latency_ms=5) as server:
    settings = ModelSettings(provider="systemone", base_url=server.url)
    server.faults(status=429, count=2)        # the next two hits
    server.faults(status=402, from_hit=100)   # see `Fault` for the rest
    server.faults(heal=True, version="simulated-2")
    server.stats()                            # hits, answered, questions, peak_concurrency, hits_per_state
"""

import asyncio
import threading
from contextlib import contextmanager

from cyclotron_actors.providers.simulated_server import Fault, SimulatedServer


class ServerThread:
    """Runs on a loop of its own, so that it keeps serving while a test blocks."""

    def __init__(self, server, loop):
        self._server, self._loop = server, loop

    @property
    def url(self):
        return self._server.url

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def _call(self, function, *arguments):
        async def call():
            return function(*arguments)

        return self.run(call())

    def stats(self):
        return self._call(self._server.stats)

    def faults(self, **fault):
        self._call(self._server.script, Fault(**fault))


@contextmanager
def simulated_server(**options):
    """Takes `latency_ms`, `instant`, `seed`, `noise` and `port`."""
    server, loop = SimulatedServer(**options), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    handle = ServerThread(server, loop)
    try:
        handle.run(server.__aenter__())
        try:
            yield handle
        finally:
            handle.run(server.__aexit__())
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
