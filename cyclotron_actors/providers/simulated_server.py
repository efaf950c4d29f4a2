"""The simulated model behind the System One API, on loopback, with counters and scripted faults.

    python -m cyclotron_actors.providers.simulated_server --port 0 --latency-ms 100

`GET /stats` gives the counters and `DELETE /stats` zeroes them. `POST /faults` takes a `Fault` as JSON.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

import click
import orjson
from aiohttp import web
from pydantic import Field, ValidationError

from ..domain.items import Values
from ..domain.record import Record
from .replies import MALFORMED
from .simulated import VERSION, count_tokens, reading_of, telling_words


class Fault(Record):
    """What to do to the hits that meet all the given conditions. The earliest fault that applies wins."""

    status: int | None = Field(default=None, ge=200, le=599)
    body: Any = None
    """Text is sent as it is, anything else as JSON."""
    headers: dict[str, str] = Field(default_factory=dict)
    delay_ms: float = 0.0
    disconnect: bool = False
    """Hang up without a reply."""

    count: int | None = Field(default=None, ge=1)
    """Only this many times."""
    from_hit: int = 1
    """From this hit on, counting the server's first as 1."""
    state_contains: str = ""
    request_contains: str = ""

    version: str | None = None
    """The model version to report from now on."""
    heal: bool = False
    """Drop all earlier faults."""


def _json(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=orjson.dumps(body), status=status, headers=headers, content_type="application/json")


def _as_choice(question: Values) -> Values:
    criteria = question.get("criteria") or {}
    if question["type"] == "noul":
        return question | {"criteria": {"true": criteria.get("true"), "false": criteria.get("false")}}
    if question["type"] == "score":
        return question | {"criteria": {str(level): said for level, said in enumerate(criteria)}}
    return question


def _answer(question: Values, labels: list[str], probabilities: list[float]) -> Values:
    if question["type"] == "noul":
        return {"type": "noul", "noul": probabilities[0]}
    best, count = max(probabilities), len(labels)
    answer = {
        "type": question["type"],
        "confidence": (best * count - 1) / (count - 1) if count > 1 else 1.0,
        "probabilities": dict(zip(labels, probabilities, strict=True)),
    }
    if question["type"] == "score":
        score = sum(level * probability for level, probability in enumerate(probabilities))
        return answer | {"score": score, "legend": dict(zip(labels, question["criteria"], strict=True))}
    return answer | {"choice": labels[probabilities.index(best)]}


@lru_cache(maxsize=1024)
def _instant_answers(questions: bytes) -> orjson.Fragment:
    answers = {}
    for name, question in orjson.loads(questions).items():
        labels = list(_as_choice(question)["criteria"])
        rest = [0.25 / (len(labels) - 1) for _ in labels[1:]]
        answers[name] = _answer(question, labels, [1 - sum(rest), *rest])
    return orjson.Fragment(orjson.dumps(answers))


class SimulatedServer:
    """`async with SimulatedServer() as server` serves at `server.url`."""

    url: str

    def __init__(
        self, port: int = 0, latency_ms: float = 0.0, instant: bool = False, seed: int = 0, noise: float = 0.5
    ) -> None:
        self._port, self._latency_ms, self._instant, self._seed, self._noise = port, latency_ms, instant, seed, noise
        self._version = VERSION
        self._faults: list[Fault] = []
        self._counts: Counter[str] = Counter()
        self._hits_per_state: Counter[bytes] = Counter()
        self._in_flight = 0

    async def __aenter__(self) -> Self:
        self._runner = web.ServerRunner(web.Server(self._route, access_log=None), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    def stats(self) -> Values:
        """`hits` and `questions` count all that arrived, `answered` the hits that no fault took."""
        counts = {name: self._counts[name] for name in ("hits", "answered", "questions", "peak_concurrency")}
        return counts | {"hits_per_state": {state.decode(): hits for state, hits in self._hits_per_state.items()}}

    def script(self, fault: Fault) -> None:
        self._version = fault.version or self._version
        if fault.heal:
            self._faults.clear()
        if fault.status or fault.delay_ms or fault.disconnect:
            self._faults.append(fault)

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        body = await request.content.read()
        match request.method, request.path:
            case "POST", "/v1/systemone":
                self._counts["hits"] += 1
                self._in_flight += 1
                self._counts["peak_concurrency"] = max(self._counts["peak_concurrency"], self._in_flight)
                try:
                    return await self._serve(request, body)
                except MALFORMED as error:
                    return _json({"detail": [{"loc": ["body"], "msg": repr(error), "type": "value_error"}]}, 422)
                finally:
                    self._in_flight -= 1
            case "POST", "/faults":
                try:
                    self.script(Fault.model_validate_json(body))
                except ValidationError as error:
                    return _json({"detail": str(error)}, 422)
                return _json({})
            case "DELETE", "/stats":
                self._counts.clear()
                self._hits_per_state.clear()
                return _json({})
            case "GET", "/stats":
                return _json(self.stats())
        return _json({"detail": "Not Found"}, 404)

    async def _serve(self, request: web.BaseRequest, body: bytes) -> web.Response:
        asked = orjson.loads(body)
        state, questions = orjson.dumps(asked["state"]), asked["questions"]
        self._counts["questions"] += len(questions)
        self._hits_per_state[state] += 1
        fault = self._take_fault(state, body)
        if delay_ms := self._latency_ms + (fault.delay_ms if fault else 0):
            await asyncio.sleep(delay_ms / 1000)
        if fault and fault.disconnect:
            if request.transport:
                request.transport.abort()
            return web.Response()
        if fault and fault.status:
            if isinstance(fault.body, str):
                return web.Response(status=fault.status, text=fault.body, headers=fault.headers)
            scripted = {"detail": "a scripted fault"} if fault.body is None else fault.body
            return _json(scripted, fault.status, fault.headers)
        answers = _instant_answers(orjson.dumps(questions)) if self._instant else self._read(asked, state)
        self._counts["answered"] += 1
        usage = {"input_tokens": count_tokens(len(body)), "output_tokens": 0}
        return _json({"model": self._version, "answers": answers, "usage": usage})

    def _read(self, asked: Values, state: bytes) -> Values:
        words, answers = telling_words(asked["state"]), {}
        for name, question in asked["questions"].items():
            reading = reading_of(orjson.dumps(_as_choice(question)))
            probabilities = reading.probabilities(state, words, self._seed, self._noise)
            answers[name] = _answer(question, reading.labels, probabilities)
        return answers

    def _take_fault(self, state: bytes, body: bytes) -> Fault | None:
        for index, fault in enumerate(self._faults):
            contained = fault.state_contains.encode() in state and fault.request_contains.encode() in body
            if contained and self._counts["hits"] >= fault.from_hit:
                if fault.count == 1:
                    del self._faults[index]
                elif fault.count:
                    self._faults[index] = fault.model_copy(update={"count": fault.count - 1})
                return fault
        return None


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="0 picks a free one.")
@click.option("--latency-ms", type=click.FloatRange(0), default=0.0, help="Added to every hit.")
@click.option("--instant", is_flag=True, help="Give fixed, well-formed answers without reading, for benchmarks.")
@click.option("--seed", default=0)
@click.option("--noise", default=0.5)
def main(**options: Any) -> None:
    """Serve the simulated model on loopback. The first line printed is its base URL."""

    async def serve() -> None:
        async with SimulatedServer(**options) as server:
            print(server.url, flush=True)
            await asyncio.Event().wait()

    run = asyncio.run
    with suppress(ImportError):
        from uvloop import run
    with suppress(KeyboardInterrupt):
        run(serve())


if __name__ == "__main__":
    main()
