"""A small made-up task whose labels follow its words, and ways to run it."""

import json
import random
import subprocess
import sys

from cyclotron_actors import CyclotronDefinition, LabeledItem

TOPICS = {"urgent": "outage", "billing": "invoice", "legal": "contract", "praise": "thanks"}
FILLER = [f"word{number}" for number in range(60)]


def make_items(count, seed=0, classifiers=4):
    generator = random.Random(seed)
    items = []
    for number in range(count):
        present = {name: generator.random() < 0.4 for name in TOPICS}
        words = generator.sample(FILLER, 6) + [TOPICS[name] for name in TOPICS if present[name]]
        labels = {name: "yes" if present[name] else "no" for name in list(TOPICS)[:classifiers]}
        text = f"{' '.join(words)} ticket{seed}x{number}"
        items.append(LabeledItem(id=f"item-{seed}-{number}", values={"text": text}, labels=labels))
    return items


def make_definition(classifiers=1, url=None, learning=True, **settings):
    """`settings` are dotted keys, with `__` for the dot."""
    definition = CyclotronDefinition(
        id="tickets",
        model={"provider": "systemone", "base_url": url, "name": "simulated"} if url else {"provider": "simulated"},
        optimizer={"transport": "none"},
        learning={"enabled": learning, "text_features": False},
        classifiers=[
            {"id": name, "question": f"Does it mention {word}?", "labels": ["yes", "no"], "positive_label": "yes"}
            for name, word in list(TOPICS.items())[:classifiers]
        ],
    )
    return definition.with_settings({key.replace("__", "."): value for key, value in settings.items()})


def write_task(folder, definition, items):
    """Returns the paths of the config and the data."""
    data = definition.model_dump(mode="json", exclude_defaults=True)

    def pairs(table):
        return [f"{key} = {json.dumps(value)}" for key, value in table.items() if not isinstance(value, dict)]

    classifiers = data.pop("classifiers")
    lines = pairs(data)
    lines += [line for name, table in data.items() if isinstance(table, dict) for line in (f"[{name}]", *pairs(table))]
    lines += [line for table in classifiers for line in ("[[classifiers]]", *pairs(table))]
    (folder / "config.toml").write_text("\n".join(lines))
    rows = [item.model_dump_json(include={"id", "values", "labels", "explanations"}) for item in items]
    (folder / "data.jsonl").write_text("\n".join(rows))
    return str(folder / "config.toml"), str(folder / "data.jsonl")


def command(*arguments):
    return [sys.executable, "-m", "cyclotron_actors", *map(str, arguments)]


def run_command(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=170, **options)
