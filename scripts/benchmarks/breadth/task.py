"""The tasks, and the stopwatch that every part fills."""

import json
import random
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from .. import harness

SHAPES = {
    "usual": {},
    "10x items": {"times": 10},
    "long items": {"characters": 20_000},
    "77 classes": {"classifiers": 1, "classes": 77},
    "48 classifiers": {"classifiers": 48},
}
FRESH = 100
CYCLOTRON = [sys.executable, "-m", "cyclotron_actors"]
RUBRIC = "c0kind1 means kind1."


class Task:
    """A folder with config.toml, data.jsonl and ideas.toml. `fresh` has rows that are not in the data."""

    def __init__(self, root, shape, items):
        self.shape, self.folder = shape, root / shape.replace(" ", "-")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._write(items, **SHAPES[shape])

    def _write(self, items, times=1, classifiers=2, classes=2, characters=470):
        generator, labels = random.Random(0), [f"kind{number}" for number in range(classes)]
        names = [f"c{number}" for number in range(classifiers)]
        tables = [f'[[classifiers]]\nid = "{n}"\nquestion = "Which {n}?"\nlabels = {json.dumps(labels)}' for n in names]
        tables[0] += '\nsupporting_questions = [{ name = "outage", instructions = "Is it an outage?" }]'
        (self.folder / "config.toml").write_text("\n".join(['id = "breadth"\nmodel.provider = "simulated"', *tables]))
        (self.folder / "ideas.toml").write_text(f'[[ideas]]\nname = "a"\nclassifier = "c0"\nrubric = "{RUBRIC}"')
        rows = list(harness.rows(items * times + FRESH, 1, characters))
        for row in rows:
            row["labels"] = {name: generator.choice(labels) for name in names}
            cues = [name + label for name, label in row["labels"].items() if generator.random() < 0.9]
            row["values"]["text"] = " ".join([*cues, row["values"]["text"]])
        (self.folder / "data.jsonl").write_text("\n".join(map(json.dumps, rows[:-FRESH])))
        self.fresh, self.items = rows[-FRESH:], [{"id": row["id"], "values": row["values"]} for row in rows[-FRESH:]]

    def command(self, line):
        done = subprocess.run([*CYCLOTRON, *line.split()], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, (line, done.stderr)
        return done.stdout.strip()

    def snapshot(self):
        """Of the replayed data. The commands leave one behind."""
        if not (self.folder / "run.zip").exists():
            self.command("replay config.toml data.jsonl --out run --runtime inline")
            self.command("snapshot --store run --out run.zip")
        return self.folder / "run.zip"


class Timer:
    def __init__(self, cpu):
        self._clock = _cpu_seconds if cpu else time.perf_counter
        self.seconds, self.shape = {}, None

    def each(self, tasks):
        for task in tasks:
            self.shape = task.shape
            yield task

    @contextmanager
    def __call__(self, name):
        """Of several calls under one name, the slowest counts."""
        started = self._clock()
        yield
        row = self.seconds.setdefault(name, {})
        row[self.shape] = max(row.get(self.shape, 0), self._clock() - started)

    async def call(self, owner, method, /, *arguments, **options):
        with self(f"{type(owner).__name__}.{method}"):
            return await getattr(owner, method)(*arguments, **options)


def _cpu_seconds():
    total = 0
    for process in (own := psutil.Process(), *own.children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def methods(owner):
    return [f"{owner.__name__}.{name}" for name in dir(owner) if not name.startswith("_")]
