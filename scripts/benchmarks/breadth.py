"""Times every command and API call on a usual task and on three much larger ones, to show the slowest path.

The model is the simulated one, so the figures are the product's own time. They say nothing of quality.
"""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import harness

from cyclotron_actors import Cyclotron, CyclotronDefinition

SHAPES = {
    "usual": {"classifiers": 2, "classes": 2, "characters": 470},
    "long items": {"classifiers": 2, "classes": 2, "characters": 20_000},
    "77 classes": {"classifiers": 1, "classes": 77, "characters": 470},
    "48 classifiers": {"classifiers": 48, "classes": 2, "characters": 470},
}


def write_task(folder, items, classifiers, classes, characters):
    generator, labels = random.Random(0), [f"kind{number}" for number in range(classes)]
    names = [f"c{number}" for number in range(classifiers)]
    tables = [f'[[classifiers]]\nid = "{n}"\nquestion = "Which {n}?"\nlabels = {json.dumps(labels)}' for n in names]
    (folder / "config.toml").write_text('id = "breadth"\n[model]\nprovider = "simulated"\n' + "\n".join(tables))
    (folder / "ideas.toml").write_text('[[ideas]]\nname = "a"\nclassifier = "c0"\nrubric = "c0kind1 means kind1."')
    rows = []
    for row in harness.rows(items + 100, 1, characters):
        row["labels"] = {name: generator.choice(labels) for name in names}
        cues = [name + label for name, label in row["labels"].items() if generator.random() < 0.9]
        row["values"]["text"] = " ".join([*cues, row["values"]["text"]])
        rows.append(row)
    (folder / "data.jsonl").write_text("\n".join(map(json.dumps, rows[:items])))
    return rows[items:]


def time_commands(folder, runtime, record):
    task, where = "config.toml data.jsonl", f"--runtime {runtime}"
    for line in (
        "--help",
        "init data.jsonl",
        f"replay {task} --out run --dry-run",
        f"replay {task} --out run {where}",
        f"decide {task} --store decided {where}",
        f"screen {task} --ideas ideas.toml --out screened {where}",
        f"compare run {where}",
        "status --store run",
        "trace --store run --out trace.html",
        "snapshot --store run --out run.zip",
        "restore run.zip --store restored",
    ):
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "cyclotron_actors", *line.split()], cwd=folder, capture_output=True
        )
        assert done.returncode == 0, (line, done.stderr.decode())
        record(f"cyclotron {line.split()[0]}{' --dry-run' * line.endswith('dry-run')}", time.perf_counter() - started)


async def time_calls(folder, runtime, fresh, record):
    async def timed(name, awaitable):
        started = time.perf_counter()
        result = await awaitable
        record(name, time.perf_counter() - started)
        return result

    items = [{"id": row["id"], "values": row["values"]} for row in fresh]
    opening = Cyclotron.open(folder / "restored", CyclotronDefinition.load(folder / "config.toml"), runtime=runtime)
    cyclotron = await timed("open", opening.__aenter__())
    await cyclotron.settle()
    await cyclotron.decide(items[0])
    decision = await timed("decide", cyclotron.decide(items[1]))
    await timed("decide_many (98)", cyclotron.decide_many(items[2:]))
    await timed("review", cyclotron.review(decision.decision_id, fresh[1]["labels"]))
    await cyclotron.settle()
    await timed("undo_review", cyclotron.undo_review(decision.decision_id, classifier="c0"))
    for name in ("status", "subscribe", "trace_events", "labels", "usage", "awaiting_review"):
        await timed(name, getattr(cyclotron, name)())
    await timed("ideas", cyclotron.ideas(classifier="c0"))
    await timed("step", cyclotron.step("rubric", classifier="c0"))
    await timed("snapshot", cyclotron.snapshot(folder / "again.zip"))
    await timed("close", opening.__aexit__(None, None, None))


def main(items, runtime, shapes):
    seconds = defaultdict(dict)
    for shape in shapes:

        def record(name, taken, shape=shape):
            seconds[name][shape] = taken

        with tempfile.TemporaryDirectory() as scratch:
            fresh = write_task(Path(scratch), items, **SHAPES[shape])
            time_commands(Path(scratch), runtime, record)
            asyncio.run(time_calls(Path(scratch), runtime, fresh, record))
    print(f"| Seconds, {items:,} items, {runtime} | {' | '.join(shapes)} |\n|---|{'---:|' * len(shapes)}")
    for name, row in seconds.items():
        print(
            f"| `{name}` | {' | '.join(f'{taken:.2g}' if taken < 10 else f'{taken:.0f}' for taken in row.values())} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=300)
    parser.add_argument("--runtime", default="ray")
    parser.add_argument("--shape", action="append", choices=SHAPES)
    given = parser.parse_args()
    main(given.items, given.runtime, given.shape or list(SHAPES))
