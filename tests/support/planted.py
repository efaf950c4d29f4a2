"""Made-up messages with a planted rule, and scripted optimizers that read a briefing as an LLM would."""

import json
import random
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from threading import Thread
from typing import NamedTuple

from cyclotron_actors.client.learning import read_ledger
from cyclotron_actors.domain.definition import CyclotronDefinition
from cyclotron_actors.domain.events import parse_events
from cyclotron_actors.domain.items import LabeledItem
from cyclotron_actors.domain.ledger import Ledger
from cyclotron_actors.domain.versions import Version
from cyclotron_actors.store.store import LATEST, Store

RULE = ["outage", "breach", "lawsuit", "overdraft"]
"""Each makes a message urgent, and reviewers say so."""
FACTOR = "platinum"
"""It makes a message urgent too, and nobody explains that."""
FILLER = ["".join(parts) for parts in product("bdfgk", "aeiou", "lmnr", ["ta", "po"])]


def planted_definition(rubric="", **settings):
    classifier = {"id": "urgent", "question": "Should we hurry?", "labels": ["yes", "no"], "rubric": rubric}
    config = {"id": "planted", "model": {"provider": "simulated"}, "learning": {"text_features": False}}
    return CyclotronDefinition.model_validate(config | {"classifiers": [classifier]}).with_settings(settings)


def planted_items(count, seed=0, rule=0.4, factor=0.0, noise=0.03):
    """`rule` and `factor` are the shares of items that hold such a word. A `noise` of 0.5 makes labels coin flips."""
    chance, items = random.Random(seed), []
    for index in range(count):
        cause = [chance.choice(RULE)] if chance.random() < rule else []
        hidden = [FACTOR] if chance.random() < factor else []
        words = [*chance.sample(FILLER, 5), *cause, *hidden]
        chance.shuffle(words)
        flipped = chance.random() < noise
        items.append(
            LabeledItem(
                id=f"m{index}",
                values={"text": f"{' '.join(words)} <{index}>"},
                labels={"urgent": "yes" if bool(cause or hidden) != flipped else "no"},
                explanations={"urgent": f"Any {cause[0]} matters <{index}>"} if cause and not flipped else {},
            )
        )
    return items


def briefing_of(messages):
    """The task's name and its data."""
    return messages[0]["content"].split("\n")[0].removeprefix("Task: "), json.loads(messages[1]["content"])


def _commonest_in_misses(items):
    missed = [item for item in items if item.get("wrongly_predicted") == "no" and "explanation" not in item]
    counts = Counter(word for item in missed for word in item["values"]["text"].split())
    return [(word, [item for item in missed if word in item["values"]["text"]]) for word, _ in counts.most_common(2)]


def reader(messages):
    """Writes rubrics from the explanations that it is shown, and questions from the unexplained mistakes."""
    task, data = briefing_of(messages)
    items = data["items"]
    if task == "rubric":
        said = {item["explanation"].split()[1]: item["ref"] for item in items if "explanation" in item}
        words = sorted(said.keys() | {word for word in RULE if word in data["rubric"]})
        idea = {"operator": "mutate", "rubric": f"{', '.join(words)}: yes.", "cites": list(said.values())}
        return {"ideas": [idea] if said else []}
    if task == "examples":
        return {"ideas": [{"examples": [item["ref"] for item in items[:4]]}]}
    found = _commonest_in_misses(items)
    if task == "questions":
        return {"ideas": [{"question": {"name": word, "instructions": f"Is it about {word}?"}} for word, _ in found]}
    causes = [
        {
            "cause": f"It overlooks {word}",
            "evidence": [{"ref": item["ref"], "quote": word} for item in holders],
            "patch": f"{word}: yes.",
            "element": f"Is it about {word}?",
        }
        for word, holders in found
        if len(holders) > 1
    ]
    return {"causes": causes}


def guesser(messages):
    """Never runs out of ideas: it takes the words of a few items at random and fits them to their labels."""
    task, data = briefing_of(messages)
    chance, items = random.Random(messages[1]["content"]), data["items"]

    def some():
        return chance.sample(items, min(len(items), 6))

    def words(item):
        return item["values"]["text"].partition(" <")[0]

    if task == "rubric":
        rubrics = ["\n".join(f"{words(item)}: {item['label']}." for item in some()) for _ in range(3)]
        return {
            "ideas": [{"operator": o, "rubric": r} for o, r in zip(("mutate", "bold", "target"), rubrics, strict=True)]
        }
    if task == "examples":
        return {"ideas": [{"examples": [item["ref"] for item in some()]} for _ in range(2)]}
    return {"ideas": [{"question": {"name": item["ref"], "instructions": f"{words(item)}?"}} for item in some()[:3]]}


def completion(content, finish_reason="stop", **message):
    content = json.dumps(content) if isinstance(content, dict) else content
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content} | message,
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted-1",
        "choices": [choice],
        "usage": usage,
    }


@contextmanager
def llm_server(respond=lambda request: (200, completion(reader(request["messages"])))):
    """A chat completions server on loopback. `respond` gives a status and a body; `hits` holds what was received."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.hits.append(request | {"path": self.path, "authorization": self.headers["Authorization"]})
            status, body = respond(request)
            data = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hits, server.url = [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Recorded(NamedTuple):
    """What a finished run left in its store."""

    version: Version
    ledger: Ledger
    events: list
    prompts: list
    partitions: dict

    def of(self, kind):
        return [event for event in self.events if event.type == kind]


async def recorded(folder, classifier="urgent"):
    async with Store.inspect(folder) as store:
        events = parse_events(await store.events(0, LATEST))
        prompts = [json.loads(await store.blob(e.prompt)) for e in events if e.type == "optimizer_exchange"]
        partitions = {event.decision.item_id: event.partition for event in events if event.type == "decision"}
        return Recorded(
            await store.version(classifier), await read_ledger(store, classifier), events, prompts, partitions
        )
