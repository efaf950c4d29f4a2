"""Stand-ins for the models that tests cannot reach, each following its published protocol."""

import math
from contextlib import asynccontextmanager

import orjson
from aiohttp import web


@asynccontextmanager
async def recording_server(respond):
    """Serves `respond(request_json)`, a dict, a `web.Response` or None to hang up. Keeps the `.requests`."""

    async def handle(request):
        body = orjson.loads(await request.read())
        server.requests.append({"path": request.path, "headers": request.headers, "json": body})
        reply = server.respond(body)
        if reply is None:
            request.transport.abort()
        return reply if isinstance(reply, web.Response) else web.json_response(reply)

    server = web.Server(handle)
    server.requests, server.respond = [], respond
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield server
    finally:
        await runner.cleanup()


def chat_reply(content="B", top=(("B", 0.6), ("A", 0.2), ("The", 0.2)), finish_reason="stop"):
    alternatives = [{"token": token, "logprob": math.log(share), "bytes": None} for token, share in top or ()]
    logprobs = {"content": [alternatives[0] | {"top_logprobs": alternatives}]} if top else None
    message = {"role": "assistant", "content": content}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "chat-2027-01",
        "choices": [{"index": 0, "message": message, "logprobs": logprobs, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 102},
    }


def laya_reply(state, questions, max_len=None):
    """Favours the last label, rounds as Laya does, and cuts the state at 4 characters a token."""
    answers = {}
    for name, question in questions.items():
        weights = range(1, len(question["criteria"]) + 1)
        shares = dict(zip(question["criteria"], (round(weight / sum(weights), 4) for weight in weights), strict=True))
        answers[name] = {"type": "choice", "choice": max(shares, key=shares.get), "probabilities": shares}
    tokens = len(orjson.dumps(state)) // 4
    dropped = max(0, tokens - (max_len or 512))
    usage = {"input_tokens": tokens * len(questions), "output_tokens": 0, "state_tokens_dropped": dropped}
    return {"model": "laya-rl-agent", "answers": answers, "usage": usage | {"truncated": dropped > 0}}
