"""CPU time per request of the System One provider, beside a bare aiohttp loop sending the same bytes."""

import asyncio
import statistics
import subprocess
import sys
import time

import aiohttp
import orjson

from cyclotron_actors.domain.model_settings import ModelSettings
from cyclotron_actors.domain.questions import Question
from cyclotron_actors.providers.factory import build_provider
from cyclotron_actors.providers.wire import rendered, request_body

REQUESTS, CONCURRENCY, ROUNDS = 3200, 64, 9
STATE = {"text": "My card was charged twice and the app keeps crashing when I open the statement."}
QUESTIONS = [
    Question(instructions=f"Is it about {topic}?", labels=("yes", "no")) for topic in ("fees", "bugs", "cards")
]


async def microseconds(send):
    async def worker():
        for _ in range(REQUESTS // CONCURRENCY):
            await send()

    start = time.process_time()
    await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))
    return (time.process_time() - start) / REQUESTS * 1e6


async def measure(url):
    provider = build_provider(ModelSettings(provider="systemone", base_url=url, concurrency=CONCURRENCY))
    body = request_body(b'"default"', orjson.dumps(STATE), map(rendered, QUESTIONS))
    async with aiohttp.ClientSession() as session:

        async def bare():
            async with session.post(f"{url}/v1/systemone", data=body) as response:
                orjson.loads(await response.read())

        async def ours():
            for group in provider.split(STATE, QUESTIONS):
                await provider.ask(STATE, group)

        rounds = [(await microseconds(bare), await microseconds(ours)) for _ in range(ROUNDS)]
    await provider.close()
    bare_time, our_time = map(statistics.median, zip(*rounds, strict=True))
    print(f"bare aiohttp {bare_time:.0f} µs, split + ask {our_time:.0f} µs, ratio {our_time / bare_time:.2f}")


if __name__ == "__main__":
    command = [sys.executable, "-m", "cyclotron_actors.providers.simulated_server", "--instant"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            asyncio.run(measure(server.stdout.readline().strip()))
        finally:
            server.terminate()
